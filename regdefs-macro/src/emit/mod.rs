//! Writes the public items of a machine's module. They are only names for data: all logic is in `regdefs`.

mod frame;
mod tables;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;

use self::tables::number;
use crate::docs::{Docs, Page};
use crate::model::{Aliased, Label, Model};

/// `runtime` is the path of the `regdefs` crate, whatever the caller has named it.
pub fn items(model: &Model, docs: &Docs<'_>, runtime: &TokenTree) -> TokenStream {
    let words = number(model.register_count.div_ceil(64));
    let kinds: Vec<_> = model.kinds.iter().map(ident).collect();
    let kind_docs = (0..kinds.len()).map(|kind| docs.attributes(Page::Kind(kind)));
    let marker_docs = kinds.iter().map(|kind| format!("The kind of a [`{kind}`](super::{kind})."));
    let kind_indices = (0..kinds.len()).map(number);

    let register = |label: &Label, page, item: usize| {
        let doc = docs.attributes(page);
        let name = ident(label);
        let kind = &kinds[model.items[item].kind];
        let value = tables::reg(model, item);
        quote!(#doc pub const #name: super::#kind = #value;)
    };
    let fingerprint = model.fingerprint();
    let handle = |label: &Label, page, index: usize| {
        let doc = docs.attributes(page);
        let name = ident(label);
        let index = number(index);
        quote!(#doc pub const #name: Handle = Handle::in_machine(#fingerprint, #index);)
    };
    let public = model.items.iter().enumerate().filter(|(_, item)| !item.hidden);
    let mut registers: Vec<_> = public.map(|(at, item)| register(&item.label, Page::Item(at), at)).collect();
    let mut class_aliases = Vec::new();
    for (at, alias) in model.aliases.iter().enumerate() {
        match alias.of {
            Aliased::Item(item) => registers.push(register(&alias.label, Page::Alias(at), item)),
            Aliased::Class(class) => class_aliases.push(handle(&alias.label, Page::Alias(at), class)),
        }
    }
    // An empty module would warn of an unused import.
    let import = |path: TokenStream, uses: usize| (uses > 0).then(|| quote!(use #runtime::#path;));
    let import_reg = import(quote!(tables::reg), registers.len());
    let handles = |ty: TokenStream, count: usize, page: fn(usize) -> Page| {
        let import = import(quote!(#ty as Handle), count);
        let constants = (0..count).filter_map(|at| Some(handle(page(at).locate(model)?.1, page(at), at)));
        quote!(#import #(#constants)*)
    };
    let classes = handles(quote!(Class), model.classes.len(), Page::Class);
    let types = handles(quote!(Type), model.types.len(), Page::Type);
    let conventions = handles(quote!(Convention), model.conventions.len(), Page::Convention);
    let modes = handles(quote!(Mode), model.modes.len(), Page::Mode);
    let features = handles(quote!(Feature), model.features.len(), Page::Feature);
    let tables = tables::statics(model);

    quote! {
        /// The number of 64-bit words in this machine's sets.
        pub const WORDS: usize = #words;
        /// The tables that hold in every mode.
        pub const MACHINE: #runtime::Machine<#words> = #runtime::Machine::from_tables(&data::TABLES);
        /// This machine with a mode, convention, features and reservations chosen. [`target`] makes one.
        pub type Target = #runtime::Target<#words>;
        /// A set of this machine's registers.
        pub type RegSet = #runtime::RegSet<#words>;
        #(#kind_docs pub type #kinds = #runtime::Reg<kind::#kinds>;)*

        /// This machine in `mode` under `convention`, with just the features that the convention requires.
        ///
        /// # Panics
        /// If the convention does not exist in that mode; `MACHINE.target` gives `None` instead.
        #[track_caller]
        pub const fn target(mode: #runtime::Mode, convention: #runtime::Convention) -> Target {
            MACHINE.target(mode, convention).expect("this convention does not exist in this mode")
        }

        /// Banks and kinds of view, as the parameter of a typed register.
        pub mod kind {
            #(
                #[doc = #marker_docs]
                #[derive(::core::cmp::PartialEq)]
                pub enum #kinds {}

                impl #runtime::MachineKind for #kinds {
                    const CATALOG: &'static #runtime::tables::Catalog = &super::data::CATALOG;
                    const INDEX: usize = #kind_indices;
                }
            )*
        }
        /// Registers, views and their aliases.
        pub mod registers { #import_reg #(#registers)* }
        /// Named sets of registers.
        pub mod classes { #classes #(#class_aliases)* }
        /// Kinds of value.
        pub mod types { #types }
        /// Calling conventions.
        pub mod conventions { #conventions }
        /// Modes, of which exactly one is in force.
        pub mod modes { #modes }
        /// Optional parts of the machine.
        pub mod features { #features }

        mod data {
            use ::core::option::Option::{None, Some};
            use #runtime::{RegSet, SlotShape, tables::*};
            #tables
        }
    }
}

fn ident(label: &Label) -> Ident {
    Ident::new(&label.ident, Span::call_site())
}
