//! Validates the client's function and flattens it into a [`Program`].
//!
//! This is the only code that is generic over [`Function`]. Promises: every index is in
//! range, every value has one type and a def, and values are numbered densely by first mention.

mod cfg;
mod edges;
mod operand;

use alloc::vec::Vec;
use core::mem::take;

pub use self::cfg::Cfg;
use self::cfg::bounded;
use crate::allocation::InstRecord;
use crate::allocator::file::{EMPTY_SET, File};
use crate::allocator::program::{Clobber, NONE, Op, Program, Step, ValueData, refill};
use crate::function::validate;
use crate::{
    Allocation, Block, Constraint, Convention, Error, Function, Inst, Place, Reg, Site, Target, Type, Value,
};

const MAX_BLOCKS: usize = 1 << 24;
const MAX_INSTS: usize = 1 << 24;
const MAX_VALUES: usize = 1 << 26;
/// For each of edges, operands, parameters and arguments, over the whole function.
const MAX_ITEMS: usize = 1 << 27;

#[derive(Default)]
pub struct Buffers {
    pub cfg: Cfg,
    /// Our number for each of the client's values.
    pub numbers: Vec<u32>,
    pub defs: Vec<Op>,
    param_types: Vec<Type>,
    arg_types: Vec<Type>,
    /// The places of operands that have no value.
    pub bare_places: Vec<(u32, Reg)>,
}

pub struct Reader<'a, F, const M: usize> {
    pub function: &'a F,
    pub target: &'a Target<M>,
    pub file: &'a mut File,
    /// Held by value, so that the compiler knows that writing to their vectors leaves their lengths alone.
    pub program: Program,
    pub buffers: Buffers,
    records: &'a mut [InstRecord],
    block_start: u32,
    /// The point of the latest marker. A value that is mentioned on both sides of one is global.
    pub epoch: u32,
}

pub fn read<F: Function, const M: usize>(
    function: &F,
    target: &Target<M>,
    file: &mut File,
    buffers: &mut Buffers,
    program: &mut Program,
    allocation: &mut Allocation,
) -> Result<(), Error> {
    within(Site::Function, "blocks", function.block_count(), MAX_BLOCKS)?;
    within(Site::Function, "instructions", function.inst_count(), MAX_INSTS)?;
    within(Site::Function, "values", function.value_count(), MAX_VALUES)?;
    refill(&mut allocation.insts, function.inst_count(), InstRecord::default());
    refill(&mut buffers.numbers, function.value_count(), NONE);
    buffers.bare_places.clear();
    buffers.defs.clear();
    buffers.param_types.clear();
    buffers.arg_types.clear();
    program.clear();
    allocation.entry = function.entry().0;

    let mut reader = Reader {
        function,
        target,
        file,
        program: take(program),
        buffers: take(buffers),
        records: &mut allocation.insts,
        block_start: 0,
        epoch: 0,
    };
    let result = reader.function(&mut allocation.edge_starts);
    (*program, *buffers) = (reader.program, reader.buffers);
    result?;
    refill(&mut allocation.places, program.ops.len(), Place::Nowhere);
    buffers.bare_places.iter().for_each(|&(place, reg)| allocation.places[place as usize] = Place::Reg(reg));
    Ok(())
}

/// Keeps the checks out of the way of the code that passes them.
#[inline(always)]
pub fn fail<T>(error: Error) -> Result<T, Error> {
    #[cold]
    fn rarely() {}
    rarely();
    Err(error)
}

#[inline(always)]
pub fn within(site: Site, what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { fail(Error::TooLarge { site, what, limit }) }
}

#[inline(always)]
pub fn in_range(site: Site, what: &'static str, index: usize, count: usize) -> Result<(), Error> {
    if index < count { Ok(()) } else { fail(Error::OutOfRange { site, what, index, count }) }
}

#[inline(always)]
pub fn require(holds: bool, site: Site, reason: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { fail(Error::Malformed { site, reason }) }
}

#[cold]
#[inline(never)]
fn same_type<const M: usize>(target: &Target<M>, known: Type, given: Type, site: Site) -> Result<(), Error> {
    let ty = validate::value_type(target.machine(), given, site)?;
    require(ty == known, site, "the value has another type elsewhere")
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    #[inline(never)]
    fn function(&mut self, edge_starts: &mut Vec<u32>) -> Result<(), Error> {
        self.graph(edge_starts)?;
        for block in 0..self.program.block_count() {
            self.block(block)?;
        }
        self.mark_block(self.program.block_count());
        self.check_edges()
    }

    fn mark_block(&mut self, index: usize) {
        let Program { blocks, ops, steps, params, clobbers, .. } = &mut self.program;
        (self.block_start, self.epoch) = (ops.len() as u32, ops.len() as u32);
        let block = &mut blocks[index];
        (block.start, block.first_step, block.first_param) =
            (self.block_start, steps.len() as u32, params.len() as u32);
        block.first_clobber = clobbers.len() as u32;
        ops.push(Op::MARKER);
    }

    #[inline(never)]
    fn block(&mut self, index: usize) -> Result<(), Error> {
        self.mark_block(index);
        let block = Block(self.program.blocks[index].client);
        let frequency = self.frequency(block)?.unwrap_or(self.program.blocks[index].frequency);
        for (position, param) in self.function.params(block).enumerate() {
            let site = Site::Param(block, position);
            let number = self.number(param, || site)?;
            let value = &mut self.program.values[number as usize];
            require(!value.is(ValueData::CONSTANT), site, "a parameter cannot be a constant")?;
            require(value.seen != self.block_start + 1, site, "the block has this parameter twice")?;
            within(site, "parameters", self.program.params.len() + 1, MAX_ITEMS)?;
            value.define();
            value.flags |= ValueData::GLOBAL;
            value.seen = self.block_start + 1;
            self.program.params.push(number);
            self.buffers.param_types.push(value.ty);
        }
        let (mut first_inst, mut has_ended) = (NONE, false);
        for inst in self.function.insts(block) {
            in_range(Site::Block(block), "instruction", inst.0 as usize, self.records.len())?;
            require(!has_ended, Site::Inst(inst), "an instruction follows its block's terminator")?;
            first_inst = if first_inst == NONE { inst.0 } else { first_inst };
            has_ended = self.function.is_terminator(inst);
            self.inst(inst, has_ended, frequency)?;
        }
        require(has_ended, Site::Block(block), "the block does not end in a terminator")?;
        let data = &mut self.program.blocks[index];
        (data.first_inst, data.frequency) = (first_inst, frequency);
        self.args(index)
    }

    #[inline]
    fn frequency(&self, block: Block) -> Result<Option<f32>, Error> {
        let Some(frequency) = self.function.frequency(block) else { return Ok(None) };
        require(frequency >= 0.0, Site::Block(block), "the frequency is negative or not a number")?;
        Ok(Some(bounded(frequency)))
    }

    #[inline(always)]
    fn inst(&mut self, inst: Inst, is_terminator: bool, frequency: f32) -> Result<(), Error> {
        let first_op = self.program.ops.len() as u32;
        within(Site::Inst(inst), "operands", first_op as usize, MAX_ITEMS)?;
        let is_new = self.records[inst.0 as usize].first_place == 0;
        require(is_new, Site::Inst(inst), "the instruction is listed twice")?;
        let flags = if is_terminator { Step::TERMINATOR } else { 0 };
        let mut step = Step { inst: inst.0, first_op, uses: 0, defs: 0, flags, commuting: [0; 2] };
        let place_count = self.operands(&mut step)?;
        let (call, clobbers) = (self.function.call(inst), self.function.clobbers(inst));
        if call.is_some() || clobbers.as_ref().iter().any(|&word| word != 0) {
            step.flags |= self.clobber(inst, call, clobbers.as_ref(), frequency)?;
        }
        self.add_defs(&mut step)?;
        if self.function.is_copy(inst) {
            self.copy(&mut step, place_count)?;
        }
        let deleted = step.is(Step::TIED_COPY);
        self.records[inst.0 as usize] =
            InstRecord { first_place: first_op, place_count, deleted, swapped: false };
        if self.program.ops.len() as u32 > first_op {
            self.program.steps.push(step);
        }
        // Places are numbered like ops, so an operand with no value leaves a gap.
        while self.program.ops.len() < first_op as usize + usize::from(place_count) {
            self.program.ops.push(Op::MARKER);
        }
        Ok(())
    }

    /// Returns the flags that it gives its step.
    #[inline(never)]
    fn clobber(
        &mut self,
        inst: Inst,
        call: Option<Convention>,
        words: &[u64],
        frequency: f32,
    ) -> Result<u8, Error> {
        let (site, count) = (Site::Inst(inst), self.file.ranks.len());
        if let Some((word, bits)) = words.iter().enumerate().rfind(|(_, bits)| **bits != 0) {
            in_range(site, "register", word * 64 + bits.ilog2() as usize, count)?;
        }
        self.program.destroyed.iter_mut().zip(words).for_each(|(all, word)| *all |= word);
        let by_rank = self.file.ranked::<M>(words);
        let call = match call {
            Some(convention) => {
                validate::call(self.target, convention, site)?;
                let call = self.file.call(self.target, convention);
                self.program
                    .destroyed
                    .iter_mut()
                    .zip(&self.file.call_info(call).unkept)
                    .for_each(|(all, word)| *all |= word);
                Some(call)
            }
            None if by_rank.iter().all(|&word| word == 0) => return Ok(0),
            None => None,
        };
        self.epoch = self.program.ops.len() as u32;
        self.buffers.defs.iter().for_each(|def| self.program.values[def.value as usize].last = self.epoch);
        self.program.clobbers.push(Clobber { point: self.program.ops.len() as u32, call, frequency });
        self.program.clobber_masks.extend_from_slice(&by_rank[..self.file.words]);
        self.program.ops.push(Op::MARKER);
        Ok(Step::CLOBBERS)
    }

    /// Our number for a value.
    #[inline(always)]
    pub fn number(&mut self, value: Value, site: impl Fn() -> Site) -> Result<u32, Error> {
        let Some(&number) = self.buffers.numbers.get(value.index as usize) else {
            let (index, count) = (value.index as usize, self.buffers.numbers.len());
            return fail(Error::OutOfRange { site: site(), what: "value", index, count });
        };
        if let Some(known) = self.program.values.get_mut(number as usize) {
            if known.ty != value.ty {
                same_type(self.target, known.ty, value.ty, site())?;
            }
            known.flags |= if known.last == self.epoch { 0 } else { ValueData::GLOBAL };
            return Ok(number);
        }
        let info = match self.file.types.get(value.ty.index()) {
            Some(info) if info.usual == Some(value.ty) => info,
            _ => return self.number_unusual(value, site()),
        };
        if self.function.constant(value).is_some() {
            return self.number_unusual(value, site());
        }
        self.program.has_far_types |= info.is_far;
        Ok(self.add_value(ValueData::new(value, info.default, 0)))
    }

    #[cold]
    #[inline(never)]
    fn number_unusual(&mut self, value: Value, site: Site) -> Result<u32, Error> {
        let given = value;
        let value = Value::new(value.index, validate::value_type(self.target.machine(), value.ty, site)?);
        if self.file.types[value.ty.index()].shape.is_none() {
            self.file.prepare(self.target, value.ty);
        }
        let info = &self.file.types[value.ty.index()];
        self.program.has_far_types |= info.is_far;
        if info.is_wide && !self.program.wide_types.contains(&value.ty) {
            self.program.wide_types.push(value.ty);
        }
        let mut data = match info.default {
            EMPTY_SET => ValueData::new(value, info.starts, ValueData::NO_DEFAULT),
            default => ValueData::new(value, default, 0),
        };
        let mut constraint = Constraint::Default;
        if let Some(class) = self.function.constant(given) {
            constraint = Constraint::Class(validate::class(self.target.machine(), class, site)?);
            (data.alternate, data.flags) = (info.by_class[class.index()], data.flags | ValueData::CONSTANT);
        }
        if data.alternate == EMPTY_SET {
            return Err(validate::does_not_fit(self.target, site, value, constraint, None));
        }
        Ok(self.add_value(data))
    }

    #[inline(always)]
    fn add_value(&mut self, mut data: ValueData) -> u32 {
        let number = self.program.values.len() as u32;
        data.last = self.epoch;
        self.buffers.numbers[data.client as usize] = number;
        self.program.values.push(data);
        number
    }
}
