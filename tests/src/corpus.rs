//! Functions recorded from Cranelift, the allocators that race on them, and the cost of their output.
//!
//! `tests/data/corpus/README.md` describes the files.

mod allocators;
mod cost;

pub use allocators::Contender;
pub use cost::{Cost, Counts};

use crate::files;
use anyhow::{Context, Result};
use regalloc2::serialize::SerializableFunction;
use std::path::{Path, PathBuf};

/// The folder of the corpus files that come with the checkout.
pub const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/corpus");

const SUFFIX: &str = ".postcard.zst";

/// The functions of one program, compiled for one CPU.
pub struct File {
    /// The file's name without its suffix, such as `sqlite.x86_64`.
    pub name: String,
    /// The functions, each with its `MachineEnv`.
    pub functions: Vec<SerializableFunction>,
}

impl File {
    /// Reads the corpus file at `path`.
    pub fn load(path: &Path) -> Result<File> {
        let read = || -> Result<_> { Ok(postcard::from_bytes(&files::unpack(path)?)?) };
        let functions =
            read().with_context(|| format!("{} is not a readable corpus file", path.display()))?;
        Ok(File { name: files::name(path, SUFFIX), functions })
    }
}

/// Lists the corpus files that `paths` name, as [`files::find`] does.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    files::find(paths, BUNDLED, SUFFIX)
}
