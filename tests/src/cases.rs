//! Small functions that allocators get wrong, each with a good allocation. See `tests/data/cases/README.md`.

use crate::files;
use crate::targets::{self, AnyTarget};
use anyhow::{Context, Result};
use regdefs::{Allocation, Builder};
use std::path::Path;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/cases");
const SUFFIX: &str = ".txt";

/// One file.
pub struct Case {
    /// Its name without the suffix.
    pub name: String,
    /// The target that its first line names.
    pub target: Box<dyn AnyTarget>,
    /// The function.
    pub function: Builder,
    /// The good allocation.
    pub shown: Allocation,
}

/// Every case, in order of name.
#[inline] // See `targets::named`.
pub fn all() -> Result<Vec<Case>> {
    let load = |path: &Path| -> Result<Case> {
        let text = std::fs::read_to_string(path)?;
        let names = text.lines().next().and_then(|line| line.strip_prefix("# target: "));
        let target = targets::named(names.context("its first line names no target")?)?;
        let parsed = target.parse(&text)?;
        let shown = parsed.allocation.context("it shows no allocation")?;
        Ok(Case { name: files::name(path, SUFFIX), target, function: parsed.function, shown })
    };
    let paths = files::find(&[], FOLDER, SUFFIX)?;
    paths.iter().map(|path| load(path).with_context(|| format!("cannot read {}", path.display()))).collect()
}
