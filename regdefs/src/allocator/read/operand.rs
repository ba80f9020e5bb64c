//! Validates one instruction's operands and flattens each to an [`Op`] with a set of starts.

use super::{Reader, fail, in_range, require, within};
use crate::allocator::file::{Bound, EMPTY_SET, SetId};
use crate::allocator::mask::NO_RANK;
use crate::allocator::program::{NONE, Op, Outside, Step, ValueData};
use crate::function::validate;
use crate::{Access, Class, Constraint, Error, Function, Inst, Operand, Reg, Site, Value};

const MAX_OPERANDS: usize = u16::MAX as usize;

/// The fields of an [`Op`] that its constraint decides.
struct Rule {
    set: SetId,
    part: u8,
    flags: u8,
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    /// Adds the uses to the program and sets the defs aside. Returns the number of operands.
    #[inline(always)]
    pub fn operands(&mut self, step: &mut Step) -> Result<u16, Error> {
        let (mut count, mut commuting) = (0_u16, None);
        for operand in self.function.operands(Inst(step.inst)) {
            let site = || Site::Operand(Inst(step.inst), count.into());
            within(Site::Inst(Inst(step.inst)), "operands", usize::from(count) + 1, MAX_OPERANDS)?;
            validate::operand(self.target.machine(), &operand, site)?;
            if let Some(other) = operand.commutes_with {
                let pair = [other.min(count), other.max(count)];
                require(
                    *commuting.get_or_insert(pair) == pair,
                    site(),
                    "only one pair of operands may commute",
                )?;
            }
            match operand.value {
                Some(value) => step.flags |= self.operand(operand, value, Inst(step.inst), count)?,
                None => {
                    self.bare(operand.constraint, operand.writes(), step.first_op + u32::from(count), site())?
                }
            }
            count += 1;
        }
        step.uses = (self.program.ops.len() as u32 - step.first_op) as u16;
        if let Some(pair) = commuting {
            *step = self.commute(*step, pair)?;
        }
        Ok(count)
    }

    /// Returns the flags that the operand gives its step.
    #[inline(always)]
    fn operand(&mut self, operand: Operand, value: Value, inst: Inst, position: u16) -> Result<u8, Error> {
        let site = || Site::Operand(inst, position.into());
        let number = self.number(value, site)?;
        let data = &mut self.program.values[number as usize];
        if operand.reads() && !data.is(ValueData::DEFINED) {
            data.flags |= ValueData::GLOBAL;
        }
        let flag = |is: bool, flag: u8| if is { flag } else { 0 };
        let flags = Op::DEAD
            | flag(operand.throughout, Op::THROUGHOUT)
            | flag(operand.or_memory, Op::OR_MEMORY)
            | flag(operand.or_constant, Op::OR_CONSTANT);
        let mut rule = Rule { set: data.preferred, part: 0, flags };
        let mut is_intricate = operand.throughout || operand.or_constant;
        let in_default = |reg: Reg| self.file.types[value.ty.index()].in_default.get(reg.index()).copied();
        let in_class = |class: Class| self.file.types[value.ty.index()].by_class.get(class.index()).copied();
        let is_usual = operand.constraint == Constraint::Default
            && operand.part.is_none()
            && !data.is(ValueData::NO_DEFAULT);
        match (operand.constraint, operand.part) {
            _ if is_usual => {}
            (Constraint::Tied(input), None) if operand.access == Access::Def => {
                (rule.set, rule.flags) = (input.into(), flags | Op::TIED);
            }
            (Constraint::Reg(reg), None) if in_default(reg).is_some_and(|set| set != EMPTY_SET) => {
                (rule.set, rule.flags) = (in_default(reg).unwrap_or(EMPTY_SET), flags | Op::FIXED);
            }
            (Constraint::Class(class), None) if in_class(class).is_some_and(|set| set != EMPTY_SET) => {
                rule.set = in_class(class).unwrap_or(EMPTY_SET);
                if rule.set != data.preferred || data.is(ValueData::NO_DEFAULT) {
                    (data.flags, self.program.has_mixed) = (data.flags | ValueData::MIXED, true);
                }
            }
            (constraint, part) => {
                let registers = part.map(|offset| (offset, operand.part_span));
                rule = self.constrain(flags, constraint, registers, operand.reads(), number, site())?;
                is_intricate |= rule.flags & Op::OUTSIDE != 0 || part.is_some();
                if rule.flags & Op::OUTSIDE != 0
                    && operand.throughout
                    && !operand.writes()
                    && self.destroys_outside(value, inst)
                {
                    rule = Rule { set: EMPTY_SET, part: 0, flags };
                }
            }
        }
        let mut op = Op {
            value: number,
            next: NONE,
            set: rule.set,
            operand: position,
            part: rule.part,
            flags: rule.flags,
        };
        if operand.writes() && (operand.reads() || operand.part.is_some()) {
            let is_constant = self.program.values[number as usize].is(ValueData::CONSTANT);
            require(!is_constant, site(), "a constant cannot be modified, or written in part")?;
        }
        if !operand.reads() {
            self.buffers.defs.push(op);
            return Ok(flag(is_intricate, Step::INTRICATE));
        }
        if operand.writes() {
            self.buffers.defs.push(Op { set: position.into(), flags: op.flags | Op::TIED, ..op });
            op.flags &= !Op::THROUGHOUT;
        }
        self.program.ops.push(op);
        Ok(flag(is_intricate, Step::INTRICATE))
    }

    #[cold]
    #[inline(never)]
    fn constrain(
        &mut self,
        mut flags: u8,
        constraint: Constraint,
        part: Option<(u8, u8)>,
        reads: bool,
        number: u32,
        site: Site,
    ) -> Result<Rule, Error> {
        let value = self.program.values[number as usize].client();
        let bound = match constraint {
            Constraint::Default => Bound::Default,
            Constraint::Class(class) => Bound::Class(validate::class(self.target.machine(), class, site)?),
            Constraint::Reg(reg) => {
                in_range(site, "register", reg.index(), self.file.ranks.len())?;
                flags |= Op::FIXED;
                // Memory is always open, whatever the other operands take.
                if part.is_none()
                    && flags & Op::OR_MEMORY == 0
                    && let Some(outside) = self.outside_register(reg, value, reads)
                {
                    return Ok(self.outside(flags, outside));
                }
                Bound::Reg(reg)
            }
            _ if part.is_some() => return Err(Error::Malformed { site, reason: PART_RULE }),
            Constraint::Memory => return Ok(Rule { set: EMPTY_SET, part: 0, flags: flags | Op::OR_MEMORY }),
            Constraint::ClientSlot(slot) => return Ok(self.outside(flags, Outside::Slot(slot))),
            Constraint::Tied(_) => return Err(Error::Malformed { site, reason: "only a def can be tied" }),
        };
        if let Some((_, span)) = part {
            require(span > 0, site, "a part has at least one register")?;
            require(flags & Op::OR_MEMORY == 0, site, PART_RULE)?;
            flags &= !Op::OR_CONSTANT;
        }
        let file = &mut *self.file;
        let default = file.types[value.ty.index()].default;
        let set = match (bound, part) {
            (Bound::Default, None) => default,
            (Bound::Class(class), None) => file.types[value.ty.index()].by_class[class.index()],
            _ => file.part_starts(self.target, value.ty, bound, part.unwrap_or((0, 1))),
        };
        if set == EMPTY_SET && flags & (Op::OR_MEMORY | Op::OR_CONSTANT) == 0 {
            return Err(validate::does_not_fit(self.target, site, value, constraint, part));
        }
        if set != default {
            self.program.values[number as usize].flags |= ValueData::MIXED;
            self.program.has_mixed = true;
        }
        Ok(Rule { set, part: part.map_or(0, |(offset, _)| offset.saturating_add(1)), flags })
    }

    fn outside(&mut self, flags: u8, outside: Outside) -> Rule {
        self.program.outsides.push(outside);
        Rule { set: self.program.outsides.len() as SetId - 1, part: 0, flags: flags | Op::OUTSIDE }
    }

    /// The value's run from this start, if none of it is allocatable.
    fn outside_register(&mut self, reg: Reg, value: Value, reads: bool) -> Option<Outside> {
        let (target, ty, reg) = (self.target, value.ty, Reg::from_index(reg.index()));
        if self.file.ranks[reg.index()] != NO_RANK || !target.fits(ty).contains(reg) {
            return None;
        }
        let run = target.run(ty, reg);
        // No edit may fill a constant register, but an instruction may leave part of its result in one.
        let constants = run.iter().filter(|&reg| target.constant(reg).is_some()).count();
        if !run.is_subset(target.fixed()) || constants == run.len() || (reads && constants > 0) {
            return None;
        }
        Some(Outside::Reg(self.file.fixed_run(target, ty, reg)))
    }

    /// Whether the latest outside place is lost. The walk knows only the allocatable registers among the clobbers.
    #[cold]
    fn destroys_outside(&self, value: Value, inst: Inst) -> bool {
        let Some(&Outside::Reg(run)) = self.program.outsides.last() else { return false };
        let (target, clobbers) = (self.target, self.function.clobbers(inst));
        let call = self.function.call(inst).filter(|&call| target.supports(call));
        call.is_some_and(|call| target.under(call).clobbered(value.ty).contains(run.start))
            || clobbers.as_ref().iter().zip(target.run(value.ty, run.start).words()).any(|(a, b)| a & b != 0)
    }

    #[cold]
    #[inline(never)]
    fn bare(&mut self, constraint: Constraint, writes: bool, place: u32, site: Site) -> Result<(), Error> {
        let Constraint::Reg(reg) = constraint else {
            return require(false, site, "an operand with no value must name a register");
        };
        in_range(site, "register", reg.index(), self.file.ranks.len())?;
        let reason = "the register is allocatable, so it needs a value; reserve it, or list it as a clobber";
        require(self.file.ranks[reg.index()] == NO_RANK, site, reason)?;
        if writes {
            self.program.destroyed[reg.index() / 64] |= 1 << (reg.index() % 64);
        }
        self.buffers.bare_places.push((place, reg));
        Ok(())
    }

    /// The offset in its step of the use at this position among the operands.
    #[inline(always)]
    fn use_offset(&self, step: &Step, position: u16) -> Option<usize> {
        self.program.ops[step.use_ops()].binary_search_by_key(&position, |op| op.operand).ok()
    }

    fn commute(&self, step: Step, pair: [u16; 2]) -> Result<Step, Error> {
        let plain_use = |position| {
            let offset = self.use_offset(&step, position)?;
            let op = &self.program.ops[step.first_op as usize + offset];
            let is_plain = op.part == 0 && self.buffers.defs.iter().all(|def| def.operand != position);
            is_plain.then(|| (offset, self.program.values[op.value as usize].ty))
        };
        match pair.map(plain_use) {
            [Some((a, first)), Some((b, second))] if a != b && first == second => {
                // Commuting is a choice, so the allocator may pass it up.
                Ok(Step { commuting: u8::try_from(b).map_or([0; 2], |b| [a as u8, b]), ..step })
            }
            _ => Err(Error::Malformed {
                site: Site::Operand(Inst(step.inst), pair[0].into()),
                reason: "only two whole uses of one type commute",
            }),
        }
    }

    #[inline(always)]
    pub fn add_defs(&mut self, step: &mut Step) -> Result<(), Error> {
        step.defs = self.buffers.defs.len() as u16;
        if step.defs > 1 {
            step.flags |= Step::INTRICATE;
        }
        for index in 0..self.buffers.defs.len() {
            let mut op = self.buffers.defs[index];
            let only_modifies = op.is(Op::TIED) && op.set == op.operand.into() && op.part == 0;
            if op.is(Op::TIED) {
                op.set = self.tie(step, op)?;
            }
            let data = &mut self.program.values[op.value as usize];
            if only_modifies {
                data.flags |= ValueData::REDEFINED
            } else {
                data.define()
            }
            self.program.ops.push(Op { flags: op.flags | Op::DEF, ..op });
        }
        self.buffers.defs.clear();
        Ok(())
    }

    /// The offset of the use to which a def is tied.
    #[inline(always)]
    fn tie(&mut self, step: &mut Step, def: Op) -> Result<u32, Error> {
        let site = Site::Operand(Inst(step.inst), def.operand.into());
        let Some(offset) = self.use_offset(step, def.set as u16) else {
            return fail(Error::Malformed { site, reason: TIE_RULE });
        };
        let input = &mut self.program.ops[step.first_op as usize + offset];
        require(!input.is(Op::TIED | Op::THROUGHOUT) && input.part == def.part, site, TIE_RULE)?;
        input.flags = input.flags & !Op::OR_CONSTANT | Op::TIED;
        if self.program.values[input.value as usize].ty != self.program.values[def.value as usize].ty {
            let reason = "a def that is tied to a register that is not allocatable has the type of its use";
            require(!(input.is(Op::OUTSIDE) && input.is(Op::FIXED)), site, reason)?;
            step.flags |= Step::INTRICATE;
        }
        self.program.ties.push([step.first_op + offset as u32, self.program.ops.len() as u32]);
        Ok(offset as u32)
    }

    /// A plain copy becomes a tie that may lie anywhere, so the walk moves the value only if it must.
    pub fn copy(&mut self, step: &mut Step, operand_count: u16) -> Result<(), Error> {
        let inst = Inst(step.inst);
        let mut operands = self.function.operands(inst);
        let pair = [operands.next(), operands.next()];
        let has = |access| pair.iter().flatten().any(|operand| operand.access == access);
        let is_alone = !step.is(Step::TERMINATOR | Step::CLOBBERS)
            && self.function.clobbers(inst).as_ref().iter().all(|&word| word == 0);
        let reason = "a copy has one use and one def, and neither destroys registers nor ends its block";
        require(
            operand_count == 2 && has(Access::Use) && has(Access::Def) && is_alone,
            Site::Inst(inst),
            reason,
        )?;
        let [input, output] = &mut self.program.ops[step.first_op as usize..] else { return Ok(()) };
        if input.part != 0 || output.part != 0 {
            return Ok(());
        }
        self.program.ties.extend((!output.is(Op::TIED)).then_some([step.first_op, step.first_op + 1]));
        let is_free = pair
            .iter()
            .flatten()
            .all(|operand| operand.constraint == Constraint::Default && !operand.throughout);
        let ty = self.program.values[input.value as usize].ty;
        if is_free && ty == self.program.values[output.value as usize].ty {
            (input.set, input.flags) =
                (self.file.types[ty.index()].unasked, Op::DEAD | Op::TIED | Op::OR_MEMORY);
            (output.set, output.flags) = (0, Op::DEAD | Op::TIED | Op::DEF);
            step.flags = Step::TIED_COPY;
            self.program.has_copies = true;
        } else {
            let types = [ty, self.program.values[output.value as usize].ty];
            let lie_alike =
                types[0] == types[1] || types.iter().all(|ty| self.file.types[ty.index()].is_packed);
            step.flags |= Step::INTRICATE | if lie_alike { Step::COPY } else { 0 };
        }
        Ok(())
    }
}

const PART_RULE: &str = "a part is never in memory or tied";
const TIE_RULE: &str = "a def can only be tied to a whole, early use that nothing else is tied to";
