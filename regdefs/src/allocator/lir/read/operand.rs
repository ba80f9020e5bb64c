//! Reads one operand: its constraint becomes a set of starts, or a place outside the allocatable registers.

use super::{PendingTie, Reader, in_range, require};
use crate::allocator::lir::{InstFlags, Instruction, Op, OpFlags, Outside, Point, ValueFlags, ValueId};
use crate::allocator::regfile::{Bound, PartQuery, SetId};
use crate::allocator::table::Position;
use crate::function::validate;
use crate::{Access, Constraint, Error, Function, Inst, Operand, Reg, RegSet, Site, Value};

const PART_RULE: &str = "a part is never in memory or tied";

#[inline]
fn flag_if(condition: bool, flag: OpFlags) -> OpFlags {
    if condition { flag } else { OpFlags::empty() }
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    /// Returns the flags that the operand gives its instruction. Needs: one that [is ordinary](validate::is_ordinary).
    #[inline(always)]
    pub(super) fn ordinary_operand(
        &mut self,
        operand: Operand,
        value: Value,
        inst: &Instruction,
        position: u16,
    ) -> Result<InstFlags, Error> {
        let (id, starts) = self.value(value, || Site::Operand(inst.client, position.into()))?;
        let mut op = Op { value: id, starts, operand: position, block: self.block, ..Op::GAP };
        let mut tied_to = None;
        let alone_in_default =
            |reg: Reg| self.file.ty(self.lir.values[id].ty).in_default.get(reg.index()).copied();
        match (operand.constraint, operand.access) {
            (Constraint::Default, Access::Use | Access::Def) if op.starts != SetId::EMPTY => {}
            (Constraint::Tied(input), Access::Def) => tied_to = Some(input),
            (Constraint::Reg(reg), Access::Use | Access::Def)
                if alone_in_default(reg).is_some_and(|set| set != SetId::EMPTY) =>
            {
                op.starts = alone_in_default(reg).unwrap_or_default();
                op.flags = OpFlags::FIXED | OpFlags::NARROW;
            }
            (constraint, access) => {
                // Made anew, so that the usual path need not keep the whole operand in memory.
                let mut operand = Operand::new(Some(value), access);
                operand.constraint = constraint;
                return self.unusual_operand(op, operand, inst.client, inst.place_of(&op));
            }
        }
        if operand.access == Access::Def {
            self.set_def_aside(op, tied_to);
        } else {
            self.add_use(op);
        }
        Ok(InstFlags::empty())
    }

    /// As [`ordinary_operand`](Self::ordinary_operand), for any other.
    #[inline(never)]
    pub(super) fn refined_operand(
        &mut self,
        operand: Operand,
        inst: Instruction,
        position: u16,
    ) -> Result<InstFlags, Error> {
        let site = Site::Operand(inst.client, position.into());
        let place = inst.first_op.plus(position.into());
        validate::operand(self.target.machine(), &operand, || site)?;
        let mut flags = InstFlags::empty();
        if let Some(other) = operand.commuting_partner() {
            let pair = [other.min(position), other.max(position)];
            require(
                *self.extras.commuting.get_or_insert(pair) == pair,
                site,
                "only one pair of operands may commute",
            )?;
            flags = InstFlags::COMMUTES;
        }
        let Some(value) = operand.value else {
            return self.bare_register(operand.constraint, operand.access, place, site).map(|()| flags);
        };
        let (id, starts) = self.value(value, || site)?;
        let op = Op { value: id, starts, operand: position, block: self.block, ..Op::GAP };
        Ok(flags | self.unusual_operand(op, operand, inst.client, place)?)
    }

    #[inline(always)]
    fn add_use(&mut self, op: Op) {
        let point = self.lir.ops.push(op);
        self.lir.chain_use(&op, point, self.gap);
        if op.is_demanding() {
            self.lir.narrow_ops.push(point);
        }
    }

    #[inline]
    fn set_def_aside(&mut self, op: Op, tied_to: Option<u16>) {
        if let Some(input) = tied_to {
            self.buffers.ties.push(PendingTie { def: self.buffers.defs.len() as u16, input });
        }
        self.buffers.defs.push(Op { flags: op.flags | OpFlags::DEF, ..op });
    }

    /// Any operand but a plain use or def in its default class, in a register of that class, or tied.
    #[inline(never)]
    fn unusual_operand(
        &mut self,
        mut op: Op,
        operand: Operand,
        inst: Inst,
        place: Point,
    ) -> Result<InstFlags, Error> {
        let site = Site::Operand(inst, op.operand.into());
        let info = &self.lir.values[op.value];
        let is_constant = info.is(ValueFlags::CONSTANT);
        let mut flags = InstFlags::empty();
        let mut tied_to = None;

        op.flags = flag_if(operand.is_throughout(), OpFlags::THROUGHOUT)
            | flag_if(operand.allows_memory(), OpFlags::OR_MEMORY)
            | flag_if(operand.is_alone(), OpFlags::ALONE)
            | flag_if(operand.allows_constant(), OpFlags::OR_CONSTANT)
            | flag_if(operand.allows_constant() && is_constant, OpFlags::IMMEDIATE);
        match (operand.constraint, operand.part_offset(), operand.successor()) {
            _ if operand.is_anywhere() => {
                op.starts = SetId::EMPTY;
                op.flags |= OpFlags::ANYWHERE | OpFlags::OR_MEMORY;
                op.flags |= flag_if(is_constant, OpFlags::OR_CONSTANT | OpFlags::IMMEDIATE);
                flags |= InstFlags::RECORDS | InstFlags::INTRICATE;
                self.lir.has_anywhere_ops = true;
            }
            (.., Some(_)) => {
                flags |= InstFlags::DEFINES_ON_EDGE | InstFlags::INTRICATE;
                let Some(own) = self.def_on_edge(op, &operand, inst, place)? else { return Ok(flags) };
                op = own;
            }
            (Constraint::Default, None, _) if op.starts != SetId::EMPTY => {}
            (Constraint::Tied(input), None, _) if operand.access == Access::Def => tied_to = Some(input),
            _ => op = self.constrain(op, &operand, inst, place)?,
        }
        if let Some((input, price)) = operand.wished_tie() {
            self.extras.wishes.push((op.operand, input, price));
            flags |= InstFlags::WISHES_TIE | InstFlags::INTRICATE;
        }
        if operand.writes() {
            let keeps_some = operand.reads() || operand.part_offset().is_some();
            require(!(is_constant && keeps_some), site, "a constant cannot be modified, or written in part")?;
            let tied_to = if operand.reads() { Some(op.operand) } else { tied_to };
            self.set_def_aside(op, tied_to);
        }
        if op.is(OpFlags::THROUGHOUT | OpFlags::IMMEDIATE | OpFlags::OUTSIDE | OpFlags::PART) {
            flags |= InstFlags::INTRICATE;
        }
        if operand.reads() {
            op.flags -= flag_if(operand.writes(), OpFlags::THROUGHOUT);
            self.lir.has_late_uses |= op.is(OpFlags::THROUGHOUT);
            self.add_use(op);
        }
        Ok(flags)
    }

    /// Completes an op whose constraint is not one of the commonest.
    #[inline(never)]
    pub(super) fn constrain(
        &mut self,
        mut op: Op,
        operand: &Operand,
        inst: Inst,
        place: Point,
    ) -> Result<Op, Error> {
        let site = Site::Operand(inst, op.operand.into());
        let ty = self.lir.values[op.value].ty;
        if let Constraint::Class(class) = operand.constraint {
            validate::class(self.target.machine(), class, site)?;
        } else if let Constraint::Reg(reg) = operand.constraint {
            in_range(site, "register", reg.index(), self.file.machine_registers())?;
        }
        // Such a use needs no register of ours, just as an immediate needs none.
        let constant_register = self
            .lir
            .is_constant(op.value)
            .then(|| {
                validate::constant_register(
                    self.target,
                    self.function,
                    self.lir.client_value(op.value),
                    operand,
                )
            })
            .flatten();
        if let Some(reg) = constant_register {
            self.lir.constant_places.push((place, reg));
            op.flags |= OpFlags::OR_CONSTANT | OpFlags::IMMEDIATE;
        }
        let bound = match operand.constraint {
            Constraint::Default => Bound::Default,
            Constraint::Class(class) => Bound::Class(class),
            Constraint::Reg(reg) => {
                // With `or_memory` it goes there, since memory is open whatever the other operands take.
                if operand.part_offset().is_none()
                    && !operand.allows_memory()
                    && let Some(outside) = self.outside_register(reg, op.value, operand.reads())
                {
                    let is_lost =
                        operand.is_throughout() && !operand.writes() && self.destroys(inst, op.value, reg);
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
            _ if operand.part_offset().is_some() => return Err(Error::Malformed { site, reason: PART_RULE }),
            Constraint::Memory => {
                return Ok(Op { starts: SetId::EMPTY, flags: op.flags | OpFlags::OR_MEMORY, ..op });
            }
            Constraint::ClientSlot(slot) => return Ok(self.outside(op, place, Outside::ClientSlot(slot))),
            Constraint::Tied(_) => return Err(Error::Malformed { site, reason: "only a def can be tied" }),
        };
        if let Some(offset) = operand.part_offset() {
            require(operand.part_span() > 0, site, "a part has at least one register")?;
            require(!operand.allows_memory(), site, PART_RULE)?;
            op.flags = (op.flags - OpFlags::OR_CONSTANT - OpFlags::IMMEDIATE) | OpFlags::PART;
            op.offset = offset;
            op.part_span = operand.part_span();
        }
        let default = self.file.ty(ty).default;
        op.starts = match (bound, operand.part_offset()) {
            (Bound::Default, None) => default,
            (Bound::Class(class), None) => self.file.ty(ty).by_class[class.index()],
            _ => self.file.part_starts(
                self.target,
                PartQuery { ty, bound, offset: op.offset, span: op.part_span.max(1) },
            ),
        };
        let may_be_immediate = op.is(OpFlags::OR_CONSTANT);
        if op.starts == SetId::EMPTY && !operand.allows_memory() && !may_be_immediate {
            let value = self.lir.client_value(op.value);
            return Err(validate::does_not_fit(
                self.target,
                site,
                value,
                operand.constraint,
                operand.part_offset().map(|offset| (offset, operand.part_span())),
            ));
        }
        if op.starts != default && op.starts != SetId::EMPTY {
            op.flags |= OpFlags::NARROW;
            self.lir.values[op.value].flags |= ValueFlags::MIXED;
            self.lir.has_mixed = true;
        }
        Ok(op)
    }

    pub(super) fn outside(&mut self, op: Op, place: Point, outside: Outside) -> Op {
        self.lir.outsides.push((place, outside));
        Op { starts: SetId::EMPTY, flags: op.flags | OpFlags::OUTSIDE, ..op }
    }

    /// The value's run from this start, if none of it is allocatable.
    fn outside_register(&mut self, reg: Reg, value: ValueId, reads: bool) -> Option<Outside> {
        let target = self.target;
        let ty = self.lir.values[value].handle;
        let reg = Reg::from_index(reg.index());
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
        let target = self.target;
        let ty = self.lir.values[value].handle;
        let clobbers = self.function.clobbers(inst);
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
        let target = self.target;
        let named = RegSet::<M>::of(&[reg]);
        let pointers = [
            target.stack_pointer(),
            target.frame_pointer(),
            target.arg_pointer(),
            target.virtual_frame_pointer(),
        ];
        let mut needs_frame = !named.is_disjoint(pointers.into_iter().flatten().collect());
        if access != Access::Def {
            self.lir.reads_bare_registers = true;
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
