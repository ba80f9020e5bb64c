//! Each file of `tests/data/faults` once got wrong code, or a wrong error.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use regdefs::Machine;
use regdefs_tests::files;

use crate::case::Case;
use crate::judge::Judge;
use crate::targets::{self, MachineVisitor};

/// `REGDEFS_FAULTS=path` tries another file or folder, such as one that the net has written.
#[test]
fn no_known_fault_comes_back() -> Result<()> {
    let others = Vec::from_iter(std::env::var_os("REGDEFS_FAULTS").map(PathBuf::from));
    let mut failures = Vec::new();
    for path in files::find(&others, "tests/data/faults", ".txt")? {
        let source = std::fs::read_to_string(&path)?;
        let target_name = source.lines().next().and_then(|line| line.strip_prefix("# target: "));
        let target_name = target_name.with_context(|| format!("{} names no target", path.display()))?;
        let mut file = File { source: &source, target_name, outcome: Ok(()) };
        targets::visit_machine(target_name.split(',').next().unwrap_or_default(), &mut file)?;
        failures.extend(file.outcome.err().map(|fault| format!("{}: {fault}", files::name(&path, ""))));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

struct File<'a> {
    source: &'a str,
    target_name: &'a str,
    outcome: Result<()>,
}

impl MachineVisitor for File<'_> {
    fn visit<const W: usize>(&mut self, machine: Machine<W>) {
        self.outcome = self.try_on(machine);
    }
}

impl File<'_> {
    /// With its frame and without, in several orders of blocks.
    fn try_on<const W: usize>(&self, machine: Machine<W>) -> Result<()> {
        let target = targets::named(machine, self.target_name)?;
        let case = Case::parse(&target, self.source)?;
        let unframed = case.frame.map(|_| Case { frame: None, ..case.clone() });
        for case in [case].into_iter().chain(unframed) {
            (0..3).try_for_each(|seed| {
                match Judge::new(12).judge(&target, &case, seed).map_err(|it| anyhow!(it))? {
                    Some(error) if !case.may_be_refused => Err(anyhow!("it is refused: {error}")),
                    _ => Ok(()),
                }
            })?;
        }
        Ok(())
    }
}
