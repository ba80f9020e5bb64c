//! [`Strategy::Fast`](crate::Strategy::Fast): one scan of the function, and one walk that places its operands.
//!
//! 1. `graph` orders the blocks so that each follows a predecessor, and finds the loops.
//! 2. `scan` reads each instruction once. It gives each value one interval and a hint, and each operand the position of
//!    its value's next use. `notes` has those records.
//! 3. `walk` goes through the blocks in the same order, and treats the registers as a cache of the values.
//!
//! The idea that makes this enough is that **eviction is free**. A value that loses its register is simply forgotten.
//! Only if it is loaded later does it get a slot, and a store just after its def:
//!
//! ```text
//! %a = make        rax = make
//!                  store rax, slot0    <- added when the walk makes the load below
//! %b = make        rcx = make
//! call             call                   forgets %a and %b
//!                  load slot0, rax
//! ret %a           ret rax
//! ```
//!
//! So the intervals may be too long, or a hint wrong, and the code is still right. Only the sharing of slots relies on
//! an interval, which must cover every point at which its value is live.
//!
//! Whatever is malformed, or needs more than these rules, is [declined](Declined), and the default strategy takes the
//! whole function. That is why no error is made here, and why both give the same ones.

mod dominators;
mod graph;
mod notes;
mod scan;
mod walk;

use alloc::{boxed::Box, vec::Vec};

use self::graph::Graph;
use self::notes::{Kind, Notes, ValueInfo};
use self::scan::Scanner;
use self::walk::Walker;
use super::decisions::{Decision, Journal};
use super::moves::{Move, Slots};
use super::output;
use super::regfile::{Mask, RegisterFile};
use super::spill::SlotSharing;
use super::table::EntityRef;
use super::{Options, Outline};
use crate::{Allocation, Block, Function, Place, Slot, Target, Value};

/// A set of registers in the scan. Types whose registers do not all fit are declined.
type Regs = Mask<2>;

/// The most blocks, instructions, values, edges or operands. It is within each of the default strategy's limits.
const MAX_COUNT: usize = 1 << 24;

/// Why a function is left to the default strategy.
// As wide as the numbers beside which it is returned, so that such a result is a pair of registers.
#[derive(Clone, Copy, Debug)]
#[repr(u16)]
pub enum Declined {
    Malformed,
    TooLarge,
    Type,
    Refinement,
    Register,
    Flags,
    StackMaps,
    ReturnsTwice,
    Edge,
    Unreachable,
    Home,
    Instruction,
}

impl Declined {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Malformed => "it is malformed",
            Self::TooLarge => "it is too large",
            Self::Type => "a type takes several registers, or lacks a direct move, load or store",
            Self::Refinement => "an operand is a part, prefers a tie or is on one edge",
            Self::Register => "an operand asks for registers that its value cannot reach in one edit",
            Self::Flags => "it reads a register that edits destroy",
            Self::StackMaps => "it has references or safepoints",
            Self::ReturnsTwice => "an instruction returns twice",
            Self::Edge => "an edge cannot be split, or has clobbers",
            Self::Unreachable => "a block with parameters cannot be reached",
            Self::Home => "a parameter has a home, or an operand may overwrite one",
            Self::Instruction => "an instruction's operands need a search",
        }
    }
}

#[inline]
fn require(holds: bool, otherwise: Declined) -> Result<(), Declined> {
    #[cold]
    fn rarely() {}
    if holds {
        return Ok(());
    }
    rarely();
    Err(otherwise)
}

/// The results and buffers of the passes, kept between functions.
#[derive(Default)]
pub struct TwoPass {
    graph: Graph,
    scanner: Scanner,
    notes: Notes,
    slots: Slots,
    /// Nearly all functions have their registers in the first word of a set, which is quicker.
    narrow: SecondPass<1>,
    wide: Option<Box<SecondPass<2>>>,
}

/// The walk and the output, for sets of `W` words.
#[derive(Default)]
struct SecondPass<const W: usize> {
    kinds: Vec<Kind<W>>,
    walker: Walker<W>,
}

/// What the passes share with the other strategies.
pub struct Shared<'a> {
    pub file: &'a mut RegisterFile,
    pub sharing: &'a mut SlotSharing,
    pub allocation: &'a mut Allocation,
    pub journal: &'a mut Journal,
}

impl TwoPass {
    /// If it declines, the allocation is left unfinished, and the journal as it was.
    #[inline]
    pub fn run<const M: usize>(
        &mut self,
        target: &Target<M>,
        function: &impl Function,
        options: &Options<'_>,
        shared: Shared<'_>,
    ) -> Result<(), Declined> {
        let counts = [function.block_count(), function.inst_count(), function.value_count()];
        require(counts.iter().all(|&count| count <= MAX_COUNT), Declined::TooLarge)?;
        self.graph.read(function, shared.allocation)?;
        self.slots.clear();
        let outputs = scan::Outputs {
            file: shared.file,
            notes: &mut self.notes,
            slots: &mut self.slots,
            allocation: shared.allocation,
        };
        self.scanner.scan(target, function, &self.graph, outputs)?;
        self.allocate(options, shared)
    }

    /// Not generic, so it is compiled once, with this crate's own settings.
    #[inline(never)]
    fn allocate(&mut self, options: &Options<'_>, shared: Shared<'_>) -> Result<(), Declined> {
        let Self { graph, notes, slots, .. } = self;
        if notes.kinds.iter().all(|kind| kind.direct.0[1] == 0) {
            self.narrow.run(graph, notes, slots, options, shared)
        } else {
            self.wide.get_or_insert_default().run(graph, notes, slots, options, shared)
        }
    }

    #[inline]
    pub fn outline(&self) -> Outline {
        Outline {
            may_call: self.notes.clobbers.iter().any(|clobber| clobber.call.expand().is_some()),
            may_name_places: self.scanner.has_settled_places(),
        }
    }

    /// The frequency of each block of the latest function, the entry first.
    pub fn frequencies(&self) -> impl Iterator<Item = (Block, f32)> {
        self.graph.nodes.iter().map(|node| (node.client, node.frequency))
    }

    /// Whether there are several ways into a block of the latest function, of which the function's start is one.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub fn is_join(&self, block: Block) -> bool {
        self.graph.nodes[self.graph.id_of(block)].ways_in > 1
    }

    /// Whether the latest function has an edge from a fork to a join.
    #[cfg(feature = "regalloc2")]
    pub fn has_critical_edge(&self) -> bool {
        self.notes.has_critical_edge
    }
}

impl<const W: usize> SecondPass<W> {
    #[inline(never)]
    fn run(
        &mut self,
        graph: &Graph,
        notes: &mut Notes,
        slots: &mut Slots,
        options: &Options<'_>,
        Shared { file, sharing, allocation, journal }: Shared<'_>,
    ) -> Result<(), Declined> {
        self.kinds.clear();
        self.kinds.extend(notes.kinds.iter().map(|kind| kind.among(&notes.clobbers, file)));
        let inputs = walk::Inputs { file, graph, kinds: &self.kinds, journal };
        let walked = self.walker.walk(inputs, notes, slots, allocation)?;

        sharing.share(file, slots, options.mixes_slots, &mut allocation.slots);
        for &(index, slot) in self.walker.places_in_slots() {
            allocation.places[index as usize] = Place::Slot(sharing.final_slot(slot));
        }
        self.write_edits(&notes.values, file, sharing.final_slots(), allocation);
        if options.lists_registers {
            output::list_registers(file, walked.written, walked.received, &notes.destroyed, allocation);
        }
        allocation.roots.clear();
        allocation.safepoints.clear();
        allocation.late_save_block = None;
        if journal.is_on() {
            record(walked.decisions, allocation.save_block(), journal);
        }
        Ok(())
    }

    #[inline(never)]
    fn write_edits(
        &self,
        values: &[ValueInfo],
        file: &RegisterFile,
        slots: &[Slot],
        allocation: &mut Allocation,
    ) {
        let kinds = &self.kinds[..];
        let final_edit = |&(_, made): &(_, Move)| {
            let ty = kinds[usize::from(values[made.value.index()].kind)].ty;
            let value = Value::new(made.value.as_u32(), ty);
            let reg = |rank| file.reg_within::<W>(rank);
            made.edit_of(value, reg, |slot| slots[slot.index()], |_| unreachable!("no move has such an end"))
        };
        output::sort_edits(
            &self.walker.edits(),
            |edit| edit.0.index(),
            allocation.list_count(),
            final_edit,
            allocation,
        );
    }
}

#[cold]
fn record(decisions: Vec<Decision>, save_block: Block, journal: &mut Journal) {
    decisions.into_iter().for_each(|decision| journal.record(|| decision));
    journal.record(|| Decision::SaveBlock { block: save_block });
}
