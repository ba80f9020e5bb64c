//! Reads one instruction: its operands, clobbers, ties and whether it is a copy.

use super::{MAX_ITEMS, PendingTie, Reader, define, fail, in_range, require, within};
use crate::allocation::InstRecord;
use crate::allocator::lir::{
    BlockId, Clobber, Effects, InstFlags, Instruction, Lir, Op, OpFlags, Point, ValueFlags,
};
use crate::allocator::regfile::TypeInfo;
use crate::allocator::table::{EntityRef, Position};
use crate::function::validate;
use crate::{Access, Constraint, Convention, Error, Function, Inst, Site};

const MAX_OPERANDS: usize = u16::MAX as usize;
const TIE_RULE: &str = "a def can only be tied to a whole, early use that nothing else is tied to";

impl<F: Function, const M: usize> Reader<'_, F, M> {
    #[inline(always)]
    pub(super) fn instruction(&mut self, client: Inst, is_terminator: bool) -> Result<(), Error> {
        let first_op = self.lir.ops.next_key();
        let site = Site::Inst(client);
        within(site, "operands", first_op.index(), MAX_ITEMS)?;
        require(self.records[client.0 as usize].first_place == 0, site, "the instruction is listed twice")?;
        let flags = if is_terminator { InstFlags::TERMINATOR } else { InstFlags::empty() };
        let mut inst = Instruction { client, first_op, use_count: 0, def_count: 0, flags, commuting: [0; 2] };
        let place_count = self.operands(&mut inst)?;
        let call = self.function.call(client);
        let clobbers = self.function.clobbers(client);
        let mut has_effects =
            !Effects::of(self.function, client).is_empty() || inst.is(InstFlags::DEFINES_ON_EDGE);
        if is_terminator && self.lir.blocks[self.block].has_fixed_exit {
            // The walk needs a point at which to put the edges' values in place.
            has_effects |= inst.use_count == 0;
            inst.flags |= InstFlags::INTRICATE;
        }
        if call.is_some() || has_effects || clobbers.as_ref().iter().any(|&word| word != 0) {
            inst.flags |= self.clobber(client, call, { clobbers }.as_ref(), has_effects)?;
        }
        self.add_defs(&mut inst)?;
        if inst.is(InstFlags::WISHES_TIE | InstFlags::DEFINES_ON_EDGE) {
            self.read_extras(inst)?;
        }
        if self.function.is_copy(client) {
            inst.flags = self.copy(inst, place_count)?;
        }
        if self.block == BlockId::ENTRY && self.function.is_entry(client) {
            inst.flags |= InstFlags::RECEIVES | InstFlags::INTRICATE;
        }
        let deleted = inst.is(InstFlags::TIED_COPY);
        self.records[client.0 as usize] =
            InstRecord { first_place: first_op.as_u32(), place_count, deleted, swapped: false };
        if let Some(first) = self.lir.ops.get_mut(first_op) {
            first.flags |= OpFlags::FIRST;
            self.lir.insts.push(inst);
        }
        // Places are numbered like ops, so an operand with no value leaves a gap.
        while self.lir.ops.next_key() < first_op.plus(place_count.into()) {
            self.lir.ops.push(Op { block: self.block, ..Op::GAP });
        }
        Ok(())
    }

    /// Adds the uses to the function and sets the defs aside. Returns the number of operands.
    #[inline(always)]
    fn operands(&mut self, inst: &mut Instruction) -> Result<u16, Error> {
        let operands = self.function.operands(inst.client);
        let is_short = operands.size_hint().1.is_some_and(|most| most <= MAX_OPERANDS);
        if !is_short && self.function.operands(inst.client).nth(MAX_OPERANDS).is_some() {
            within(Site::Inst(inst.client), "operands", MAX_OPERANDS + 1, MAX_OPERANDS)?;
        }
        // A fold lets a client that decodes its operands call this once for each common form, which is then compiled
        // for that form alone.
        let count = operands.fold(
            0_u16,
            #[inline(always)]
            |position, operand| {
                let read = match operand.value {
                    Some(value) if validate::is_ordinary(self.target.machine(), &operand) => {
                        self.ordinary_operand(operand, value, inst, position)
                    }
                    _ => self.refined_operand(operand, *inst, position),
                };
                match read {
                    Ok(flags) => inst.flags |= flags,
                    Err(error) => self.keep_first(error),
                }
                position.wrapping_add(1)
            },
        );
        if self.fault.is_some() {
            return self.fault.take().map_or(Ok(count), |error| fail(*error));
        }
        inst.use_count = (self.lir.ops.len() - inst.first_op.index()) as u16;
        if inst.is(InstFlags::COMMUTES) {
            inst.flags -= InstFlags::COMMUTES;
            let pair = self.extras.commuting.take().unwrap_or_default();
            *inst = self.commute(*inst, pair)?;
        }
        Ok(count)
    }

    #[cold]
    fn keep_first(&mut self, error: Error) {
        self.fault.get_or_insert(error.into());
    }

    /// Returns the flags that it gives its instruction.
    #[inline(never)]
    fn clobber(
        &mut self,
        inst: Inst,
        call: Option<Convention>,
        words: &[u64],
        has_effects: bool,
    ) -> Result<InstFlags, Error> {
        self.destroy(Site::Inst(inst), words)?;
        let on_edges = core::mem::take(&mut self.extras.on_edges).words();
        self.destroy(Site::Inst(inst), &on_edges)?;
        let words = &core::array::from_fn::<_, M, _>(|at| on_edges[at] | words.get(at).copied().unwrap_or(0));
        let mut prepared = None;
        if let Some(convention) = call {
            let convention = validate::call(self.target, convention, Site::Inst(inst))?;
            let id = *prepared.insert(self.file.prepare_call(self.target, convention));
            self.lir.destroyed[..M]
                .iter_mut()
                .zip(&self.file.call(id).unkept)
                .for_each(|(all, word)| *all |= word);
        }
        let by_rank = self.file.ranked::<M>(words);
        if call.is_none() && !has_effects && by_rank.iter().all(|&word| word == 0) {
            return Ok(InstFlags::empty());
        }
        self.gap = self.lir.ops.push(Op { block: self.block, ..Op::CLOBBER });

        let block = &mut self.lir.blocks[self.block];
        let effects = Effects::of(self.function, inst);
        block.needs_frame |= call.is_some() || effects.contains(Effects::RETURNS_TWICE);
        self.lir.effects |= effects;
        self.lir.clobbers.push(Clobber {
            point: self.gap,
            call: prepared.into(),
            frequency: block.frequency,
            effects,
            reads: ValueFlags::empty(),
            changes: ValueFlags::empty(),
            updates: ValueFlags::empty(),
        });
        self.lir.clobber_masks.extend_from_slice(by_rank);
        Ok(InstFlags::CLOBBERS)
    }

    /// Notes that the block in hand destroys these registers.
    #[inline]
    pub(super) fn destroy(&mut self, site: Site, words: &[u64]) -> Result<(), Error> {
        let Some((word, bits)) = words.iter().enumerate().rfind(|(_, bits)| **bits != 0) else {
            return Ok(());
        };
        in_range(site, "register", word * 64 + bits.ilog2() as usize, self.file.machine_registers())?;
        self.lir.destroyed[..M].iter_mut().zip(words).for_each(|(all, word)| *all |= word);
        self.lir.blocks[self.block].needs_frame |= self.file.is_any_saved(words);
        Ok(())
    }

    /// The point of the use at this position among the operands.
    #[inline]
    pub(super) fn use_at(&self, inst: &Instruction, position: u16) -> Option<Point> {
        let offset = self.lir.ops[inst.uses()].binary_search_by_key(&position, |op| op.operand).ok()?;
        Some(inst.first_op.plus(offset))
    }

    fn commute(&self, inst: Instruction, pair: [u16; 2]) -> Result<Instruction, Error> {
        let plain_use = |position| {
            let point = self.use_at(&inst, position)?;
            let op = &self.lir.ops[point];
            let is_plain = !op.is(OpFlags::PART | OpFlags::ANYWHERE)
                && self.buffers.defs.iter().all(|def| def.operand != position);
            is_plain.then(|| (point.index() - inst.first_op.index(), self.lir.values[op.value].ty))
        };
        let reads_constant_register = |position: u16| {
            let mut own =
                self.lir.constant_places.iter().rev().take_while(|(place, _)| *place >= inst.first_op);
            own.any(|(place, _)| *place == inst.first_op.plus(position.into()))
        };
        match pair.map(plain_use) {
            [Some(_), Some(_)] if pair.into_iter().any(reads_constant_register) => Ok(inst),
            // Commuting is a choice, so the allocator may pass it up where the offsets are too large to keep.
            [Some((a, first)), Some((b, second))] if a != b && first == second => Ok(match u8::try_from(b) {
                Ok(b) => {
                    Instruction { commuting: [a as u8, b], flags: inst.flags | InstFlags::COMMUTES, ..inst }
                }
                Err(_) => inst,
            }),
            _ => Err(Error::Malformed {
                site: Site::Operand(inst.client, pair[0].into()),
                reason: "only two whole uses of one type commute",
            }),
        }
    }

    #[inline(always)]
    fn add_defs(&mut self, inst: &mut Instruction) -> Result<(), Error> {
        inst.def_count = self.buffers.defs.len() as u16;
        inst.flags.set(InstFlags::INTRICATE, inst.is(InstFlags::INTRICATE) | (inst.def_count > 1));
        if !self.buffers.ties.is_empty() {
            inst.flags = self.tie_defs(*inst)?;
        }
        for &op in &self.buffers.defs {
            if op.is(OpFlags::TIED) && is_modify(&self.lir, op) {
                // A modify needs some other def to have come first.
                self.lir.values[op.value].flags |= ValueFlags::REDEFINED;
            } else {
                define(&mut self.lir.values[op.value]);
            }
            let point = self.lir.ops.push(op);
            self.lir.chain_def(&op, point, self.gap);
            if op.is_demanding() {
                self.lir.narrow_ops.push(point);
            }
        }
        self.buffers.defs.clear();
        Ok(())
    }

    /// Returns the instruction's flags.
    #[inline]
    fn tie_defs(&mut self, mut inst: Instruction) -> Result<InstFlags, Error> {
        for index in 0..self.buffers.ties.len() {
            let PendingTie { def, input } = self.buffers.ties[index];
            let mut op = self.buffers.defs[usize::from(def)];
            self.tie(&mut inst, (&mut op, self.lir.ops.next_key().plus(def.into())), input)?;
            self.buffers.defs[usize::from(def)] = op;
        }
        self.buffers.ties.clear();
        Ok(inst.flags)
    }

    /// Ties a def, which is about to be added at its point, to the use at this position among the operands.
    #[inline(always)]
    fn tie(
        &mut self,
        inst: &mut Instruction,
        (def, def_point): (&mut Op, Point),
        position: u16,
    ) -> Result<(), Error> {
        let site = Site::Operand(inst.client, def.operand.into());
        let Some(use_point) = self.use_at(inst, position) else {
            return fail(Error::Malformed { site, reason: TIE_RULE });
        };
        let input = &mut self.lir.ops[use_point];
        let distance = def_point.index() - use_point.index();
        let is_open = !input.is(OpFlags::TIED | OpFlags::THROUGHOUT | OpFlags::ANYWHERE);
        require(is_open && (!input.is(OpFlags::PART) || position == def.operand), site, TIE_RULE)?;
        within(site, "uses and defs from a use to its tied def", distance, MAX_OPERANDS)?;
        input.flags = (input.flags - OpFlags::OR_CONSTANT - OpFlags::IMMEDIATE) | OpFlags::TIED;
        input.tie_distance = distance as u16;
        // The two make one access to memory, which must be alone if either must.
        input.flags |= def.flags & OpFlags::ALONE;
        let rule = OpFlags::FIXED | OpFlags::OUTSIDE | OpFlags::OR_MEMORY | OpFlags::NARROW | OpFlags::ALONE;
        def.flags = (def.flags - rule) | (input.flags & rule) | OpFlags::TIED;
        def.starts = input.starts;
        def.tie_distance = input.tie_distance;
        if self.lir.values[input.value].ty != self.lir.values[def.value].ty {
            let reason = "a def that is tied to a register that is not allocatable has the type of its use";
            require(!input.flags.contains(OpFlags::OUTSIDE | OpFlags::FIXED), site, reason)?;
            inst.flags |= InstFlags::INTRICATE;
        }
        self.lir.ties.push([use_point, def_point]);
        Ok(())
    }

    /// Returns the instruction's flags. A plain copy becomes a tie that may lie anywhere, so that the walk moves
    /// the value only if it must.
    fn copy(&mut self, inst: Instruction, operand_count: u16) -> Result<InstFlags, Error> {
        let mut operands = self.function.operands(inst.client);
        let pair = [operands.next(), operands.next()];
        let has = |access| pair.iter().flatten().any(|operand| operand.access == access);
        let is_alone = !inst.is(InstFlags::TERMINATOR | InstFlags::CLOBBERS | InstFlags::RECORDS)
            && self.function.clobbers(inst.client).as_ref().iter().all(|&word| word == 0);
        let reason = "a copy has one use and one def, and neither destroys registers nor ends its block";
        let is_sound = operand_count == 2 && has(Access::Use) && has(Access::Def) && is_alone;
        require(is_sound, Site::Inst(inst.client), reason)?;

        let (input, output) = match &mut self.lir.ops[inst.points()] {
            [input, output] if !output.is(OpFlags::TIED) || !output.is(OpFlags::PART) => (input, output),
            [_, _, _] => return Ok(inst.flags | InstFlags::FILLS_PART),
            // One of its operands is a bare register.
            _ => return Ok(inst.flags),
        };
        let [from, to] = [&*input, output].map(|op| self.file.ty(self.lir.values[op.value].ty));
        let has_part = input.is(OpFlags::PART) || output.is(OpFlags::PART);
        if !has_part && !output.is(OpFlags::TIED) {
            self.lir.ties.push([inst.first_op, inst.first_op.plus(1)]);
        }
        self.lir.has_copies = true;
        let is_free =
            pair.iter().flatten().all(|it| it.constraint == Constraint::Default && !it.is_throughout());
        if has_part || !is_free || from.ty != to.ty {
            // Where the high bits come first, the low bits of two ends meet only if the ends are as long.
            let is_single =
                |op: &Op, ty: &TypeInfo| !ty.is_high_first || (op.is(OpFlags::PART) && op.part_span == 1);
            let end_alike = (is_single(input, from) && is_single(output, to))
                || (!has_part
                    && from.is_high_first == to.is_high_first
                    && from.shape.bytes == to.shape.bytes);
            let lie_alike = end_alike && (from.ty == to.ty || from.lies_like(to));
            if lie_alike && !has_part && !input.is(OpFlags::TIED) {
                input.flags |= OpFlags::FEEDS;
                input.tie_distance = 1;
            }
            return Ok(inst.flags
                | InstFlags::INTRICATE
                | if lie_alike { InstFlags::COPY } else { InstFlags::RESHAPES });
        }
        for (op, role) in [(input, OpFlags::empty()), (output, OpFlags::DEF)] {
            op.starts = from.starts;
            op.tie_distance = 1;
            op.flags = role | OpFlags::TIED | OpFlags::OR_MEMORY | OpFlags::COPIES;
        }
        Ok(InstFlags::TIED_COPY)
    }
}

/// Whether a tied def, which is about to be added, is the whole of an operand that also reads.
#[inline]
fn is_modify(lir: &Lir, def: Op) -> bool {
    !def.is(OpFlags::PART)
        && lir.ops[lir.ops.next_key().minus(def.tie_distance.into())].operand == def.operand
}
