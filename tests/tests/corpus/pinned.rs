//! Tables of costs that are kept with the data, so that no change to them goes unnoticed.

use regdefs::Strategy;
use std::path::Path;

/// One file's line: the peer's cost, then each strategy's with its ratio to that.
pub fn row(file: &str, peer: f64, costs: [f64; Strategy::ALL.len()]) -> String {
    let cells = costs.map(|cost| format!("{cost:14.0} {:6.3}", cost / peer));
    format!("{file:18}{peer:14.0}{}\n", cells.concat())
}

/// Compares the rows with `costs.txt` in this folder of `tests/data`, or writes them there.
pub fn compare(folder: &str, peer: &str, rows: impl Iterator<Item = String>) {
    let names = Strategy::ALL.map(|strategy| format!("{:>21}", format!("{strategy:?}")));
    let table = format!("{:18}{peer:>14}{}\n{}", "file", names.concat(), String::from_iter(rows));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(folder).join("costs.txt");
    if std::env::var_os("REGDEFS_PIN").is_some() {
        std::fs::write(&path, &table).unwrap();
    }
    let pinned = std::fs::read_to_string(&path).unwrap();
    assert!(
        table.lines().eq(pinned.lines()),
        "the costs were\n{pinned}and are now\n{table}If that is intended, run again with REGDEFS_PIN=1."
    );
}
