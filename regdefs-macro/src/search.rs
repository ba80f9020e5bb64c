//! Finds a description when the compiler does not say which file the call is in, as rust-analyzer does not.
//!
//! The path is relative to one of the package's Rust files, so this looks for the one that has the call.

use std::fs;
use std::path::{Path, PathBuf};

use crate::diagnostics::{printable, quoted};

/// How much of the call a Rust file has, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The editor may not have saved the call yet.
    Nothing,
    Path,
    ModuleAndPath,
}

/// The file that `mod module = "path"` means in the package with this root, or a message.
pub fn description(package: &Path, module: &str, path: &str) -> Result<PathBuf, String> {
    let mut candidates = Vec::new();
    for source in rust_files(package) {
        let Ok(file) = source.with_file_name("").join(path).canonicalize() else { continue };
        candidates.push((evidence(&fs::read_to_string(&source).unwrap_or_default(), module, path), file));
    }
    let best = candidates.iter().map(|&(evidence, _)| evidence).max();
    candidates.retain(|&(evidence, _)| Some(evidence) == best);
    candidates.sort();
    candidates.dedup();
    let path = printable(path);
    match &candidates[..] {
        [(_, file)] => Ok(file.clone()),
        [] => Err(format!(
            "cannot find `{path}` from any Rust file of this package\n\
             help: give the path of a UTF-8 file, relative to this Rust file"
        )),
        several => {
            let files: Vec<_> = several.iter().map(|(_, file)| file.display().to_string()).collect();
            Err(format!(
                "the editor does not say which file this call is in, and `{path}` may be any of {}\n\
                 help: give the modules or the files different names",
                printable(&quoted(files.iter().map(String::as_str)))
            ))
        }
    }
}

fn evidence(source: &str, module: &str, path: &str) -> Evidence {
    let without_spaces = |text: &str| text.replace(char::is_whitespace, "");
    if without_spaces(source).contains(&without_spaces(&format!("mod {module} = {path:?}"))) {
        Evidence::ModuleAndPath
    } else if source.contains(&format!("{path:?}")) {
        Evidence::Path
    } else {
        Evidence::Nothing
    }
}

/// Leaves out hidden folders, Cargo's output and other packages, and follows no link to a folder.
fn rust_files(package: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut folders = vec![package.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                let is_apart = ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists());
                folders.extend((!is_hidden && !is_apart).then_some(path));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                files.push(path);
            }
        }
    }
    files
}
