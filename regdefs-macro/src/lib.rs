//! The description compiler behind `regdefs::machine!`. Depend on `regdefs`, not on this crate.
//!
//! It is a straight line: text, `schema` (as written, with places), `resolve` (every check), `model`
//! (valid by construction), `emit` (tokens). Only this file and `search` touch files or the
//! compiler, so every later stage runs in an ordinary unit test.
#![forbid(unsafe_code)]

mod diagnostics;
mod docs;
mod emit;
mod limits;
mod model;
mod names;
mod relations;
mod resolve;
mod schema;
mod search;
mod set;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::{fs::File, io::Read};

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, LitBool, LitStr, Token, Visibility};

use diagnostics::Origin;

mod keyword {
    syn::custom_keyword!(inline);
}

/// Does the work of `regdefs::machine!`, which passes its own crate's path and whether rustdoc is running.
#[proc_macro]
pub fn expand(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let call = syn::parse_macro_input!(input as Call);
    let Call { attributes, visibility, name, literal, .. } = &call;
    let source = call.read();
    let watch = source.as_ref().ok().and_then(|source| source.file.as_deref()).map(|file| call.watch(file));
    let compiled = match source {
        Ok(Source { text, origin, .. }) => resolve::compile(&text, &origin),
        Err(message) => Err(vec![message]),
    };
    let (overview, body) = match compiled {
        Ok(model) => {
            let docs = docs::Docs::new(&model, call.for_rustdoc);
            (docs.attributes(docs::Page::Overview), emit::items(&model, &docs, &call.runtime))
        }
        Err(messages) => {
            (quote!(), quote_spanned!(literal.span()=> #(::core::compile_error! { #messages })*))
        }
    };
    quote!(#(#attributes)* #overview #visibility mod #name { #watch #body }).into()
}

struct Call {
    runtime: TokenTree,
    for_rustdoc: bool,
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    inline: bool,
    literal: LitStr,
}

impl Parse for Call {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let parse = || {
            let runtime = input.parse()?;
            let for_rustdoc = input.parse::<LitBool>()?.value;
            let attributes = input.call(Attribute::parse_outer)?;
            let visibility = input.parse()?;
            input.parse::<Token![mod]>()?;
            let name = input.parse()?;
            input.parse::<Token![=]>()?;
            let inline = input.parse::<Option<keyword::inline>>()?.is_some();
            let literal = input.parse()?;
            input.parse::<Option<Token![;]>>()?;
            Ok(Self { runtime, for_rustdoc, attributes, visibility, name, inline, literal })
        };
        parse().map_err(|error: syn::Error| {
            let usage = r##"write `pub mod NAME = "file.toml"`, or `pub mod NAME = inline r#"..."#`"##;
            syn::Error::new(error.span(), format!("{error}\nhelp: {usage}"))
        })
    }
}

struct Source {
    text: String,
    origin: Origin,
    /// `None` if the text is inline.
    file: Option<PathBuf>,
}

impl Call {
    /// Cargo rebuilds a crate when a file that it includes changes.
    fn watch(&self, file: &Path) -> TokenStream {
        // `include_bytes!` would take a relative path from the file of the outermost macro call.
        let absolute =
            std::path::absolute(file).ok().and_then(|path| path.into_os_string().into_string().ok());
        let path = absolute.unwrap_or_else(|| self.literal.value());
        let include = quote_spanned!(self.literal.span()=> ::core::include_bytes!(#path));
        quote!(const _: &[::core::primitive::u8] = #include;)
    }

    fn read(&self) -> Result<Source, String> {
        let value = self.literal.value();
        let span = self.literal.span().unwrap();
        if self.inline {
            let quote = self.literal.token().to_string().find('"').map_or(0, |at| at + 1);
            let origin = Origin { file: span.file(), line: span.line(), column: span.column() + quote };
            return Ok(Source { text: value, origin, file: None });
        }
        if value.contains('\n') {
            return Err("a path cannot hold a line break\nhelp: write `inline` before a description".into());
        }
        // Relative to the file in which the path is written, even if a macro carries it to another.
        let path = match span.local_file() {
            Some(source) => source.with_file_name("").join(&value),
            None => {
                let package = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| ".".into());
                search::description(Path::new(&package), &self.name.to_string(), &value)?
            }
        };
        let mut text = String::new();
        let most = limits::FILE_BYTES as u64 + 4;
        match File::open(&path).and_then(|file| file.take(most).read_to_string(&mut text)) {
            Ok(_) => {
                let origin = Origin { file: path.display().to_string(), line: 1, column: 1 };
                Ok(Source { text, origin, file: Some(path) })
            }
            Err(error) => Err(format!(
                "cannot read `{}`: {error}\nhelp: give the path of a UTF-8 file, relative to this Rust file",
                diagnostics::printable(&path.display().to_string())
            )),
        }
    }
}
