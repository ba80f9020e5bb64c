//! The compiler without rustc around it. What users see from rustc is tested in `regdefs-tests`.

mod frame;
mod mistakes;
mod moves;
mod mutation;
mod passing;
mod restrictions;
mod search;
mod spelling;

use crate::diagnostics::Origin;
use crate::model::Model;

/// Uses every key.
const TOY: &str = include_str!("../../../tests/tests/macro_output/toy.toml");

fn compile(text: &str) -> Result<Model, Vec<String>> {
    crate::resolve::compile(text, &Origin { file: "cpu.toml".into(), line: 1, column: 1 })
}
