//! The documentation of every generated item.
//!
//! An ordinary build gets one line for each; only rustdoc gets the pages. They are HTML with
//! relative links, which work wherever the module is declared or re-exported, and inside a picture.
//! Every string from the description passes through `html::escape`.

mod classes;
mod conventions;
mod frame;
mod html;
mod links;
mod page;
mod passing;
mod registers;
mod relatives;

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::Model;
use html::{prose, section};
use links::Linker;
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
        let linker = Linker::new(self.model, relatives, page);
        let text = text(&linker, page);
        let search_names = search_names(&linker, page);
        quote!(#[doc = #text] #(#[doc(alias = #search_names)])*)
    }
}

fn text(linker: &Linker<'_>, page: Page) -> String {
    let (summary, details) = match page {
        Page::Overview => return overview(linker),
        Page::Kind(at) => registers::kind(linker, at),
        Page::Item(at) => registers::item(linker, at),
        Page::Alias(at) => (
            format!("Another name for {}.", linker.link(linker.model().aliases[at].of.into())),
            String::new(),
        ),
        Page::Class(at) => classes::class(linker, at),
        Page::Type(at) => conventions::value_type(linker, at),
        Page::Convention(at) => (String::new(), conventions::rules(linker, at)),
        Page::Mode(at) => (String::new(), registers::mode(linker, at)),
        Page::Feature(at) => (String::new(), registers::feature(linker, at)),
    };
    let doc = page.locate(linker.model()).map_or("", |(_, label)| &label.doc);
    let summary = if summary.is_empty() && doc.is_empty() { stand_in(linker, page) } else { summary };
    // Lists of items show the first paragraph, so the author's joins ours.
    format!("{}\n\n{details}", format!("{summary} {}", prose(doc)).trim())
}

/// The summary of a page that has only its author's prose to open with, and no prose.
fn stand_in(linker: &Linker<'_>, page: Page) -> String {
    match page {
        Page::Item(at) => {
            format!("A register of {}.", linker.link(Page::Kind(linker.model().items[at].kind)))
        }
        Page::Class(_) => "No register.".into(),
        Page::Convention(_) => "A calling convention.".into(),
        Page::Mode(_) => "A mode.".into(),
        _ => "A feature.".into(),
    }
}

fn overview(linker: &Linker<'_>) -> String {
    let model = linker.model();
    let contents = html::facts([
        ("Modes", linker.links((0..model.modes.len()).map(Page::Mode))),
        ("Features", linker.links((0..model.features.len()).map(Page::Feature))),
        ("Conventions", linker.links((0..model.conventions.len()).map(Page::Convention))),
        ("Types", linker.links((0..model.types.len()).map(Page::Type))),
    ]);
    let intro = if model.doc.trim().is_empty() { "A machine description." } else { &model.doc };
    let conventions = (0..model.conventions.len()).map(|at| {
        let label = &model.conventions[at].label;
        format!(
            "## {}\n\n{}\n\n{}",
            html::escape(&label.name),
            prose(&label.doc),
            conventions::rules(linker, at)
        )
    });
    // The blank lines end whatever documentation the caller wrote first.
    format!("\n\n{}\n\n{contents}", prose(intro))
        + &section("Banks and views", &registers::kinds(linker))
        + &section("Registers by class", &classes::matrix(linker))
        + &section("How the classes nest", &classes::picture(linker))
        + &section("Calling conventions", &conventions.collect::<String>())
}

/// Other spellings by which rustdoc's search should find a page.
fn search_names<'m>(linker: &Linker<'m>, page: Page) -> Vec<&'m str> {
    let Some((_, label)) = page.locate(linker.model()) else { return Vec::new() };
    let mut names: Vec<&str> =
        linker.aliases(page).map(|at| &*linker.model().aliases[at].label.name).collect();
    names.push(&label.name);
    if let Page::Item(at) = page {
        names.push(&linker.model().items[at].printed);
    }
    // rustc refuses quotes here, and nothing of ours can escape what the search page prints.
    let plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_$%().:".contains(c));
    names.retain(|name| !name.is_empty() && plain(name) && !name.eq_ignore_ascii_case(&label.ident));
    names.sort_unstable();
    names.dedup();
    names
}
