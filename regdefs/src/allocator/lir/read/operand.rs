//! Reads one operand: its constraint becomes a set of starts, or a place outside the allocatable registers.

use super::{PendingDef, Reader, in_range, require};
use crate::allocator::lir::{InstFlags, Op, OpFlags, Outside, Point, ValueFlags, ValueId};
use crate::allocator::regfile::{Bound, PartQuery, SetId};
use crate::function::validate;
use crate::{Access, Constraint, Error, Function, Inst, Operand, Reg, RegSet, Site, Value};

const PART_RULE: &str = "a part is never in memory or tied";

#[inline(always)]
fn flag_if(condition: bool, flag: OpFlags) -> OpFlags {
    if condition { flag } else { OpFlags::empty() }
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    /// Returns the flags that the operand gives its instruction.
    #[inline(always)]
    pub(super) fn operand(
        &mut self,
        operand: Operand,
        value: Value,
        inst: Inst,
        position: u16,
        place: Point,
    ) -> Result<InstFlags, Error> {
        let site = || Site::Operand(inst, position.into());
        let id = self.value(value, site)?;
        let info = &mut self.lir.values[id];
        if operand.reads() && !info.is(ValueFlags::DEFINED) {
            info.flags |= ValueFlags::GLOBAL;
        }
        let flags = flag_if(operand.throughout, OpFlags::THROUGHOUT)
            | flag_if(operand.or_memory, OpFlags::OR_MEMORY)
            | flag_if(operand.or_constant, OpFlags::OR_CONSTANT)
            | flag_if(operand.or_constant && info.is(ValueFlags::CONSTANT), OpFlags::IMMEDIATE);
        let starts = self.buffers.seen[id].default;
        let mut op = Op { value: id, starts, operand: position, flags, ..Op::GAP };
        let mut tied_to = None;
        let alone_in_default = |reg: Reg| self.file.ty(info.ty).in_default.get(reg.index()).copied();
        match (operand.constraint, operand.part) {
            (Constraint::Default, None) if starts != SetId::EMPTY => {}
            (Constraint::Tied(input), None) if operand.access == Access::Def => tied_to = Some(input),
            (Constraint::Reg(reg), None) if alone_in_default(reg).is_some_and(|set| set != SetId::EMPTY) => {
                op.starts = alone_in_default(reg).unwrap_or_default();
                op.flags |= OpFlags::FIXED | OpFlags::NARROW;
            }
            _ => op = self.constrain(op, &operand, inst, place)?,
        }
        if operand.writes() && (operand.reads() || operand.part.is_some()) {
            require(!self.lir.is_constant(id), site(), "a constant cannot be modified, or written in part")?;
        }
        if operand.writes() {
            let tied_to = if operand.reads() { Some(position) } else { tied_to };
            self.buffers.defs.push(PendingDef { op: Op { flags: op.flags | OpFlags::DEF, ..op }, tied_to });
        }
        let is_intricate = op.is(OpFlags::THROUGHOUT | OpFlags::IMMEDIATE | OpFlags::OUTSIDE | OpFlags::PART);
        if operand.reads() {
            op.flags -= flag_if(operand.writes(), OpFlags::THROUGHOUT);
            self.lir.ops.push(op);
        }
        Ok(if is_intricate { InstFlags::INTRICATE } else { InstFlags::empty() })
    }

    /// Completes an op whose constraint is not one of the commonest.
    #[inline(never)]
    fn constrain(&mut self, mut op: Op, operand: &Operand, inst: Inst, place: Point) -> Result<Op, Error> {
        let (site, ty) = (Site::Operand(inst, op.operand.into()), self.lir.values[op.value].ty);
        let bound = match operand.constraint {
            Constraint::Default => Bound::Default,
            Constraint::Class(class) => Bound::Class(validate::class(self.target.machine(), class, site)?),
            Constraint::Reg(reg) => {
                in_range(site, "register", reg.index(), self.file.machine_registers())?;
                // With `or_memory` it goes there, since memory is open whatever the other operands take.
                if operand.part.is_none()
                    && !operand.or_memory
                    && let Some(outside) = self.outside_register(reg, op.value, operand.reads())
                {
                    let is_lost =
                        operand.throughout && !operand.writes() && self.destroys(inst, op.value, reg);
                    op.flags |= flag_if(!is_lost, OpFlags::FIXED);
                    return Ok(if is_lost {
                        Op { starts: SetId::EMPTY, ..op }
                    } else {
                        self.outside(op, place, outside)
                    });
                }
                op.flags |= OpFlags::FIXED;
                Bound::Reg(reg)
            }
            _ if operand.part.is_some() => return Err(Error::Malformed { site, reason: PART_RULE }),
            Constraint::Memory => {
                return Ok(Op { starts: SetId::EMPTY, flags: op.flags | OpFlags::OR_MEMORY, ..op });
            }
            Constraint::ClientSlot(slot) => return Ok(self.outside(op, place, Outside::ClientSlot(slot))),
            Constraint::Tied(_) => return Err(Error::Malformed { site, reason: "only a def can be tied" }),
        };
        if let Some(offset) = operand.part {
            require(operand.part_span > 0, site, "a part has at least one register")?;
            require(!operand.or_memory, site, PART_RULE)?;
            (op.flags, op.offset) =
                ((op.flags - OpFlags::OR_CONSTANT - OpFlags::IMMEDIATE) | OpFlags::PART, offset);
            op.part_span = operand.part_span;
        }
        let default = self.file.ty(ty).default;
        op.starts = match (bound, operand.part) {
            (Bound::Default, None) => default,
            (Bound::Class(class), None) => self.file.ty(ty).by_class[class.index()],
            _ => self.file.part_starts(
                self.target,
                PartQuery { ty, bound, offset: op.offset, span: op.part_span.max(1) },
            ),
        };
        let may_be_immediate = operand.or_constant && operand.part.is_none();
        if op.starts == SetId::EMPTY && !operand.or_memory && !may_be_immediate {
            let value = self.lir.client_value(self.file, op.value);
            return Err(validate::does_not_fit(
                self.target,
                site,
                value,
                operand.constraint,
                operand.part.map(|offset| (offset, operand.part_span)),
            ));
        }
        if op.starts != default && op.starts != SetId::EMPTY {
            op.flags |= OpFlags::NARROW;
            self.lir.values[op.value].flags |= ValueFlags::MIXED;
            self.lir.has_mixed = true;
        }
        Ok(op)
    }

    fn outside(&mut self, op: Op, place: Point, outside: Outside) -> Op {
        self.lir.outsides.push((place, outside));
        Op { starts: SetId::EMPTY, flags: op.flags | OpFlags::OUTSIDE, ..op }
    }

    /// The value's run from this start, if none of it is allocatable.
    fn outside_register(&mut self, reg: Reg, value: ValueId, reads: bool) -> Option<Outside> {
        let (target, ty, reg) = (self.target, self.buffers.seen[value].ty, Reg::from_index(reg.index()));
        if self.file.rank(reg).is_some() || !target.fits(ty).contains(reg) {
            return None;
        }
        let run = target.run(ty, reg);
        // No edit may fill a constant register, but an instruction may leave part of its result in one.
        let constants = run.iter().filter(|&reg| target.constant(reg).is_some()).count();
        if !run.is_subset(target.fixed()) || constants == run.len() || (reads && constants > 0) {
            return None;
        }
        self.lir.blocks[self.block].needs_frame = true;
        Some(Outside::Reg(self.file.fixed_run(target, self.lir.values[value].ty, reg)))
    }

    /// Whether the instruction destroys a value that starts at a register which is not allocatable. The walk
    /// knows only the allocatable registers among the clobbers.
    fn destroys(&self, inst: Inst, value: ValueId, start: Reg) -> bool {
        let (target, ty, clobbers) = (self.target, self.buffers.seen[value].ty, self.function.clobbers(inst));
        let call = self.function.call(inst).filter(|&call| target.supports(call));
        call.is_some_and(|call| target.under(call).clobbered(ty).contains(start))
            || clobbers.as_ref().iter().zip(target.run(ty, start).words()).any(|(a, b)| a & b != 0)
    }

    /// Reads an operand that has no value.
    #[inline(never)]
    pub(super) fn bare_register(
        &mut self,
        constraint: Constraint,
        access: Access,
        place: Point,
        site: Site,
    ) -> Result<(), Error> {
        let Constraint::Reg(reg) = constraint else {
            return require(false, site, "an operand with no value must name a register");
        };
        in_range(site, "register", reg.index(), self.file.machine_registers())?;
        let reason = "the register is allocatable, so it needs a value; reserve it, or list it as a clobber";
        require(self.file.rank(reg).is_none(), site, reason)?;
        let (target, named) = (self.target, RegSet::<M>::of(&[reg]));
        let pointers = [
            target.stack_pointer(),
            target.frame_pointer(),
            target.arg_pointer(),
            target.virtual_frame_pointer(),
        ];
        let mut needs_frame = !named.is_disjoint(pointers.into_iter().flatten().collect());
        if access != Access::Def {
            self.bare.live_in |= named - self.bare.written_in_block;
        }
        if access != Access::Use {
            self.bare.written |= named;
            self.bare.written_in_block |= named;
            self.lir.destroyed[reg.index() / 64] |= 1 << (reg.index() % 64);
            needs_frame |= self.file.is_any_saved(named.as_words());
        }
        self.lir.blocks[self.block].needs_frame |= needs_frame;
        self.buffers.bare_places.push((place, reg));
        Ok(())
    }
}
