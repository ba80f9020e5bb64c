//! Checks a description and resolves its names, giving a `Model`.
//!
//! Every independent mistake is reported in one run. Whatever a mistake leaves unknown is `None` or
//! marked broken, and a check that meets such a thing stays silent: its complaint would only be an
//! echo. Each file adds the methods for one part of the format to `Resolver`.

mod classes;
mod conventions;
mod frame;
mod lists;
mod lookup;
mod modes;
mod moves;
mod numbers;
mod passing;
mod reach;
mod registers;
mod resolver;
mod restrictions;
mod routes;
mod scope;
mod types;
mod views;

use self::resolver::Resolver;
use crate::diagnostics::{Mistakes, Origin, Span};
use crate::limits;
use crate::model::Model;
use crate::schema;

/// The model, or a message for each mistake.
pub fn compile(text: &str, origin: &Origin) -> Result<Model, Vec<String>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mistakes = Mistakes::default();
    match resolve(text, &mistakes) {
        Some(model) if mistakes.is_empty() => Ok(model),
        _ => Err(mistakes.render(text, origin)),
    }
}

/// Gives up early only where nothing after could be trusted.
fn resolve(text: &str, mistakes: &Mistakes) -> Option<Model> {
    if text.len() > limits::FILE_BYTES {
        let help = format!("the limit is {} MiB; ranges shorten long lists", limits::FILE_BYTES >> 20);
        return mistakes.report(Span::default(), "the description is too long", help);
    }
    let root = schema::read(text, mistakes)?;
    // Without registers, every name would be unknown.
    root.registers.value.as_ref()?;
    let model = Model { doc: root.doc.prose(), ..Model::default() };
    let mut resolver = Resolver::new(mistakes, model);

    resolver.modes_and_features(&root)?;
    resolver.registers(&root.registers)?;
    let views = resolver.declare_views(&root.views)?;
    resolver.views_aliases_and_classes(&root, views)?;
    resolver.mark_upper_views();
    resolver.byte_order(&root.big_endian);
    resolver.types(&root.types)?;
    resolver.frame(&root.frame);
    resolver.constants(&root.constants);
    resolver.conventions(&root)?;
    resolver.restrictions(&root);
    resolver.moves(&root.moves)?;
    Some(resolver.model)
}
