//! The pieces that pages are made of: escaped text, links, lists and tables.

use super::page::Page;
use super::relatives::Relatives;
use crate::diagnostics::is_unprintable;
use crate::model::{Model, Requires, positions};
use crate::set::Set;

/// Writes the parts of one page.
pub struct Writer<'m> {
    pub model: &'m Model,
    pub(super) relatives: &'m Relatives,
    /// The way from the page's folder to the module's.
    pub root: &'static str,
}

/// A page's first sentence, which is Markdown, and what follows the author's prose.
pub type Parts = (String, String);

/// One line that is the same text in Markdown, HTML and SVG: all three read numeric references.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.split_whitespace().collect::<Vec<_>>().join(" ").chars() {
        match c {
            _ if c.is_ascii_punctuation() => escaped += &format!("&#{};", c as u32),
            _ if c != ' ' && is_unprintable(c) => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Keeps only the breaks between paragraphs.
pub fn prose(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(escape).collect();
    let paragraphs = lines.split(String::is_empty).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join(" ")).collect::<Vec<_>>().join("\n\n")
}

pub fn section(heading: &str, body: &str) -> String {
    format!("# {heading}\n\n{body}\n\n")
}

pub fn or_none(text: String) -> String {
    if text.is_empty() { "none".into() } else { text }
}

/// A table of labelled facts, without those that are empty.
pub fn facts<L: AsRef<str>>(rows: impl IntoIterator<Item = (L, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| {
        let label = label.as_ref();
        format!("<tr><th style='text-align:left;white-space:nowrap'>{label}</th><td>{fact}</td></tr>")
    });
    format!("<table><tbody>{}</tbody></table>\n\n", rows.collect::<String>())
}

/// A table without the columns that are empty.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let used: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let head: String = used.iter().map(|&column| format!("<th>{}</th>", headings[column])).collect();
    let body = rows.iter().map(|row| {
        format!("<tr>{}</tr>", used.iter().map(|&at| format!("<td>{}</td>", row[at])).collect::<String>())
    });
    format!("<table><thead><tr>{head}</tr></thead><tbody>{}</tbody></table>\n\n", body.collect::<String>())
}

impl Writer<'_> {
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

pub fn bytes(count: u32) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
