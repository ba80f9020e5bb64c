//! Finds and unpacks the files of a corpus.

use anyhow::{Result, ensure};
use ruzstd::decoding::StreamingDecoder;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Lists the files that `paths` name, or those in the folder `bundled` if there are no paths.
///
/// A folder stands for its files that end in `suffix`. Relative paths start at the top of the checkout.
pub fn find(paths: &[PathBuf], bundled: &str, suffix: &str) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return find(&[bundled.into()], bundled, suffix);
    }
    let mut files = Vec::new();
    for path in paths.iter().map(|path| from_checkout(path)) {
        ensure!(path.exists(), "{} does not exist", path.display());
        if !path.is_dir() {
            files.push(path);
            continue;
        }
        let mut entries = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        entries.retain(|entry| entry.to_string_lossy().ends_with(suffix));
        ensure!(!entries.is_empty(), "{} holds no *{suffix} file", path.display());
        entries.sort();
        files.extend(entries);
    }
    Ok(files)
}

/// Keeps the files whose names contain one of the comma-separated `parts`.
pub fn only(mut paths: Vec<PathBuf>, parts: &str) -> Result<Vec<PathBuf>> {
    paths.retain(|path| parts.split(',').any(|part| name(path, "").contains(part)));
    ensure!(!paths.is_empty(), "no file's name contains `{parts}`");
    Ok(paths)
}

/// Resolves `path` from the top of the checkout, since cargo starts benchmarks in `tests/`.
pub fn from_checkout(path: &Path) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("").join(path)
}

/// A file's name without its folder and `suffix`.
pub fn name(path: &Path, suffix: &str) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_suffix(suffix).unwrap_or(&name).to_owned()
}

/// The contents of a file that is one zstd frame.
pub fn unpack(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    StreamingDecoder::new(std::fs::read(path)?.as_slice())?.read_to_end(&mut bytes)?;
    Ok(bytes)
}
