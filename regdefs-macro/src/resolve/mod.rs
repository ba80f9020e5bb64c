//! Checks a description and resolves its names, giving a `Model`.
//!
//! Each stage reads its own keys and, by shared reference, what earlier stages returned. So `resolve` below shows
//! all that one part of the format can depend on:
//!
//! | stage | returns | which answers |
//! |---|---|---|
//! | `modes` | `Modes` | What does `requires` mean? What is this key's value in each mode? |
//! | `namespace` | `Scope` | Which registers does this name, or this list, stand for? |
//! | `types` | `Types` | Which type has this name, and where can it lie? |
//! | the others | their part of the `Model` | |
//!
//! Every independent mistake is reported in one run. Whatever a mistake leaves unknown is `None` or
//! marked broken, and a check that meets such a thing stays silent: its complaint would only be an
//! echo. `Modes`, `Scope` and `Types` themselves report a name that they do not have.

mod constants;
mod conventions;
mod frame;
mod modes;
mod moves;
mod namespace;
mod reach;
mod restrictions;
mod routes;
mod saves;
mod scope;
mod types;
mod values;

use self::modes::Modes;
use self::restrictions::Restrictions;
use self::scope::ScopeParts;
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

    let modes = Modes::resolve(&root.modes, &root.features, mistakes)?;
    let scope = namespace::resolve(&root, &modes, mistakes)?;
    let big_endian = modes.in_each_or_default(&root.big_endian, |flag| flag.value);
    let types = types::resolve(&root.types, &modes, &scope, mistakes)?;
    let frames = frame::resolve(&root.frame, &modes, &scope, &types, mistakes);
    let constants = constants::resolve(&root.constants, &scope, mistakes);
    let fixed_by_job = frame::fixed_by_job(&frames, &constants, scope.items());
    let conventions = conventions::resolve(&root, &modes, &scope, &types, &frames, &fixed_by_job, mistakes)?;
    frame::check_against(&conventions, &root.frame, &frames, &modes, scope.items(), mistakes);
    let Restrictions { on_request, never_saved, narrowings } =
        restrictions::resolve(&root, &modes, &scope, &types, &conventions, mistakes);
    let moves = moves::resolve(&root.moves, &modes, &scope, &types, &conventions, &fixed_by_job, mistakes)?;
    // A rule that could not be read may be the one that opens a route.
    if moves.are_complete() {
        routes::check(&moves, &modes, scope.items(), &types, &conventions, &on_request, mistakes)?;
    }

    let (modes, features) = modes.finish();
    let ScopeParts { kinds, items, register_count, aliases, classes } = scope.finish();
    Some(Model {
        doc: root.doc.prose(),
        modes,
        features,
        kinds,
        items,
        register_count,
        aliases,
        classes,
        types: types.finish(),
        conventions,
        frames,
        moves: moves.finish(),
        big_endian,
        on_request,
        never_saved,
        narrowings,
        constants,
    })
}
