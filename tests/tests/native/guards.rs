//! The routines in the assembly file that watch the allocated functions.

use regdefs::{Address, Offset, Reg};
use regdefs_machines::assembly::{Direction, Output, Result};

use crate::platforms::Platform;
use crate::program::Kind;

impl<const W: usize> Platform<W> {
    /// Writes `scramble`, which every callee calls. It destroys all that the ABI allows.
    pub fn scramble(&self, out: &mut Output<'_, W>) -> Result {
        out.text(self.header)?;
        symbol(out, "scramble")?;
        self.point_at(out, "junk")?;
        for (kind, reg) in self.named(self.destroyed) {
            self.cell(out, Direction::Load, kind, reg, 0)?;
        }
        out.text(self.destroy_halves)?;
        writeln!(out, "\t{}", self.syntax.return_instruction())
    }

    /// Writes `guard_NAME`, which fills the callee-saved registers from `before`, calls the function, and records
    /// them in `after`. It keeps its own state off the stack, so that arguments there pass through.
    pub fn guard(&self, out: &mut Output<'_, W>, name: &str) -> Result {
        let [base, spare] = self.scratch;
        let kept = Vec::from_iter(self.named(self.kept));
        let each = |out: &mut Output<'_, W>, way| {
            kept.iter().enumerate().try_for_each(|(at, &(kind, reg))| self.cell(out, way, kind, reg, at))
        };
        let exchange = |out: &mut Output<'_, W>, store: &str, load: &str| {
            self.point_at(out, store)?;
            each(out, Direction::Store)?;
            let (_, stored) = kept[0];
            out.set_address(stored, address(out.stack_pointer()?, 0))?;
            self.cell(out, Direction::Store, Kind::Word, stored, kept.len())?;
            self.point_at(out, load)?;
            each(out, Direction::Load)
        };
        symbol(out, &format!("guard_{name}"))?;
        writeln!(out, "\t{}", self.take_return_address)?;
        self.point_at(out, "callers")?;
        self.cell(out, Direction::Store, Kind::Word, spare, kept.len() + 1)?;
        exchange(out, "callers", "before")?;
        self.syntax.call(out, &name)?;
        exchange(out, "after", "callers")?;
        self.cell(out, Direction::Load, Kind::Word, base, kept.len() + 1)?;
        writeln!(out, "\t{}", self.jump)
    }

    fn point_at(&self, out: &mut Output<'_, W>, symbol: &str) -> Result {
        writeln!(out, "\t{}", self.address_of.replace("{}", symbol))
    }

    /// Loads or stores a cell of the array that was last pointed at.
    fn cell(&self, out: &mut Output<'_, W>, way: Direction, kind: Kind, reg: Reg, at: usize) -> Result {
        out.access(way, self.type_of(kind), reg, address(self.scratch[0], 16 * at as i64))
    }
}

fn symbol<const W: usize>(out: &mut Output<'_, W>, name: &str) -> Result {
    writeln!(out, "\t.p2align 3\n\t.globl {name}\n\t.type {name}, %function\n{name}:")
}

pub fn address(base: Reg, bytes: i64) -> Address {
    Address { base, offset: Offset { bytes, scalable: 0 } }
}
