//! The second pass: goes through the blocks in order, and gives every operand its place.
//!
//! At each point it knows which value each register holds on every path that leads there. Any other value is taken to
//! be in memory, and `memory` makes that true when a load first asks for it.
//!
//! | file | its part |
//! |---|---|
//! | `registers` | What the registers hold, and the copies of that which are kept for each block's exit. |
//! | `choice` | Which register a value gets, and which value gives way. |
//! | `plain` | Instructions without constraints, and copies: most of any function. |
//! | `constrained` | Calls, fixed registers, and every other instruction. |
//! | `joins` | The state in which a join or a loop starts, and the moves on its edges. |
//! | `memory` | Slots, the stores at defs, and the making of edits. |
//! | `log` | The decisions, for those who ask. |

mod choice;
mod constrained;
mod joins;
mod log;
mod memory;
mod plain;
mod registers;

use alloc::{boxed::Box, vec::Vec};

use self::log::Log;
use self::memory::{ColdStore, Edits, Moment};
use self::registers::{Held, Registers, Saved};
use super::Declined;
use super::graph::{Graph, NodeId};
use super::notes::{BlockInfo, Clobber, Kind, ListId, Notes, Op, OpId, Position, Step, StepFlags, StepId};
use super::notes::{ColdStoreId, DefSite, ValueInfo};
use crate::allocation::{InstRecord, Side};
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::fast::graph::EdgeId;
use crate::allocator::lir::ValueId;
use crate::allocator::moves::{Location, Move, Mover, SlotId, Slots};
use crate::allocator::regfile::{ByRank, Mask, RegisterFile};
use crate::allocator::table::{EntityRef, Span, Table};
use crate::{Allocation, Place};

/// The results and buffers of the walk, kept between functions.
#[derive(Default)]
pub struct Walker<const W: usize> {
    edits: Edits,
    places_in_slots: Vec<(u32, SlotId)>,
    mover: Mover,
    /// What the saved states list.
    held: Vec<Held>,
    exits: Table<NodeId, Saved<W>>,
    /// For the headers.
    entries: Table<NodeId, joins::Entry<W>>,
    /// Where the parameters of headers, and of the join in hand, arrive.
    arrivals: Vec<Location>,
    /// For the edges into the join in hand: the registers that each has filled as the join wants.
    agreements: Vec<Mask<W>>,
    /// The last defs of variables in blocks that have been left behind, unless they are stored already.
    earlier_defs: Vec<(ValueId, DefSite)>,
    stored_at_all_defs: Vec<ValueId>,
    cold_stores: Table<ColdStoreId, ColdStore>,
}

pub struct Inputs<'a, const W: usize> {
    pub file: &'a RegisterFile,
    pub graph: &'a Graph,
    pub kinds: &'a [Kind<W>],
    pub journal: &'a Journal,
}

pub struct Walked<const W: usize> {
    pub written: Mask<W>,
    /// The registers that arguments arrive in.
    pub received: Mask<W>,
    /// Empty unless the journal is on.
    pub decisions: Vec<Decision>,
}

struct Walk<'a, const W: usize> {
    file: &'a RegisterFile,
    graph: &'a Graph,
    kinds: &'a [Kind<W>],
    blocks: &'a Table<NodeId, BlockInfo>,
    steps: &'a Table<StepId, Step>,
    ops: &'a Table<OpId, Op>,
    args: &'a [ValueId],
    first_args: &'a Table<EdgeId, u32>,
    loops: &'a [Span<Position>],
    has_strays: bool,
    first_edge_list: usize,

    values: &'a mut [ValueInfo],
    slots: &'a mut Slots,
    records: &'a mut [InstRecord],
    places: &'a mut [Place],
    buffers: &'a mut Walker<W>,
    registers: Registers<W>,
    /// By rank: the value that the constrained instruction in hand reads there, or moves there.
    readers: ByRank<ValueId, W>,
    written: Mask<W>,
    received: Mask<W>,
    log: Option<Box<Log>>,

    /// The block in hand, or the source of the edge in hand.
    block: NodeId,
    /// Where edits go.
    moment: Moment,
    /// Those not yet passed. The last is at no position.
    clobbers: &'a [Clobber],
    /// The position of the first of them that is hot.
    next_clobber: Position,
}

impl<const W: usize> Walker<W> {
    pub fn walk(
        &mut self,
        Inputs { file, graph, kinds, journal }: Inputs<'_, W>,
        notes: &mut Notes,
        slots: &mut Slots,
        allocation: &mut Allocation,
    ) -> Result<Walked<W>, Declined> {
        self.edits.clear();
        self.places_in_slots.clear();
        self.mover.clear();
        self.held.clear();
        self.exits.clear();
        self.entries.grow(graph.nodes.len(), joins::Entry::default());
        self.arrivals.clear();
        self.earlier_defs.clear();
        self.cold_stores.clear();
        self.stored_at_all_defs.clear();
        let mut walk = Walk {
            file,
            graph,
            kinds,
            blocks: &notes.blocks,
            steps: &notes.steps,
            ops: &notes.ops,
            args: &notes.args,
            first_args: &notes.first_args,
            loops: &notes.loops,
            has_strays: notes.has_strays,
            first_edge_list: allocation.first_edge_list(),
            values: &mut notes.values,
            slots,
            records: &mut allocation.insts,
            places: &mut allocation.places,
            buffers: self,
            registers: Registers::default(),
            readers: ByRank::all(ValueId::default()),
            written: Mask::EMPTY,
            received: Mask::EMPTY,
            log: journal.is_on().then(|| Box::new(Log::new(journal.subject()))),
            block: NodeId::ENTRY,
            moment: Moment::default(),
            clobbers: &notes.clobbers,
            next_clobber: notes.clobbers[0].next_hot,
        };
        walk.blocks().ok_or(Declined::Instruction)?;
        walk.store_variables();
        Ok(Walked { written: walk.written, received: walk.received, decisions: walk.finish_log() })
    }

    /// The edits, each with its list. Within a list they are in order.
    pub fn edits(&self) -> [&[(ListId, Move)]; 2] {
        self.edits.all()
    }

    /// The places that are left to fill in once slots have been shared, by their indices.
    pub fn places_in_slots(&self) -> &[(u32, SlotId)] {
        &self.places_in_slots
    }
}

/// Here and in the other files, `None` means that an instruction's operands found no registers.
impl<'a, const W: usize> Walk<'a, W> {
    #[inline(never)]
    fn blocks(&mut self) -> Option<()> {
        // The block at whose exit the registers were as they are now.
        let mut state_of = None;
        for (id, node) in self.graph.nodes.entries() {
            let block = &self.blocks[id];
            let is_plain_entry = node.ways_in == 1 && node.loop_end == 0 && block.params.is_empty();
            match self.graph.edges_into(id).next() {
                Some((_, source)) if is_plain_entry && block.steps.is_empty() => {
                    self.buffers.exits.push(self.buffers.exits[source]);
                    if node.has_backward_edge {
                        self.close_loops(id);
                        state_of = None;
                    } else if state_of == Some(source) && node.edges.len() > 1 {
                        state_of = Some(id);
                    }
                    continue;
                }
                Some((_, source)) if is_plain_entry && state_of == Some(source) => {}
                Some((_, source)) if is_plain_entry => self.restore(self.buffers.exits[source], block.start),
                None if is_plain_entry => {}
                _ => self.enter_join(id),
            }
            self.block = id;
            for step in &self.steps[block.steps] {
                self.step(step)?;
            }
            let exit = if node.edges.is_empty() { Saved::default() } else { self.save(block.end) };
            self.buffers.exits.push(exit);
            state_of = Some(id);
            if node.has_backward_edge {
                self.close_loops(id);
                state_of = None;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn step(&mut self, step: &Step) -> Option<()> {
        self.moment = Moment { list: ListId::new(Side::before(step.inst).list()), position: step.position };
        if !step.flags.is_empty() | self.has_strays {
            if step.is(StepFlags::READS_HOMES) {
                self.write_back_all();
            }
            if step.flags == StepFlags::COPY && !self.has_strays {
                return self.copy(step);
            }
            if step.flags != StepFlags::READS_HOMES || self.has_strays {
                return self.constrained(step);
            }
        }
        self.plain(step)
    }

    /// A step's uses and its defs.
    #[inline]
    fn ops_of(&self, step: &Step) -> (&'a [Op], &'a [Op]) {
        let ops: &'a [Op] = self.ops;
        let use_count = usize::from(step.use_count);
        ops[step.first_op.index()..][..use_count + usize::from(step.def_count)].split_at(use_count)
    }

    #[inline]
    fn info(&self, value: ValueId) -> &ValueInfo {
        &self.values[value.index()]
    }

    #[inline]
    fn info_mut(&mut self, value: ValueId) -> &mut ValueInfo {
        &mut self.values[value.index()]
    }

    #[inline]
    fn kind(&self, value: ValueId) -> &'a Kind<W> {
        &self.kinds[usize::from(self.info(value).kind)]
    }

    #[inline]
    fn set_place(&mut self, step: &Step, op: &Op, location: Location) {
        let index = step.first_place as usize + usize::from(op.operand);
        match location {
            Location::Reg(reg) => self.places[index] = Place::Reg(self.file.reg_within::<W>(reg)),
            Location::Slot(slot) => self.buffers.places_in_slots.push((index as u32, slot)),
            _ => unreachable!("the scan places the constants that need no register"),
        }
    }
}
