//! The pages of classes, the register-by-class matrix, and the picture of how classes nest.

use super::html::{Parts, facts};
use super::links::Linker;
use super::page::Page;
use crate::set::Set;

const MATRIX_STYLE: &str = "<style>\
    .regdefs-matrix{overflow:auto;max-height:max(90vh,1000px)}\
    .docblock .regdefs-matrix table{display:table;width:auto;overflow:visible;margin:0;font-size:.8rem}\
    .docblock .regdefs-matrix td{padding:0 .25em;text-align:center}\
    .docblock .regdefs-matrix th{padding:.1em .3em;position:sticky;background:var(--main-background-color)}\
    .regdefs-matrix code{background:none;white-space:nowrap}\
    .regdefs-matrix thead th{top:0;z-index:1;vertical-align:bottom}\
    .regdefs-matrix thead a{writing-mode:vertical-rl;rotate:180deg;display:inline-block;line-height:1}\
    .regdefs-matrix tbody th{left:0;text-align:left;min-width:9em}\
    .regdefs-matrix tbody tr:hover td{background:var(--target-background-color)}\
    </style>";

// The picture's measures, in pixels.
const CHARACTER: usize = 7;
const ROW: usize = 28;
const BOX_HEIGHT: usize = 20;
const GAP: usize = 32;

pub fn class(linker: &Linker<'_>, at: usize) -> Parts {
    let model = linker.model();
    let members = linker.model().classes[at].members;
    let others = |related: &dyn Fn(Set) -> bool| {
        let classes = model.classes.iter().enumerate().filter(|(_, class)| !class.members.is_empty());
        let classes = classes.filter(|(other, class)| *other != at && related(class.members));
        linker.links(classes.map(|(other, _)| Page::Class(other)))
    };
    let crosses =
        |other: Set| [other & members, other - members, members - other].iter().all(|s| !s.is_empty());
    let types = (0..model.types.len()).filter(|&ty| {
        model.types[ty].placements().any(|placement| {
            let mut starts = (placement.starts & members).iter();
            starts.any(|start| (start..start + placement.span).all(|register| members.contains(register)))
        })
    });
    let rows = [
        ("Aliases", linker.links(linker.aliases(Page::Class(at)).map(Page::Alias))),
        ("Size", members.len().to_string()),
        ("Within", others(&|other| members.is_subset(&other))),
        ("Contains", others(&|other| other.is_subset(&members))),
        ("Overlaps", others(&crosses)),
        ("Types", linker.links(types.map(Page::Type))),
    ];
    let summary = if members.is_empty() { String::new() } else { linker.items(members.iter()) + "." };
    (summary, facts(rows))
}

/// Neighbours that are in the same classes share a row.
pub fn matrix(linker: &Linker<'_>) -> String {
    let model = linker.model();
    let classes: Vec<_> = inhabited(linker).collect();
    let cell = |class: &usize, register| match model.classes[*class].members.contains(register) {
        true => "<td>●</td>",
        false => "<td></td>",
    };
    let rows: Vec<(usize, String)> = (0..model.register_count)
        .map(|register| (register, classes.iter().map(|class| cell(class, register)).collect()))
        .collect();
    let alike = rows.chunk_by(|a, b| a.1 == b.1 && model.items[a.0].kind == model.items[b.0].kind);
    let body = alike
        .map(|rows| format!("<tr><th>{}</th>{}</tr>", linker.items(rows.iter().map(|row| row.0)), rows[0].1));
    let head = classes.iter().map(|&class| format!("<th>{}</th>", linker.link(Page::Class(class))));
    format!(
        "<div class='regdefs-matrix'>{MATRIX_STYLE}<table><thead><tr><th></th>{}</tr></thead>\
         <tbody>{}</tbody></table></div>",
        head.collect::<String>(),
        body.collect::<String>()
    )
}

/// A tree from left to right, in which each class hangs from the smallest around it. Its other
/// neighbours reach it by dashed lines.
pub fn picture(linker: &Linker<'_>) -> String {
    let classes = &linker.model().classes;
    let direct = &linker.relatives().nesting.directly_within;
    let shown: Vec<_> = inhabited(linker).collect();
    let outers = |inner: usize| shown.iter().copied().filter(move |&outer| direct[outer].contains(inner));
    let parent = |inner: usize| outers(inner).min_by_key(|&outer| classes[outer].members.len());
    let width = |class: usize| CHARACTER * (classes[class].label.name.chars().count() + 1);

    let mut rows = vec![0; classes.len()];
    for &class in &shown {
        rows[class] = rows[class].max(1);
        if let Some(parent) = parent(class) {
            rows[parent] += rows[class];
        }
    }
    // Children fill their parent's rows from the bottom, so that they read in order.
    let height: usize =
        shown.iter().filter(|&&class| parent(class).is_none()).map(|&class| rows[class]).sum();
    let mut unfilled = vec![0; classes.len()];
    let mut unfilled_by_roots = height;
    let mut corners = vec![(0, 0); classes.len()];
    for &class in shown.iter().rev() {
        let end = parent(class).map_or(&mut unfilled_by_roots, |parent| &mut unfilled[parent]);
        *end -= rows[class];
        let row = *end;
        unfilled[class] = row + rows[class];
        let left = outers(class).map(|outer| corners[outer].0 + width(outer) + GAP).max();
        corners[class] = (left.unwrap_or(1), row * ROW + ROW / 2);
    }

    let mut lines = String::new();
    let mut boxes = String::new();
    for &class in &shown {
        let (x, y) = corners[class];
        let (address, name) = linker.address(Page::Class(class));
        for outer in outers(class) {
            let from_x = corners[outer].0 + width(outer);
            let from_y = corners[outer].1;
            lines += &match parent(class) == Some(outer) {
                true => format!("<path d='M{from_x} {from_y}h{}V{y}H{x}'/>", GAP / 2),
                false => format!(
                    "<path d='M{from_x} {from_y}C{} {from_y} {} {y} {x} {y}' stroke-dasharray='3 3' opacity='.6'/>",
                    from_x + GAP,
                    x - GAP
                ),
            };
        }
        boxes += &format!(
            "<a href='{address}'><rect x='{x}' y='{}' width='{}' height='{BOX_HEIGHT}' rx='4' \
             style='fill:var(--code-block-background-color);stroke:var(--border-color)'/>\
             <text x='{}' y='{}' text-anchor='middle' fill='currentColor'>{name}</text></a>",
            y - BOX_HEIGHT / 2,
            width(class),
            x + width(class) / 2,
            y + 4
        );
    }
    let right = shown.iter().map(|&class| corners[class].0 + width(class) + 1).max().unwrap_or(0);
    format!(
        "Each class contains those joined to it on its right, by a solid line or a dashed one.\n\n\
         <div style='overflow-x:auto'><svg viewBox='0 0 {right} {}' \
         style='width:100%;max-width:{right}px;min-width:{}px;font:11.5px \"Source Code Pro\",monospace'>\
         <g fill='none' stroke='currentColor'>{lines}</g>{boxes}</svg></div>",
        height * ROW,
        right * 3 / 4
    )
}

fn inhabited(linker: &Linker<'_>) -> impl Iterator<Item = usize> {
    (0..linker.model().classes.len()).filter(|&class| !linker.model().classes[class].members.is_empty())
}
