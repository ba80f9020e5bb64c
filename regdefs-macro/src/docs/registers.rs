//! The pages of registers, views and their kinds, and of the modes and features that bring them.

use super::conventions;
use super::html::{Parts, escape, facts, or_none, prose, table};
use super::links::Linker;
use super::page::Page;
use crate::model::Item;
use crate::set::Set;

pub fn item(linker: &Linker<'_>, at: usize) -> Parts {
    let model = linker.model();
    let item = &linker.model().items[at];
    let is_view = at >= model.register_count;
    let registers = linker.links(item.registers().map(Page::Item));
    let summary = if !is_view {
        String::new()
    } else if item.registers().any(|register| model.items[register].hidden) {
        format!("A view of {} bits.", bits(linker, item))
    } else if item.count > 1 {
        format!("The run {registers}.")
    } else if item.scalable {
        format!("All of {registers}.")
    } else {
        let range = |mode: usize| {
            let offset = u32::from(item.offset[mode]);
            let bits = u32::from(item.bits[mode]);
            format!("{offset}–{}", (offset + bits).saturating_sub(1))
        };
        format!("Bits {} of {registers}.", linker.per_mode(item.requires.modes, range))
    };

    let mut views: Vec<_> =
        item.registers().flat_map(|part| &linker.relatives().views[part]).copied().collect();
    views.retain(|&view| view != at);
    views.sort_unstable();
    views.dedup();
    let run: Set = item.registers().collect();
    let classes = (0..model.classes.len()).filter(|&class| run.is_subset(&model.classes[class].members));
    let starts_here = |ty: &usize| model.types[*ty].placements().any(|each| each.starts.contains(item.first));
    let types = (0..model.types.len()).filter(|ty| !is_view && starts_here(ty));
    let printed = format!("<code>{}</code>", escape(&item.printed));
    let constant = model.constants.iter().find(|(register, _)| *register == at);
    let rows = [
        ("Kind", linker.link(Page::Kind(item.kind))),
        ("Aliases", linker.links(linker.aliases(Page::Item(at)).map(Page::Alias))),
        ("Printed as", if item.printed == item.label.name { String::new() } else { printed }),
        ("Requires", linker.requires(item.requires)),
        ("Bits", bits(linker, item)),
        ("Encoding", number(linker, item, &item.encoding)),
        ("DWARF", number(linker, item, &item.dwarf)),
        ("Always reads as", constant.map_or(String::new(), |(_, value)| value.to_string())),
        (if is_view { "Overlaps" } else { "Views" }, linker.items(views)),
        ("Classes", linker.links(classes.map(Page::Class))),
        ("Types", linker.links(types.map(Page::Type))),
    ];
    (summary, facts(rows) + &if is_view { String::new() } else { conventions::roles(linker, at) })
}

pub fn kind(linker: &Linker<'_>, kind: usize) -> Parts {
    let rows = public(linker, |item| item.kind == kind).map(|at| {
        let item = &linker.model().items[at];
        let parts = item.registers().filter(|&part| part != at && !linker.model().items[part].hidden);
        [
            linker.link(Page::Item(at)),
            linker.links(linker.aliases(Page::Item(at)).map(Page::Alias)),
            linker.items(parts),
            bits(linker, item),
            number(linker, item, &item.encoding),
            number(linker, item, &item.dwarf),
            linker.requires(item.requires),
        ]
    });
    let summary = format!("One of {}.", or_none(linker.items(public(linker, |item| item.kind == kind))));
    (summary, table(["Name", "Aliases", "Of", "Bits", "Encoding", "DWARF", "Requires"], rows))
}

/// The overview's table of banks and kinds of view.
pub fn kinds(linker: &Linker<'_>) -> String {
    let model = linker.model();
    let rows = model.kinds.iter().enumerate().map(|(kind, label)| {
        let views = model.items[model.register_count..].iter().filter(|view| view.kind == kind);
        let banks: Set = views.map(|view| model.items[view.first].kind).collect();
        let about = match prose(&label.doc).lines().next() {
            None if !banks.is_empty() => {
                format!("Views of {}.", linker.links(banks.iter().map(Page::Kind)))
            }
            first => first.unwrap_or_default().into(),
        };
        [linker.link(Page::Kind(kind)), linker.items(public(linker, |item| item.kind == kind)), about]
    });
    table(["Kind", "Names", "About"], rows)
}

pub fn mode(linker: &Linker<'_>, mode: usize) -> String {
    let model = linker.model();
    let frame = &linker.model().frames[mode];
    let conventions =
        (0..model.conventions.len()).filter(|&at| model.conventions[at].requires.has_mode(mode));
    let eliminations = (frame.eliminations.iter())
        .map(|&(from, to)| format!("{} to {}", linker.link(Page::Item(from)), linker.link(Page::Item(to))));
    let rows = [
        ("Conventions", linker.links(conventions.map(Page::Convention))),
        ("Absent", linker.items(public(linker, |item| !item.requires.has_mode(mode)))),
        ("Stack pointer", linker.items(frame.stack_pointer)),
        ("Frame pointer", linker.items(frame.frame_pointer)),
        ("Return address", linker.items(frame.return_address)),
        ("Eliminations", eliminations.collect::<Vec<_>>().join(", ")),
        ("Address registers", linker.items(frame.address_registers.iter().copied())),
        ("Saved by a push", linker.items((frame.pushed & linker.present(mode)).iter())),
        ("Saved as one", linker.items(frame.saved_together.iter().copied())),
    ];
    facts(rows.into_iter().chain(super::frame::shape_facts(linker, mode)))
}

pub fn feature(linker: &Linker<'_>, at: usize) -> String {
    let model = linker.model();
    let feature = &linker.model().features[at];
    let bit = 1 << at;
    let conventions =
        (0..model.conventions.len()).filter(|&c| model.conventions[c].requires.features & bit != 0);
    let types =
        (0..model.types.len()).filter(|&ty| model.types[ty].placements().any(|p| p.features & bit != 0));
    let rows = [
        ("Implies", linker.features(feature.implies & !bit)),
        ("Registers and views", linker.items(public(linker, |item| item.requires.features & bit != 0))),
        ("Types", linker.links(types.map(Page::Type))),
        ("Turned on by", linker.links(conventions.map(Page::Convention))),
    ];
    facts(rows)
}

fn public(linker: &Linker<'_>, wanted: impl Fn(&Item) -> bool) -> impl Iterator<Item = usize> {
    let items = linker.model().items.iter().enumerate();
    items.filter(move |(_, item)| !item.hidden && wanted(item)).map(|(at, _)| at)
}

fn bits(linker: &Linker<'_>, item: &Item) -> String {
    let more = if item.scalable { " or more" } else { "" };
    linker.per_mode(item.requires.modes, |mode| format!("{}{more}", item.bits[mode]))
}

fn number(linker: &Linker<'_>, item: &Item, numbers: &[Option<u16>]) -> String {
    linker.per_mode(item.requires.modes, |mode| numbers[mode].map_or(String::new(), |n| n.to_string()))
}
