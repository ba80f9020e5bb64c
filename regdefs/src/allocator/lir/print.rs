//! Prints a lowered function, for the manual and for whoever works on the phases.

use core::fmt::{self, Display};

use super::{Instruction, Lir, OpFlags, Point};
use crate::Machine;
use crate::allocator::regfile::RegisterFile;
use crate::allocator::table::Position;

/// A lowered function with what is needed to name its registers. Values have the client's numbers.
pub struct Printed<'a, const M: usize> {
    pub lir: &'a Lir,
    pub file: &'a RegisterFile,
    pub machine: Machine<M>,
}

impl<const M: usize> Display for Printed<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lir = self.lir;
        for id in lir.all_blocks().iter() {
            let block = &lir.blocks[id];
            write!(f, "{id} ({}) at {}, frequency {}", block.client, block.start, block.frequency)?;
            block.within.expand().map_or(Ok(()), |within| write!(f, ", in {within}"))?;
            lir.params[lir.params_of(id)]
                .iter()
                .try_for_each(|&it| write!(f, ", takes %{}", lir.values[it].client))?;
            writeln!(f)?;
            for inst in lir.insts_of(id).iter().filter(|inst| !inst.points().is_empty()) {
                write!(f, "    {}:", inst.client)?;
                inst.points().iter().try_for_each(|point| self.op(f, inst, point))?;
                writeln!(f)?;
            }
            for edge in &lir.edges[lir.edges_of(id)] {
                write!(f, "    -> {}", edge.to)?;
                lir.args_on(edge).iter().try_for_each(|&arg| write!(f, " %{}", lir.values[arg].client))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

impl<const M: usize> Printed<'_, M> {
    fn op(&self, f: &mut fmt::Formatter<'_>, inst: &Instruction, point: Point) -> fmt::Result {
        let op = &self.lir.ops[point];
        write!(f, "{} {point} ", if point == inst.first_op { "" } else { "," })?;
        if op.is_gap() {
            return write!(f, "clobbers");
        }
        write!(
            f,
            "{} %{}",
            if op.is(OpFlags::DEF) { "def" } else { "use" },
            self.lir.values[op.value].client
        )?;
        if op.flags.contains(OpFlags::DEF | OpFlags::TIED) {
            return write!(f, " tied to {}", point.minus(op.tie_distance.into()));
        }
        for (index, start) in self.file.members(op.starts).enumerate().filter(|_| op.is(OpFlags::NARROW)) {
            write!(f, "{}{}", if index == 0 { " @" } else { "|" }, self.machine.name(self.file.reg(start)))?;
        }
        let mut rest = (op.flags
            - (OpFlags::DEF
                | OpFlags::FIXED
                | OpFlags::NARROW
                | OpFlags::TIED
                | OpFlags::COPIES
                | OpFlags::FIRST
                | OpFlags::FEEDS))
            .iter_names();
        rest.try_for_each(|(name, _)| write!(f, " {}", name.to_lowercase()))
    }
}
