//! Reads operands: turns each constraint into a [`Want`], joins ties, and watches over the client's slots.

use super::Scan;
use super::values::id_of;
use crate::allocator::fast::graph::NodeId;
use crate::allocator::fast::notes::{NEVER, Op, OpFlags, OpId, Position, StepFlags, ValueFlags, Want};
use crate::allocator::fast::{Declined, require};
use crate::allocator::moves::SlotId;
use crate::allocator::regfile::Rank;
use crate::allocator::table::{EntityRef, Position as _, Span};
use crate::function::validate;
use crate::{Access, Constraint, Function, Inst, Operand, Place, Reg, Site, Slot, Value};

/// An instruction then has fewer ops than a step can count.
const MAX_OPERANDS: usize = u16::MAX as usize / 2;

/// Two uses that may trade values, by their positions among the operands.
#[derive(Clone, Copy)]
pub struct Commuting {
    position: Position,
    operands: [u16; 2],
}

#[derive(Clone, Copy, Default)]
pub struct ClientSlotUse {
    /// As for a value.
    stamp: u32,
    id: SlotId,
    is_home: bool,
    /// How many operands name it, and the position of the latest.
    mentions: u32,
    latest: Position,
}

impl<F: Function, const M: usize> Scan<'_, F, M> {
    /// Notes an instruction's uses, and sets its defs aside. Returns the number of operands, and the first def that is
    /// plain or just tied.
    #[inline(always)]
    pub(super) fn operands(
        &mut self,
        inst: Inst,
        operands: impl Iterator<Item = Operand>,
    ) -> Result<(u16, Option<(Value, Op)>), Declined> {
        let is_short = operands.size_hint().1.is_some_and(|most| most <= MAX_OPERANDS);
        require(is_short || self.function.operands(inst).nth(MAX_OPERANDS).is_none(), Declined::TooLarge)?;
        let mut plain_def = None;
        // A fold lets a client that decodes its operands call this once for each common form, which is then compiled
        // for that form alone.
        let count = operands.fold(
            0,
            #[inline(always)]
            |position, operand| {
                if let Err(declined) = self.operand(operand, inst, position, &mut plain_def) {
                    self.declined = Some(declined);
                }
                position + 1
            },
        );
        self.declined.map_or(Ok((count, plain_def)), Err)
    }

    #[inline(always)]
    fn operand(
        &mut self,
        operand: Operand,
        inst: Inst,
        position: u16,
        plain_def: &mut Option<(Value, Op)>,
    ) -> Result<(), Declined> {
        let op = Op { operand: position, ..Op::default() };
        let (Some(value), true) = (operand.value, validate::is_ordinary(self.target.machine(), &operand))
        else {
            return self.unusual_operand(operand, inst, position);
        };
        match (operand.access, operand.constraint) {
            (Access::Use, Constraint::Default) => return self.use_of(value, op),
            (Access::Def, Constraint::Default) if plain_def.is_none() => *plain_def = Some((value, op)),
            (Access::Def, Constraint::Tied(input)) if plain_def.is_none() => {
                *plain_def = Some((value, Op { want: Want::Tied(input), ..op }));
            }
            (Access::Modify, Constraint::Default) if plain_def.is_none() => {
                *plain_def = Some((value, Op { want: Want::Tied(position), ..op }));
                return self.use_of(value, op);
            }
            (Access::Use | Access::Def, Constraint::Reg(reg)) if self.function.constant(value).is_none() => {
                let want = Want::Fixed(self.fixed(value, reg)?);
                return self.add(value, operand.access, Op { want, ..op });
            }
            _ => return self.unusual_operand(operand, inst, position),
        }
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, value: Value, access: Access, mut op: Op) -> Result<(), Declined> {
        if access == Access::Def {
            self.buffers.defs.push((value, op));
            return Ok(());
        }
        if access == Access::Modify {
            let def = Op { want: Want::Tied(op.operand), flags: op.flags & OpFlags::THROUGHOUT, ..op };
            self.buffers.defs.push((value, def));
            op.flags -= OpFlags::THROUGHOUT;
        }
        self.use_of(value, op)?;
        if let Want::Fixed(rank) = op.want {
            let info = &mut self.notes.values[id_of(value)];
            info.hint = info.hint.expand().unwrap_or(rank).into();
        }
        Ok(())
    }

    #[inline(always)]
    fn fixed(&mut self, value: Value, reg: Reg) -> Result<Rank, Declined> {
        let kind = self.usual_kind(value.ty)?;
        let kind = &self.notes.kinds[usize::from(kind)];
        let Some(rank) = self.file.rank(reg) else { return Err(Declined::Register) };
        if !kind.default.has(rank) {
            require(kind.direct.has(rank), Declined::Register)?;
            self.notes.has_strays = true;
        }
        self.flags |= StepFlags::CONSTRAINED;
        Ok(rank)
    }

    #[inline(never)]
    fn unusual_operand(&mut self, operand: Operand, inst: Inst, position: u16) -> Result<(), Declined> {
        require(validate::operand_fault(self.target.machine(), &operand).is_none(), Declined::Malformed)?;
        let is_known = operand.part_offset().is_none()
            && operand.successor().is_none()
            && operand.wished_tie().is_none();
        require(is_known, Declined::Refinement)?;
        if operand.is_anywhere() {
            require(!self.function.is_copy(inst), Declined::Refinement)?;
        }
        if let Some(partner) = operand.commuting_partner() {
            self.note_commuting(position, partner)?;
        }
        let Some(value) = operand.value else { return self.bare_register(operand, position) };

        let mut op = Op { operand: position, ..Op::default() };
        op.flags.set(OpFlags::ANYWHERE, operand.is_anywhere());
        if operand.is_throughout() {
            op.flags |= OpFlags::THROUGHOUT;
            self.flags |= StepFlags::CONSTRAINED;
        }
        let is_late = operand.is_throughout() && !operand.writes();
        let is_crowded =
            operand.is_alone() && core::mem::replace(&mut self.latest_alone, self.here) == self.here;
        if (operand.allows_memory() || operand.is_anywhere()) && operand.reads() && !is_crowded {
            op.flags |= OpFlags::OR_MEMORY;
        }
        if is_late && (op.is(OpFlags::OR_MEMORY) || operand.constraint == Constraint::Memory) {
            self.latest_late_in_memory = self.here;
        }
        if let Some(place) = self.place_of_constant(&operand, value)? {
            self.settle(position, place);
            op.flags |= OpFlags::SETTLED;
            self.flags |= StepFlags::CONSTRAINED;
            if matches!((operand.constraint, place), (Constraint::Reg(_), Place::Reg(_))) {
                // Should a def be tied to it, it is declined.
                return self.add(value, operand.access, Op { want: Want::Memory, ..op });
            }
        }
        op.want = self.want(&operand, value, inst, position)?;
        if !matches!(op.want, Want::Default | Want::Tied(_)) {
            self.flags |= StepFlags::CONSTRAINED;
        }
        self.add(value, operand.access, op)
    }

    fn want(&mut self, operand: &Operand, value: Value, inst: Inst, position: u16) -> Result<Want, Declined> {
        match operand.constraint {
            Constraint::Default => Ok(Want::Default),
            Constraint::Reg(reg) => self.fixed(value, reg).map(Want::Fixed),
            Constraint::Class(class) => {
                validate::class(self.target.machine(), class, Site::Function).or(Err(Declined::Malformed))?;
                let kind = self.plain_kind(value.ty)?;
                let allowed = self.file.near_set(self.file.ty(kind.id).by_class[class.index()]) & kind.direct;
                require(!allowed.is_empty(), Declined::Register)?;
                self.notes.has_strays |= !allowed.meets(kind.default);
                Ok(if allowed == kind.default { Want::Default } else { Want::Class(class.index() as u16) })
            }
            Constraint::Tied(input) => {
                require(operand.access == Access::Def, Declined::Malformed)?;
                Ok(Want::Tied(input))
            }
            Constraint::Memory => {
                let is_constant =
                    self.function.constant(value).is_some() || self.function.address(value).is_some();
                let is_early = operand.is_throughout() && operand.writes();
                require(!is_early && !is_constant, Declined::Instruction)?;
                Ok(Want::Memory)
            }
            Constraint::ClientSlot(slot) => {
                let is_terminator = self.function.is_terminator(inst);
                require(!(is_terminator && operand.writes()), Declined::Instruction)?;
                self.has_tail_call |= is_terminator;
                if operand.writes() {
                    self.flags |= StepFlags::DEFINES_IN_CLIENT_SLOT;
                }
                if operand.writes() && self.block == NodeId::ENTRY && self.function.is_entry(inst) {
                    require((value.index as usize) < self.value_count, Declined::Malformed)?;
                    self.buffers.stack_arguments.push((id_of(value), slot));
                }
                self.settle(position, Place::Slot(Slot::Client(slot)));
                Ok(Want::ClientSlot(self.named_slot(slot, value)?.index() as u16))
            }
        }
    }

    /// The immediate or the constant register that serves a use, if any does.
    fn place_of_constant(&mut self, operand: &Operand, value: Value) -> Result<Option<Place>, Declined> {
        if operand.writes() {
            return Ok(None);
        }
        self.meet(value)?;
        let id = id_of(value);
        if !self.notes.values[id].is(ValueFlags::CONSTANT) {
            return Ok(None);
        }
        if let Constraint::Class(class) = operand.constraint {
            validate::class(self.target.machine(), class, Site::Function).or(Err(Declined::Malformed))?;
        }
        let own = Value::new(value.index, self.kind(id).ty);
        let register = validate::constant_register(self.target, self.function, own, operand).map(Place::Reg);
        let is_immediate = (operand.allows_constant() || operand.is_anywhere())
            && !matches!(operand.constraint, Constraint::ClientSlot(_));
        Ok(register.or(is_immediate.then_some(Place::Constant(value.index))))
    }

    fn bare_register(&mut self, operand: Operand, position: u16) -> Result<(), Declined> {
        let Constraint::Reg(reg) = operand.constraint else { return Err(Declined::Malformed) };
        require(
            reg.index() < self.file.machine_registers() && self.file.rank(reg).is_none(),
            Declined::Malformed,
        )?;
        if operand.reads() && self.file.has_destroying_edits() {
            require(
                operand.named_registers(self.target).is_disjoint(self.target.destroyed_by_edits()),
                Declined::Flags,
            )?;
        }
        if operand.writes() {
            self.notes.destroyed[reg.index() / 64] |= 1 << (reg.index() % 64);
        }
        self.settle(position, Place::Reg(reg));
        Ok(())
    }

    fn settle(&mut self, position: u16, place: Place) {
        self.buffers.settled.push((self.next_place as u32 + u32::from(position), place));
    }

    /// Notes the defs that were set aside. Returns how many the instruction has in all.
    #[inline(never)]
    pub(super) fn other_defs(&mut self, uses: Span<OpId>, inst: Inst) -> Result<u16, Declined> {
        for index in 0..self.buffers.defs.len() {
            let (value, op) = self.buffers.defs[index];
            require(op.want != Want::Memory || self.may_write_a_slot(), Declined::Instruction)?;
            self.def_after(uses, value, op)?;
        }
        self.buffers.defs.clear();
        let count = self.notes.ops.len() - uses.end.index();
        if count > 1 {
            self.flags |= StepFlags::CONSTRAINED;
        }
        if self.block == NodeId::ENTRY && self.function.is_entry(inst) {
            self.flags |= StepFlags::ENTRY;
        }
        Ok(count as u16)
    }

    /// Notes a def of the instruction in hand, whose uses these are.
    #[inline(always)]
    pub(super) fn def_after(&mut self, uses: Span<OpId>, value: Value, op: Op) -> Result<(), Declined> {
        let Want::Tied(position) = op.want else { return self.def(value, op) };
        let offset = self.use_at(uses, position)?;
        let mut flags = op.flags;
        flags.set(OpFlags::MODIFIES, position == op.operand);
        self.def(value, Op { want: Want::Tied(offset as u16), flags, ..op })?;
        let input = &mut self.notes.ops[uses.start.plus(offset)];
        let is_usual = input.flags.is_empty() && input.want == Want::Default && !op.is(OpFlags::THROUGHOUT);
        if is_usual && self.notes.values[input.value].ty == value.ty {
            input.flags = OpFlags::TIED;
            return Ok(());
        }
        self.unusual_tie(uses.start.plus(offset), Op { value: id_of(value), ..op })
    }

    #[inline(never)]
    fn unusual_tie(&mut self, input_id: OpId, def: Op) -> Result<(), Declined> {
        let mut input = self.notes.ops[input_id];
        require(!input.is(OpFlags::TIED | OpFlags::THROUGHOUT), Declined::Malformed)?;
        require(!input.is(OpFlags::ANYWHERE), Declined::Malformed)?;
        let is_early = def.is(OpFlags::THROUGHOUT);
        // In memory, the use and the def must have one slot.
        let may_be_in_memory = input.value == def.value
            && !is_early
            && self.may_write_a_slot()
            && !self.notes.values[def.value].is(ValueFlags::CONSTANT)
            && (self.latest_alone != self.here || input.operand == def.operand);
        match input.want {
            Want::Memory => require(may_be_in_memory, Declined::Instruction)?,
            Want::ClientSlot(_) => return Err(Declined::Instruction),
            _ if !may_be_in_memory => input.flags -= OpFlags::OR_MEMORY,
            _ => {}
        }
        input.flags = (input.flags - OpFlags::SETTLED) | OpFlags::TIED;
        input.flags.set(OpFlags::EXCLUSIVE, is_early);
        self.notes.ops[input_id] = input;
        if input.is(OpFlags::OR_MEMORY) {
            self.flags |= StepFlags::CONSTRAINED;
        }
        self.notes.has_strays |= !(self.kind(input.value).default - self.kind(def.value).default).is_empty();
        Ok(())
    }

    fn may_write_a_slot(&self) -> bool {
        !self.flags.contains(StepFlags::WRITES_HOMES) && self.latest_late_in_memory != self.here
    }

    /// The offset among `uses` of the operand at this position.
    #[inline]
    fn use_at(&self, uses: Span<OpId>, position: u16) -> Result<usize, Declined> {
        match self.notes.ops[uses] {
            [first, ..] if first.operand == position => Ok(0),
            ref all => all.binary_search_by_key(&position, |op| op.operand).or(Err(Declined::Malformed)),
        }
    }

    fn note_commuting(&mut self, own: u16, partner: u16) -> Result<(), Declined> {
        let operands = [own.min(partner), own.max(partner)];
        match self.buffers.commuting.last().filter(|latest| latest.position == self.here) {
            Some(latest) => require(latest.operands == operands, Declined::Malformed)?,
            None => self.buffers.commuting.push(Commuting { position: self.here, operands }),
        }
        require(own != partner, Declined::Malformed)
    }

    /// Trades two commuting uses if that gives a tie the value that dies, which saves a move. Needs: the scan is done.
    pub(super) fn commute(&mut self) -> Result<(), Declined> {
        let mut steps = self.notes.steps.iter();
        for commuting in &self.buffers.commuting {
            let step = steps.find(|step| step.position == commuting.position).ok_or(Declined::Malformed)?;
            let uses = Span::new(step.first_op, step.first_op.plus(step.use_count.into()));
            let defs = &self.notes.ops[Span::new(uses.end, uses.end.plus(step.def_count.into()))];
            require(defs.iter().all(|def| !commuting.operands.contains(&def.operand)), Declined::Malformed)?;
            let [first, second] = commuting.operands.map(|position| self.use_at(uses, position));
            let mut ids = [uses.start.plus(first?), uses.start.plus(second?)];
            if self.notes.ops[ids[1]].is(OpFlags::TIED) {
                ids.reverse();
            }
            let [tied, other] = ids.map(|id| self.notes.ops[id]);
            require(!(tied.flags | other.flags).contains(OpFlags::ANYWHERE), Declined::Malformed)?;
            require(
                self.notes.values[tied.value].ty == self.notes.values[other.value].ty,
                Declined::Malformed,
            )?;
            // Other flags and wants were chosen for the value that the operand has now.
            let is_free = tied.flags == OpFlags::TIED
                && (other.flags - OpFlags::OR_MEMORY).is_empty()
                && [tied, other].iter().all(|op| matches!(op.want, Want::Default | Want::Class(_)));
            if is_free && tied.value != other.value && tied.next_use != NEVER && other.next_use == NEVER {
                self.notes.ops[ids[0]] = Op { value: other.value, next_use: other.next_use, ..tied };
                self.notes.ops[ids[1]] = Op { value: tied.value, next_use: tied.next_use, ..other };
                self.records[step.inst.0 as usize].swapped = true;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn home(&mut self, number: u32, kind: u8) -> Result<SlotId, Declined> {
        self.has_homes = true;
        let slot = self.client_slot(number, kind)?;
        require(!slot.is_home && slot.mentions == 0, Declined::Home)?;
        slot.is_home = true;
        Ok(slot.id)
    }

    fn named_slot(&mut self, number: u32, value: Value) -> Result<SlotId, Declined> {
        let here = self.here;
        let kind = self.usual_kind(value.ty)?;
        let slot = self.client_slot(number, kind)?;
        require(!slot.is_home, Declined::Home)?;
        require(core::mem::replace(&mut slot.latest, here) != here, Declined::Instruction)?;
        slot.mentions += 1;
        Ok(slot.id)
    }

    #[inline(always)]
    fn client_slot(&mut self, number: u32, kind: u8) -> Result<&mut ClientSlotUse, Declined> {
        require(number <= u16::MAX.into(), Declined::TooLarge)?;
        let stamp = self.buffers.stamp;
        let all = &mut self.buffers.client_slots;
        if all.len() <= number as usize {
            all.resize(number as usize + 1, ClientSlotUse::default());
        }
        let slot = &mut all[number as usize];
        if slot.stamp != stamp {
            let id = self.slots.add_client_slot(self.notes.kinds[usize::from(kind)].id, number);
            *slot = ClientSlotUse { stamp, id, ..ClientSlotUse::default() };
        }
        Ok(slot)
    }

    /// An argument needs no slot of ours if nothing can change either it or the one that it came in.
    pub(super) fn leave_arguments_on_the_stack(&mut self) {
        if self.has_tail_call || self.graph.nodes[NodeId::ENTRY].ways_in > 1 {
            return;
        }
        for &(value, number) in &self.buffers.stack_arguments {
            let slot = self.buffers.client_slots[number as usize];
            let info = &mut self.notes.values[value];
            if slot.mentions == 1 && !info.is(ValueFlags::VARIABLE | ValueFlags::HOMED | ValueFlags::CONSTANT)
            {
                info.slot = slot.id.into();
            }
        }
    }
}
