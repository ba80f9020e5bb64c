//! Places an instruction as it was foreseen when its stretch was prepared.

use super::{Solver, Spot};
use crate::allocator::assign::choice::Chooser;
use crate::allocator::decisions::{Journal, Reason};
use crate::allocator::lir::{ClobberId, Instruction, OpFlags, Point};
use crate::allocator::table::{EntityRef, Position};

/// Where an item goes, and whether its instruction's commuting uses trade values.
pub type Line = Option<(Spot, bool)>;

impl<const W: usize> Solver<W> {
    pub fn clear_script(&mut self, points: usize) {
        self.script.refill(points, None);
    }

    /// `point` is the instruction's first, plus the item's number.
    pub fn add_to_script(&mut self, point: Point, spot: Spot, is_swapped: bool) {
        self.script[point] = Some((spot, is_swapped));
    }

    pub fn has_script(&self, inst: &Instruction) -> bool {
        self.script[inst.first_op].is_some()
    }

    /// Returns whether the commuting uses have traded values, if there is a script and it keeps the rules.
    #[inline(never)]
    pub(super) fn follow_script(
        &mut self,
        chooser: &Chooser<'_, W>,
        inst: &Instruction,
        clobber: Option<ClobberId>,
        journal: &mut Journal,
    ) -> Option<bool> {
        let (facts, (_, is_swapped)) = (chooser.facts, (*self.script.get(inst.first_op)?)?);
        self.items.gather(facts, inst, clobber, is_swapped).then_some(())?;
        for id in self.items.all().keys().iter() {
            let item = self.items.all()[id];
            match (item.spot, self.script[inst.first_op.plus(id.index())]?.0) {
                (Spot::Open, Spot::Reg(start)) if self.items.open(facts, &item).has(start) => {
                    self.items.take(facts, id, start)
                }
                (Spot::Open, Spot::Memory) if item.is(OpFlags::OR_MEMORY) => self.items.leave_in_memory(id),
                (Spot::Open, _) => return None,
                _ => {}
            }
        }
        for item in self.items.all().iter() {
            if let Spot::Reg(start) = item.spot {
                let (masks, subject) = ([item.starts, chooser.state.registers.occupied()], journal.subject());
                journal.record(|| {
                    chooser.placed(inst.client, item.owner(), (start, Reason::Flags), masks, subject)
                });
            }
        }
        Some(is_swapped)
    }
}
