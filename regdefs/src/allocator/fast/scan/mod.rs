//! The first pass: reads the client's function once, and fills in the [`Notes`].
//!
//! Promises: if it does not decline, the function is well formed and has nothing that the walk cannot do. The
//! allocation has room for every place, and has those that need no register.
//!
//! This file reads blocks and instructions, `operands` their operands, `values` keeps the intervals, and
//! `copies` propagates copies.

mod copies;
mod operands;
mod values;

use alloc::vec::Vec;
use core::mem::take;

use self::operands::{ClientSlotUse, Commuting};
use super::graph::{Graph, NodeId};
use super::notes::{BlockInfo, Clobber, NEVER, Notes, OUTSET, Op, OpFlags, OpId, Position};
use super::notes::{HOT_FREQUENCY, Step, StepFlags, StepId, ValueFlags};
use super::{Declined, MAX_COUNT, Regs, require};
use crate::allocation::InstRecord;
use crate::allocator::lir::ValueId;
use crate::allocator::moves::Slots;
use crate::allocator::regfile::RegisterFile;
use crate::allocator::table::{EntityRef, Span, refill};
use crate::function::{set_of_words, validate};
use crate::{Access, Allocation, Block, Convention, Function, HomeAccess, Inst, Place, Site, Target};
use crate::{Type, Value};

/// The buffers of the scan, kept between functions.
#[derive(Default)]
pub struct Scanner {
    /// Counts the functions.
    stamp: u32,
    /// The loops around the block in hand, the outermost first.
    open_loops: Vec<Span<Position>>,
    /// The defs of the instruction in hand that are not plain, which like any are noted after its uses.
    defs: Vec<(Value, Op)>,
    /// The places that need no register, by their index.
    settled: Vec<(u32, Place)>,
    commuting: Vec<Commuting>,
    /// The copies that may be propagated.
    copies: Vec<StepId>,
    /// By the client's number.
    client_slots: Vec<ClientSlotUse>,
    /// The values that the entry instruction receives in client slots, with the slots' numbers.
    stack_arguments: Vec<(ValueId, u32)>,
}

pub struct Outputs<'a> {
    pub file: &'a mut RegisterFile,
    pub notes: &'a mut Notes,
    pub slots: &'a mut Slots,
    pub allocation: &'a mut Allocation,
}

struct Scan<'a, F, const M: usize> {
    target: &'a Target<M>,
    function: &'a F,
    graph: &'a Graph,
    file: &'a mut RegisterFile,
    slots: &'a mut Slots,
    records: &'a mut [InstRecord],
    /// These two are held by value, so that the compiler knows that writing to their vectors leaves the lengths alone.
    notes: Notes,
    buffers: Scanner,
    value_count: usize,
    /// How many values have been read but not yet defined.
    undefined: usize,
    /// The type of the latest new value that was no constant, and its kind.
    usual_kind: Option<(Type, u8)>,
    has_homes: bool,
    /// Whether a terminator has an operand in a client slot, which may lie on top of an incoming one.
    has_tail_call: bool,

    here: Position,
    next_place: usize,
    /// Why the instruction in hand is declined, if its operands have said so.
    declined: Option<Declined>,
    block: NodeId,
    /// A value that starts here or later has its def on every way to the block in hand, and in no outer loop.
    near_start: Position,
    first_op_of_block: OpId,
    /// The `scope` of values that are first defined in this block.
    scope: NodeId,
    /// What the operands so far say of the instruction in hand.
    flags: StepFlags,
    /// The position of the latest instruction with an operand that may be in memory only alone.
    latest_alone: Position,
    /// Likewise for a late use that may be in memory. No def of its instruction may write a slot.
    latest_late_in_memory: Position,
}

impl Scanner {
    /// Whether any operand of the latest function has a place that needs no register of ours.
    pub fn has_settled_places(&self) -> bool {
        !self.settled.is_empty()
    }

    #[inline(always)]
    pub fn scan<F: Function, const M: usize>(
        &mut self,
        target: &Target<M>,
        function: &F,
        graph: &Graph,
        Outputs { file, notes, slots, allocation }: Outputs<'_>,
    ) -> Result<(), Declined> {
        self.reset(notes, graph);
        values::make_room(notes, function.value_count());
        refill(&mut allocation.insts, function.inst_count(), InstRecord::default());
        let mut scan = Scan {
            target,
            function,
            graph,
            file,
            slots,
            records: &mut allocation.insts,
            notes: take(notes),
            buffers: take(self),
            value_count: function.value_count(),
            undefined: 0,
            usual_kind: None,
            has_homes: false,
            has_tail_call: false,
            here: OUTSET,
            // No instruction has place 0, so a record shows whether its instruction has been met.
            next_place: 1,
            declined: None,
            block: NodeId::ENTRY,
            near_start: OUTSET,
            first_op_of_block: OpId::default(),
            scope: NodeId::ENTRY,
            flags: StepFlags::empty(),
            latest_alone: OUTSET,
            latest_late_in_memory: OUTSET,
        };
        let result = scan.function();
        let place_count = scan.next_place;
        *notes = scan.notes;
        *self = scan.buffers;
        result?;
        refill(&mut allocation.places, place_count, Place::Nowhere);
        self.settled.iter().for_each(|&(index, place)| allocation.places[index as usize] = place);
        Ok(())
    }

    fn reset(&mut self, notes: &mut Notes, graph: &Graph) {
        if self.stamp == u32::MAX {
            self.stamp = 0;
            self.client_slots.clear();
            notes.values.clear();
        }
        self.stamp += 1;
        self.open_loops.clear();
        self.defs.clear();
        self.settled.clear();
        self.commuting.clear();
        self.copies.clear();
        self.stack_arguments.clear();
        notes.kinds.clear();
        notes.blocks.clear();
        notes.steps.clear();
        // Op 0 stands for the op before a value's first.
        notes.ops.refill(1, Op::default());
        notes.args.clear();
        notes.first_args.grow(graph.edges.len(), 0);
        notes.clobbers.clear();
        notes.loops.clear();
        notes.destroyed.fill(0);
        notes.has_strays = false;
        notes.has_critical_edge = false;
    }
}

impl<F: Function, const M: usize> Scan<'_, F, M> {
    #[inline(never)]
    fn function(&mut self) -> Result<(), Declined> {
        for block in self.graph.nodes.keys().iter() {
            self.block(block)?;
        }
        require(self.undefined == 0, Declined::Malformed)?;
        require(!(self.has_homes && self.has_tail_call), Declined::Home)?;
        if !self.buffers.copies.is_empty() {
            copies::propagate(&self.buffers.copies, &mut self.notes, self.records)?;
        }
        self.commute()?;
        self.leave_arguments_on_the_stack();
        self.review_clobbers();
        Ok(())
    }

    #[inline(always)]
    fn block(&mut self, id: NodeId) -> Result<(), Declined> {
        let block = self.graph.nodes[id].client;
        self.open_block(id);
        let start = self.here;
        for param in self.function.params(block) {
            self.def(param, Op::default())?;
            let info = &self.notes.values[ValueId::from_u32(param.index)];
            require(!info.is(ValueFlags::CONSTANT), Declined::Malformed)?;
            require(!info.is(ValueFlags::HOMED), Declined::Home)?;
        }
        let params = Span::new(self.first_op_of_block, self.notes.ops.next_key());
        require(
            params.is_empty() || self.graph.forward_edges_into(id).next().is_some(),
            Declined::Unreachable,
        )?;
        let first_step = self.notes.steps.next_key();
        let mut insts = self.function.insts(block);
        let first_inst = insts.next().ok_or(Declined::Malformed)?;
        let mut inst = first_inst;
        while !self.instruction(inst)? {
            inst = insts.next().ok_or(Declined::Malformed)?;
        }
        require(insts.next().is_none(), Declined::Malformed)?;
        require(
            self.notes.ops.len() + self.next_place + self.notes.args.len() < MAX_COUNT,
            Declined::TooLarge,
        )?;
        self.here += 1;
        self.args(id, block)?;
        let steps = Span::new(first_step, self.notes.steps.next_key());
        self.notes.blocks.push(BlockInfo { start, end: self.here, first_inst, params, steps });
        Ok(())
    }

    #[inline(always)]
    fn open_block(&mut self, id: NodeId) {
        self.here += 1;
        self.block = id;
        self.first_op_of_block = self.notes.ops.next_key();
        let open_loops = &mut self.buffers.open_loops;
        while open_loops.pop_if(|open| open.end < self.here).is_some() {}
        let loop_end = self.graph.nodes[id].loop_end;
        if loop_end != 0 {
            let positions = Span { start: self.here, end: loop_end };
            if open_loops.is_empty() {
                self.notes.loops.push(positions);
            }
            open_loops.push(positions);
        }
        self.scope = if open_loops.is_empty() { NodeId::ENTRY } else { id };
        if open_loops.is_empty() {
            self.near_start = self.notes.loops.last().map_or(OUTSET, |latest| latest.end + 1);
        } else if loop_end != 0
            || self.graph.only_predecessor(id).is_none_or(|from| from.index() + 1 != id.index())
        {
            self.near_start = self.here;
        }
    }

    #[inline(always)]
    fn args(&mut self, id: NodeId, block: Block) -> Result<(), Declined> {
        let edges = self.graph.nodes[id].edges;
        for (successor, edge) in edges.iter().enumerate() {
            let to = &self.graph.nodes[self.graph.edges[edge].to];
            self.notes.has_critical_edge |= (edges.len() > 1) & (to.ways_in > 1);
            self.notes.first_args[edge] = self.notes.args.len() as u32;
            let mut params = self.function.params(to.client);
            for arg in self.function.args(block, successor) {
                let Some(param) = params.next() else { return Err(Declined::Malformed) };
                require(param.ty == arg.ty, Declined::Malformed)?;
                self.argument(arg, param)?;
            }
            require(params.next().is_none(), Declined::Malformed)?;
        }
        Ok(())
    }

    /// Returns whether it is a terminator.
    #[inline(always)]
    fn instruction(&mut self, inst: Inst) -> Result<bool, Declined> {
        let function = self.function;
        require((inst.0 as usize) < self.records.len(), Declined::Malformed)?;
        // Asked together, the client's answers mostly come from one look at its instruction.
        let is_terminator = function.is_terminator(inst);
        let is_copy = function.is_copy(inst);
        let has_effects = function.call(inst).is_some()
            | function.clobbers(inst).as_ref().iter().any(|&word| word != 0)
            | function.safepoint(inst).is_some()
            | function.returns_twice(inst)
            | (function.home_access(inst) != HomeAccess::None);
        let operands = function.operands(inst);

        self.here += 1;
        self.flags = StepFlags::empty();
        let first_op = self.notes.ops.next_key();
        let (place_count, plain_def) = self.operands(inst, operands)?;
        let first_place = self.next_place as u32;
        self.next_place += usize::from(place_count);
        let record = &mut self.records[inst.0 as usize];
        require(record.first_place == 0, Declined::Malformed)?;
        record.first_place = first_place;
        record.place_count = place_count;
        if has_effects {
            self.effects(inst)?;
        } else if place_count == 0 && !is_copy {
            return Ok(is_terminator);
        }

        let uses = Span::new(first_op, self.notes.ops.next_key());
        let use_count = (uses.end.index() - first_op.index()) as u16;
        let mut def_count = 0;
        if let Some((value, op)) = plain_def {
            self.def_after(uses, value, op)?;
            def_count = 1;
        }
        if !self.buffers.defs.is_empty() {
            def_count = self.other_defs(uses, inst)?;
        }
        if is_terminator && def_count > 0 {
            self.flags |= StepFlags::DEFINES_ON_EDGES;
        }
        if is_copy {
            self.copy(inst, first_op)?;
        }
        let flags = self.flags;
        if use_count | def_count | u16::from(flags.bits()) != 0 {
            let position = self.here;
            self.notes.steps.push(Step {
                inst,
                position,
                first_place,
                first_op,
                use_count,
                def_count,
                flags,
            });
        }
        Ok(is_terminator)
    }

    #[inline(never)]
    fn effects(&mut self, inst: Inst) -> Result<(), Declined> {
        let function = self.function;
        require(function.safepoint(inst).is_none(), Declined::StackMaps)?;
        require(!function.returns_twice(inst), Declined::ReturnsTwice)?;
        match function.home_access(inst) {
            HomeAccess::None => {}
            HomeAccess::Reads => self.flags |= StepFlags::READS_HOMES,
            HomeAccess::Writes => {
                require(self.latest_late_in_memory != self.here, Declined::Home)?;
                self.flags |= StepFlags::READS_HOMES | StepFlags::WRITES_HOMES;
            }
        }
        let call = function.call(inst);
        let clobbers = function.clobbers(inst);
        if call.is_some() || clobbers.as_ref().iter().any(|&word| word != 0) {
            self.clobber(call, clobbers.as_ref())?;
        }
        Ok(())
    }

    fn clobber(&mut self, call: Option<Convention>, words: &[u64]) -> Result<(), Declined> {
        let listed = set_of_words::<M>(words);
        let is_in_range = words.iter().skip(M).all(|&word| word == 0)
            && listed.is_subset(self.target.machine().registers());
        require(is_in_range, Declined::Malformed)?;
        let mut destroy = |words: &[u64]| {
            self.notes.destroyed[..M].iter_mut().zip(words).for_each(|(all, word)| *all |= word);
        };
        destroy(words);
        let mut prepared = None;
        if let Some(given) = call {
            let convention =
                validate::call(self.target, given, Site::Function).or(Err(Declined::Malformed))?;
            let id = *prepared.insert(self.file.prepare_call(self.target, convention));
            destroy(&self.file.call(id).unkept);
        }
        let regs = Regs::from_words(self.file.ranked::<M>(words));
        self.notes.clobbers.push(Clobber {
            position: self.here,
            frequency: self.graph.nodes[self.block].frequency,
            next_hot: NEVER,
            regs,
            call: prepared.into(),
        });
        self.flags |= StepFlags::CLOBBERS;
        Ok(())
    }

    fn review_clobbers(&mut self) {
        let mut next_hot = NEVER;
        for clobber in self.notes.clobbers.iter_mut().rev() {
            next_hot = if clobber.frequency >= HOT_FREQUENCY { clobber.position } else { next_hot };
            clobber.next_hot = next_hot;
        }
        self.notes.clobbers.push(Clobber {
            position: NEVER,
            frequency: 0.0,
            next_hot: NEVER,
            regs: Regs::EMPTY,
            call: None.into(),
        });
    }

    #[inline(never)]
    fn copy(&mut self, inst: Inst, first_op: OpId) -> Result<(), Declined> {
        let mut accesses = self.function.operands(inst).map(|operand| operand.access);
        let has_two_ends = matches!(
            [accesses.next(), accesses.next(), accesses.next()],
            [Some(Access::Def), Some(Access::Use), None] | [Some(Access::Use), Some(Access::Def), None]
        );
        let is_alone = (self.flags - StepFlags::CONSTRAINED - StepFlags::DEFINES_IN_CLIENT_SLOT).is_empty()
            && !self.function.is_terminator(inst);
        require(has_two_ends && is_alone, Declined::Malformed)?;

        // A copy to or from a register without a value stays as it is.
        let &[from, to] = &self.notes.ops[Span::new(first_op, self.notes.ops.next_key())] else {
            return Ok(());
        };
        require(from.value != to.value, Declined::Instruction)?;
        let destination = self.notes.values[to.value];
        let source = &mut self.notes.values[from.value];
        if destination.is(ValueFlags::CONSTANT) {
            return Ok(());
        }
        source.feeds = to.value.into();
        self.flags |= StepFlags::COPY;
        if source.ty != destination.ty || from.flags != OpFlags::empty() {
            self.flags |= StepFlags::CONSTRAINED;
        }
        if self.flags == StepFlags::COPY {
            self.buffers.copies.push(self.notes.steps.next_key());
        }
        Ok(())
    }
}
