//! What the tests and benchmarks share.

pub mod cases;
pub mod corpus;
pub mod files;
pub mod llvm;
pub mod program;
pub mod shapes;
pub mod targets;
pub mod traces;

/// The seeds to try, given how many make a quick test.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("REGDEFS_SEEDS") else { return 0..quick };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("REGDEFS_SEEDS is a count, or a range such as 5..6");
    number(start)..number(end)
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/text-form.md")]
mod text_form {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/machines.md")]
mod machines {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/allocator.md")]
mod allocator {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/frames.md")]
mod frames {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/assembly.md")]
mod assembly {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/flags.md")]
mod flags {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/arguments.md")]
mod arguments {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/emulators.md")]
mod emulators {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/fast.md")]
mod fast {}
