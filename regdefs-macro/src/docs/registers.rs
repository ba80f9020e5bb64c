//! The pages of registers, views and their kinds, and of the modes and features that bring them.

use super::html::{Parts, Writer, escape, facts, or_none, prose, table};
use super::page::Page;
use crate::model::Item;
use crate::set::Set;

impl Writer<'_> {
    pub fn item(&self, at: usize) -> Parts {
        let (model, item) = (self.model, &self.model.items[at]);
        let is_view = at >= model.register_count;
        let registers = self.links(item.registers().map(Page::Item));
        let summary = if !is_view {
            String::new()
        } else if item.registers().any(|register| model.items[register].hidden) {
            format!("A view of {} bits.", self.bits(item))
        } else if item.count > 1 {
            format!("The run {registers}.")
        } else if item.scalable {
            format!("All of {registers}.")
        } else {
            let range = |mode: usize| {
                let (offset, bits) = (u32::from(item.offset[mode]), u32::from(item.bits[mode]));
                format!("{offset}–{}", (offset + bits).saturating_sub(1))
            };
            format!("Bits {} of {registers}.", self.per_mode(item.requires.modes, range))
        };

        let mut views: Vec<_> =
            item.registers().flat_map(|part| &self.relatives.views[part]).copied().collect();
        views.retain(|&view| view != at);
        views.sort_unstable();
        views.dedup();
        let run: Set = item.registers().collect();
        let classes = (0..model.classes.len()).filter(|&class| run.is_subset(&model.classes[class].members));
        let starts_here =
            |ty: &usize| model.types[*ty].placements().any(|each| each.starts.contains(item.first));
        let types = (0..model.types.len()).filter(|ty| !is_view && starts_here(ty));
        let printed = format!("<code>{}</code>", escape(&item.printed));
        let constant = model.constants.iter().find(|(register, _)| *register == at);
        let rows = [
            ("Kind", self.link(Page::Kind(item.kind))),
            ("Aliases", self.links(self.aliases(Page::Item(at)).map(Page::Alias))),
            ("Printed as", if item.printed == item.label.name { String::new() } else { printed }),
            ("Requires", self.requires(item.requires)),
            ("Bits", self.bits(item)),
            ("Encoding", self.number(item, &item.encoding)),
            ("DWARF", self.number(item, &item.dwarf)),
            ("Always reads as", constant.map_or(String::new(), |(_, value)| value.to_string())),
            (if is_view { "Overlaps" } else { "Views" }, self.items(views)),
            ("Classes", self.links(classes.map(Page::Class))),
            ("Types", self.links(types.map(Page::Type))),
        ];
        (summary, facts(rows) + &if is_view { String::new() } else { self.roles(at) })
    }

    pub fn kind(&self, kind: usize) -> Parts {
        let rows = self.public(|item| item.kind == kind).map(|at| {
            let item = &self.model.items[at];
            let parts = item.registers().filter(|&part| part != at && !self.model.items[part].hidden);
            [
                self.link(Page::Item(at)),
                self.links(self.aliases(Page::Item(at)).map(Page::Alias)),
                self.items(parts),
                self.bits(item),
                self.number(item, &item.encoding),
                self.number(item, &item.dwarf),
                self.requires(item.requires),
            ]
        });
        let summary = format!("One of {}.", or_none(self.items(self.public(|item| item.kind == kind))));
        (summary, table(["Name", "Aliases", "Of", "Bits", "Encoding", "DWARF", "Requires"], rows))
    }

    /// The overview's table of banks and kinds of view.
    pub fn kinds(&self) -> String {
        let model = self.model;
        let rows = model.kinds.iter().enumerate().map(|(kind, label)| {
            let views = model.items[model.register_count..].iter().filter(|view| view.kind == kind);
            let banks: Set = views.map(|view| model.items[view.first].kind).collect();
            let about = match prose(&label.doc).lines().next() {
                None if !banks.is_empty() => {
                    format!("Views of {}.", self.links(banks.iter().map(Page::Kind)))
                }
                first => first.unwrap_or_default().into(),
            };
            [self.link(Page::Kind(kind)), self.items(self.public(|item| item.kind == kind)), about]
        });
        table(["Kind", "Names", "About"], rows)
    }

    pub fn mode(&self, mode: usize) -> String {
        let (model, frame) = (self.model, &self.model.frames[mode]);
        let conventions =
            (0..model.conventions.len()).filter(|&at| model.conventions[at].requires.has_mode(mode));
        let eliminations = (frame.eliminations.iter())
            .map(|&(from, to)| format!("{} to {}", self.link(Page::Item(from)), self.link(Page::Item(to))));
        let rows = [
            ("Conventions", self.links(conventions.map(Page::Convention))),
            ("Absent", self.items(self.public(|item| !item.requires.has_mode(mode)))),
            ("Stack pointer", self.items(frame.stack_pointer)),
            ("Frame pointer", self.items(frame.frame_pointer)),
            ("Return address", self.items(frame.return_address)),
            ("Eliminations", eliminations.collect::<Vec<_>>().join(", ")),
            ("Address registers", self.items(frame.address_registers.iter().copied())),
            ("Saved by a push", self.items((frame.pushed & self.present(mode)).iter())),
            ("Saved as one", self.items(frame.saved_together.iter().copied())),
        ];
        facts(rows)
    }

    pub fn feature(&self, at: usize) -> String {
        let (model, feature, bit) = (self.model, &self.model.features[at], 1 << at);
        let conventions =
            (0..model.conventions.len()).filter(|&c| model.conventions[c].requires.features & bit != 0);
        let types =
            (0..model.types.len()).filter(|&ty| model.types[ty].placements().any(|p| p.features & bit != 0));
        let rows = [
            ("Implies", self.features(feature.implies & !bit)),
            ("Registers and views", self.items(self.public(|item| item.requires.features & bit != 0))),
            ("Types", self.links(types.map(Page::Type))),
            ("Turned on by", self.links(conventions.map(Page::Convention))),
        ];
        facts(rows)
    }

    fn public(&self, wanted: impl Fn(&Item) -> bool) -> impl Iterator<Item = usize> {
        let items = self.model.items.iter().enumerate();
        items.filter(move |(_, item)| !item.hidden && wanted(item)).map(|(at, _)| at)
    }

    fn bits(&self, item: &Item) -> String {
        let more = if item.scalable { " or more" } else { "" };
        self.per_mode(item.requires.modes, |mode| format!("{}{more}", item.bits[mode]))
    }

    fn number(&self, item: &Item, numbers: &[Option<u16>]) -> String {
        self.per_mode(item.requires.modes, |mode| numbers[mode].map_or(String::new(), |n| n.to_string()))
    }
}
