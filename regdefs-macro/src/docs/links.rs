//! Names the things of a model from one page: links to their own pages, lists of those, and facts by mode.

use super::html::escape;
use super::page::Page;
use super::relatives::Relatives;
use crate::model::{Model, Requires, positions};
use crate::set::Set;

pub struct Linker<'m> {
    model: &'m Model,
    relatives: &'m Relatives,
    /// The way from the page's folder to the module's.
    root: &'static str,
}

impl<'m> Linker<'m> {
    pub fn new(model: &'m Model, relatives: &'m Relatives, from: Page) -> Self {
        let root = if matches!(from, Page::Overview | Page::Kind(_)) { "" } else { "../" };
        Self { model, relatives, root }
    }

    pub fn model(&self) -> &'m Model {
        self.model
    }

    pub fn relatives(&self) -> &'m Relatives {
        self.relatives
    }

    /// The aliases of a register, view or class.
    pub fn aliases(&self, page: Page) -> impl Iterator<Item = usize> {
        self.relatives.aliases.get(&page).into_iter().flatten().copied()
    }

    /// The address of a page, and its escaped name.
    pub fn address(&self, page: Page) -> (String, String) {
        let (folder, label) = page.locate(self.model).expect("nothing links to the overview");
        let file = if folder.is_empty() { "type".into() } else { format!("{folder}/constant") };
        (format!("{}{file}.{}.html", self.root, label.ident), escape(&label.name))
    }

    pub fn link(&self, page: Page) -> String {
        let (address, name) = self.address(page);
        match page {
            Page::Item(at) if self.model.items[at].hidden => format!("<code>{name}</code>"),
            _ => format!("<a href='{address}'><code>{name}</code></a>"),
        }
    }

    pub fn links(&self, pages: impl IntoIterator<Item = Page>) -> String {
        pages.into_iter().map(|page| self.link(page)).collect::<Vec<_>>().join(", ")
    }

    /// Registers and views, with ranges for numbered names. A hidden register appears as its view.
    pub fn items(&self, items: impl IntoIterator<Item = usize>) -> String {
        let all = &self.model.items;
        let public = |at: usize| match self.relatives.views.get(at).and_then(|views| views.first()) {
            Some(&view) if all[at].hidden => view,
            _ => at,
        };
        let mut items: Vec<_> = items.into_iter().map(public).collect();
        items.dedup();
        let runs = items.chunk_by(|&a, &b| follows(&all[a].label.name, &all[b].label.name));
        let runs = runs.map(|run| match *run {
            [first, _, .., last] => {
                format!("{}–{}", self.link(Page::Item(first)), self.link(Page::Item(last)))
            }
            _ => self.links(run.iter().copied().map(Page::Item)),
        });
        runs.collect::<Vec<_>>().join(", ")
    }

    /// The registers that exist in a mode, given every feature.
    pub fn present(&self, mode: usize) -> Set {
        (0..self.model.register_count).filter(|&at| self.model.items[at].requires.has_mode(mode)).collect()
    }

    /// Each distinct fact, with the modes in which it holds.
    pub fn by_mode(&self, modes: u16, fact: impl Fn(usize) -> String) -> Vec<(String, Vec<Page>)> {
        let mut groups: Vec<(String, Vec<Page>)> = Vec::new();
        for mode in positions(modes) {
            let fact = fact(mode);
            match groups.iter_mut().find(|(other, _)| *other == fact) {
                Some((_, modes)) => modes.push(Page::Mode(mode)),
                None => groups.push((fact, vec![Page::Mode(mode)])),
            }
        }
        groups
    }

    /// `32 in m32; 64 in m64`, or just `64`.
    pub fn per_mode(&self, modes: u16, fact: impl Fn(usize) -> String) -> String {
        let mut groups = self.by_mode(modes, fact);
        if groups.len() == 1 {
            return groups.remove(0).0;
        }
        let stated = groups.into_iter().filter(|(fact, _)| !fact.is_empty());
        stated.map(|(fact, modes)| format!("{fact} in {}", self.links(modes))).collect::<Vec<_>>().join("; ")
    }

    /// The features of a mask, less those that another of them implies.
    pub fn features(&self, mask: u64) -> String {
        let all = &self.model.features;
        let implied = |at: usize| {
            positions(mask).any(|by| all[by].implies >> at & 1 != 0 && all[at].implies >> by & 1 == 0)
        };
        self.links(positions(mask).filter(|&at| !implied(at)).map(Page::Feature))
    }

    pub fn requires(&self, requires: Requires) -> String {
        let modes: Vec<_> = positions(requires.modes).map(|mode| self.link(Page::Mode(mode))).collect();
        let modes = if modes.len() == self.model.modes.len() { String::new() } else { modes.join(" or ") };
        let features = self.features(requires.features);
        let with = if modes.is_empty() || features.is_empty() { "" } else { ", with " };
        format!("{modes}{with}{features}")
    }
}

/// Whether `next` is `name` with its one number counted up.
fn follows(name: &str, next: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let Some(start) = name.find(is_digit) else { return false };
    let (prefix, rest) = name.split_at(start);
    let (number, suffix) = rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()));
    number.parse::<u32>().is_ok_and(|number| next == format!("{prefix}{}{suffix}", u64::from(number) + 1))
}

#[cfg(test)]
mod tests {
    use super::follows;

    #[test]
    fn a_name_follows_another_only_by_its_number() {
        assert!(follows("r9d", "r10d"));
        assert!(!follows("r9d", "r10w") && !follows("r9", "r11") && !follows("ax", "bx"));
    }
}
