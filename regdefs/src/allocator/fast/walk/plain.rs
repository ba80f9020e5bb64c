//! Instructions whose operands are all in their default class, with at most one def; and copies.
//!
//! Nothing is in the way of such an operand, so each edit can be made as soon as it is known.

use super::Walk;
use crate::allocation::Side;
use crate::allocator::fast::notes::{ListId, NEVER, Op, OpFlags, Step, ValueFlags, Want};
use crate::allocator::moves::{Location, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::EntityRef;

impl<const W: usize> Walk<'_, W> {
    #[inline(always)]
    pub(super) fn plain(&mut self, step: &Step) -> Option<()> {
        let (uses, defs) = self.ops_of(step);
        let mut dying = Mask::EMPTY;
        for op in uses {
            let reg = match self.pass_use(op) {
                Some(reg) => reg,
                None if self.may_stay_in_memory(op) => {
                    self.read_in_memory(step, op);
                    continue;
                }
                None => self.reload(op, uses)?,
            };
            dying |= Mask::of_if(reg, op.next_use == NEVER);
            self.set_place(step, op, Location::Reg(reg));
        }
        let [def] = defs else {
            self.registers.occupied -= dying - self.registers.dirty;
            return Some(());
        };
        if def.is(OpFlags::REDEFINES) {
            dying |= self.give_up_old_contents(def);
        }
        dying -= self.registers.dirty;
        let reg = if let Want::Tied(input) = def.want {
            let reg = self.tied_register(step, &uses[usize::from(input)], def, dying)?;
            self.registers.occupied -= dying;
            reg
        } else {
            self.registers.occupied -= dying;
            self.take(def.value, self.kind(def.value).default, |_| Mask::EMPTY)?
        };
        self.written |= Mask::of(reg);
        self.set_place(step, def, Location::Reg(reg));
        self.define(def, reg, Some(after(step)));
        Some(())
    }

    /// A copy is always deleted. Its def takes the register of a source that dies, and else an edit fills another.
    pub(super) fn copy(&mut self, step: &Step) -> Option<()> {
        let ([source], [def]) = self.ops_of(step) else { unreachable!("a copy has one use and one def") };
        if def.is(OpFlags::REDEFINES) {
            let old = self.give_up_old_contents(def);
            self.registers.occupied -= old;
        }
        let reg = match self.pass_use(source) {
            Some(reg) if source.next_use == NEVER && !self.registers.dirty.has(reg) => {
                self.log_choice(def.value, reg, Mask::of(reg));
                self.registers.release(Mask::of(reg));
                reg
            }
            found => {
                let from = found.map_or_else(|| self.backing(source.value), Location::Reg);
                let reg = self.take(def.value, self.kind(def.value).default, |_| Mask::EMPTY)?;
                if found != Some(reg) {
                    self.emit(Move::new(source.value, from, Location::Reg(reg)));
                }
                reg
            }
        };
        self.records[step.inst.0 as usize].deleted = true;
        self.set_place(step, source, Location::Reg(reg));
        self.set_place(step, def, Location::Reg(reg));
        self.define(def, reg, Some(after(step)));
        Some(())
    }

    #[inline]
    pub(super) fn may_stay_in_memory(&self, op: &Op) -> bool {
        op.is(OpFlags::OR_MEMORY) && !self.info(op.value).is(ValueFlags::CONSTANT)
    }

    #[inline(never)]
    pub(super) fn read_in_memory(&mut self, step: &Step, op: &Op) {
        let slot = self.backing(op.value);
        self.set_place(step, op, slot);
    }

    #[inline(never)]
    fn reload(&mut self, op: &Op, uses: &[Op]) -> Option<Rank> {
        let reg = self.take(op.value, self.kind(op.value).default, |walk| walk.inputs(uses))?;
        let from = self.backing(op.value);
        self.emit(Move::new(op.value, from, Location::Reg(reg)));
        self.occupy(reg, op.value);
        Some(reg)
    }

    #[inline]
    fn inputs(&self, uses: &[Op]) -> Mask<W> {
        uses.iter().fold(Mask::EMPTY, |all, op| all | self.registers_of(op.value))
    }

    /// The use's own register if its value dies, and else a copy.
    #[inline(always)]
    fn tied_register(&mut self, step: &Step, input: &Op, def: &Op, dying: Mask<W>) -> Option<Rank> {
        let own = self.info(input.value).reg;
        if dying.meets(Mask::of(own)) {
            self.log_choice(def.value, own, Mask::of(own));
            return Some(own);
        }
        let others = |walk: &Self| walk.inputs(walk.ops_of(step).0) - Mask::of(own);
        let reg = self.take(def.value, self.kind(input.value).default, others)?;
        if reg != own {
            self.emit(Move::new(input.value, Location::Reg(own), Location::Reg(reg)));
            self.set_place(step, input, Location::Reg(reg));
        }
        Some(reg)
    }

    /// The register of a value that is about to be written again. It needs no writing back, and is the best hint.
    #[inline]
    pub(super) fn give_up_old_contents(&mut self, def: &Op) -> Mask<W> {
        let Some(old) = self.find(def.value) else { return Mask::EMPTY };
        self.registers.dirty -= Mask::of(old);
        let hint = &mut self.info_mut(def.value).hint;
        *hint = hint.expand().unwrap_or(old).into();
        Mask::of(old)
    }
}

#[inline]
pub fn after(step: &Step) -> ListId {
    ListId::new(Side::after(step.inst).list())
}
