//! The search that stands in for a compiler that does not name the calling file. `.ci/editor` has the real one.

use std::path::Path;

use crate::search::description;

#[test]
fn the_file_that_has_the_call_decides() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/editor").canonicalize().unwrap();
    let find = |module, path| description(&package, module, path);
    assert_eq!(find("cpu", "cpu.toml"), Ok(package.join("src/isa/cpu.toml")));
    assert_eq!(find("coprocessor", "cpu.toml"), Ok(package.join("src/other/cpu.toml")));
    assert_eq!(find("unsaved", "../isa/wrapped.toml"), Ok(package.join("src/isa/wrapped.toml")));
    assert!(find("unsaved", "cpu.toml").unwrap_err().contains("may be any of"));
    assert!(find("cpu", "missing.toml").unwrap_err().starts_with("cannot find `missing.toml`"));
}
