//! The documentation of every generated item.
//!
//! An ordinary build gets one line for each; only rustdoc gets the pages. They are HTML with
//! relative links, which work wherever the module is declared or re-exported, and inside a picture.
//! Every string from the description passes through `html::escape`.

mod classes;
mod conventions;
mod frame;
mod html;
mod page;
mod passing;
mod registers;
mod relatives;

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::Model;
use html::{Writer, prose, section};
pub use page::Page;
use relatives::Relatives;

pub struct Docs<'m> {
    model: &'m Model,
    relatives: Option<Relatives>,
}

impl<'m> Docs<'m> {
    pub fn new(model: &'m Model, for_rustdoc: bool) -> Self {
        Self { model, relatives: for_rustdoc.then(|| Relatives::new(model)) }
    }

    pub fn attributes(&self, page: Page) -> TokenStream {
        let Some(relatives) = &self.relatives else {
            return quote!(#[doc = "From a machine description; `cargo doc` shows its page."]);
        };
        let root = if matches!(page, Page::Overview | Page::Kind(_)) { "" } else { "../" };
        let writer = Writer { model: self.model, relatives, root };
        let (text, search_names) = (writer.page(page), writer.search_names(page));
        quote!(#[doc = #text] #(#[doc(alias = #search_names)])*)
    }
}

impl Writer<'_> {
    fn page(&self, page: Page) -> String {
        let (summary, details) = match page {
            Page::Overview => return self.overview(),
            Page::Kind(at) => self.kind(at),
            Page::Item(at) => self.item(at),
            Page::Alias(at) => {
                (format!("Another name for {}.", self.link(self.model.aliases[at].of.into())), String::new())
            }
            Page::Class(at) => self.class(at),
            Page::Type(at) => self.value_type(at),
            Page::Convention(at) => (String::new(), self.rules(at)),
            Page::Mode(at) => (String::new(), self.mode(at)),
            Page::Feature(at) => (String::new(), self.feature(at)),
        };
        let doc = page.locate(self.model).map_or("", |(_, label)| &label.doc);
        let summary = if summary.is_empty() && doc.is_empty() { self.stand_in(page) } else { summary };
        // Lists of items show the first paragraph, so the author's joins ours.
        format!("{}\n\n{details}", format!("{summary} {}", prose(doc)).trim())
    }

    /// The summary of a page that has only its author's prose to open with, and no prose.
    fn stand_in(&self, page: Page) -> String {
        match page {
            Page::Item(at) => format!("A register of {}.", self.link(Page::Kind(self.model.items[at].kind))),
            Page::Class(_) => "No register.".into(),
            Page::Convention(_) => "A calling convention.".into(),
            Page::Mode(_) => "A mode.".into(),
            _ => "A feature.".into(),
        }
    }

    fn overview(&self) -> String {
        let model = self.model;
        let contents = html::facts([
            ("Modes", self.links((0..model.modes.len()).map(Page::Mode))),
            ("Features", self.links((0..model.features.len()).map(Page::Feature))),
            ("Conventions", self.links((0..model.conventions.len()).map(Page::Convention))),
            ("Types", self.links((0..model.types.len()).map(Page::Type))),
        ]);
        let intro = if model.doc.trim().is_empty() { "A machine description." } else { &model.doc };
        let conventions = (0..model.conventions.len()).map(|at| {
            let label = &model.conventions[at].label;
            format!("## {}\n\n{}\n\n{}", html::escape(&label.name), prose(&label.doc), self.rules(at))
        });
        // The blank lines end whatever documentation the caller wrote first.
        format!("\n\n{}\n\n{contents}", prose(intro))
            + &section("Banks and views", &self.kinds())
            + &section("Registers by class", &self.matrix())
            + &section("How the classes nest", &self.picture())
            + &section("Calling conventions", &conventions.collect::<String>())
    }

    /// The aliases of a register, view or class.
    fn aliases(&self, page: Page) -> impl Iterator<Item = usize> {
        self.relatives.aliases.get(&page).into_iter().flatten().copied()
    }

    /// Other spellings by which rustdoc's search should find a page.
    fn search_names(&self, page: Page) -> Vec<&str> {
        let Some((_, label)) = page.locate(self.model) else { return Vec::new() };
        let mut names: Vec<&str> = self.aliases(page).map(|at| &*self.model.aliases[at].label.name).collect();
        names.push(&label.name);
        if let Page::Item(at) = page {
            names.push(&self.model.items[at].printed);
        }
        // rustc refuses quotes here, and nothing of ours can escape what the search page prints.
        let plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_$%().:".contains(c));
        names.retain(|name| !name.is_empty() && plain(name) && !name.eq_ignore_ascii_case(&label.ident));
        names.sort_unstable();
        names.dedup();
        names
    }
}
