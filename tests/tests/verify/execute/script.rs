//! The code that a client would emit, in order: a frame's listing, or an allocation's own steps.

use std::collections::HashMap;

use regdefs::{
    Allocation, Block, Code, Edit, FrameStep, Function, Inst, Label, Listing, LiveRegisters, RegSet, Slot,
    SlotAccess, Target,
};

use crate::case::Case;
use crate::program::Program;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// With no steps where no frame is laid out.
    Prologue(&'a [FrameStep]),
    Epilogue(&'a [FrameStep]),
    Step(&'a FrameStep),
    /// A listing gives an address in place of the edit's slot, or for a constant that is one.
    Edit(Edit, Option<SlotAccess>),
    Inst {
        inst: Inst,
        framed: bool,
    },
    Jump(Label),
}

#[derive(Default)]
pub struct Script<'a, const W: usize> {
    /// Each with the flags that are live before it.
    pub items: Vec<(Item<'a>, RegSet<W>)>,
    pub labels: HashMap<Label, usize>,
    /// By block and successor, where the terminator goes.
    pub targets: HashMap<Block, Vec<Label>>,
}

impl<'a, const W: usize> Script<'a, W> {
    pub fn of_listing(target: &Target<W>, listing: &Listing<'a, Program>) -> Result<Self, String> {
        const NO_SLOT: Slot = Slot::Spill(u32::MAX);
        let mut script = Self::default();
        let mut falls_into = None;
        for (code, live) in listing.with_live(target) {
            if falls_into.take().is_some_and(|label| code != Code::Label(label)) {
                return Err("a branch is told that it falls into a label that does not follow it".into());
            }
            let item = match code {
                Code::Label(label) => {
                    script.label(label);
                    continue;
                }
                Code::Unwind(_) => continue,
                Code::Prologue(steps) => Item::Prologue(steps),
                Code::Epilogue(steps) => Item::Epilogue(steps),
                Code::Step(step) => Item::Step(step),
                Code::Inst { inst, framed } => Item::Inst { inst, framed },
                Code::Branch { inst, framed, block, next } => {
                    script.targets.insert(block, listing.targets(block).collect());
                    falls_into = next;
                    Item::Inst { inst, framed }
                }
                Code::Jump(label) => Item::Jump(label),
                Code::Move { ty, from, to } => Item::Edit(Edit::Move { ty, from, to }, None),
                Code::Load { ty, from, to } => Item::Edit(Edit::Load { ty, from: NO_SLOT, to }, Some(from)),
                Code::Store { ty, from, to } => Item::Edit(Edit::Store { ty, from, to: NO_SLOT }, Some(to)),
                Code::Remat { value, to } => {
                    Item::Edit(Edit::Remat { value, to }, listing.address(value, to))
                }
            };
            script.items.push((item, live));
        }
        Ok(script)
    }

    /// As the manual says to emit an allocation without a frame, with a block for each edge.
    pub fn of_steps(target: &Target<W>, case: &Case, allocation: &Allocation) -> Result<Self, String> {
        let program = &case.program;
        let live = LiveRegisters::new(target, program);
        let save_block = allocation.save_block();
        let is_unframed = reached_before(program, save_block);
        let mut script = Self::default();
        for block in case.blocks() {
            let framed = !is_unframed[block.0 as usize];
            let prologue = (block == save_block).then_some((Item::Prologue(&[]), RegSet::EMPTY));
            // The entry's prologue runs once, even if the entry is in a loop.
            let is_entry = block == program.entry();
            script.items.extend(prologue.filter(|_| is_entry));
            script.label(Label::Block(block));
            script.items.extend(prologue.filter(|_| !is_entry));
            for inst in program.insts(block) {
                script.edits(allocation.before(inst), live.before(inst));
                script.items.push((Item::Inst { inst, framed }, RegSet::EMPTY));
                script.edits(allocation.after(inst), live.after(inst));
            }
            for (edge, to) in program.successors(block).enumerate() {
                let label = Label::Edge(block, edge as u32);
                script.targets.entry(block).or_default().push(label);
                script.label(label);
                script.edits(allocation.on_edge(block, edge), live.on_edge(block, edge));
                if framed && is_unframed[to.0 as usize] {
                    script.items.push((Item::Epilogue(&[]), RegSet::EMPTY));
                }
                script.items.push((Item::Jump(Label::Block(to)), RegSet::EMPTY));
                if !program.can_split(block, edge) && script.items.len() > script.labels[&label] + 1 {
                    return Err(format!("an edge that cannot be split has code; {block}, edge {edge}"));
                }
            }
        }
        Ok(script)
    }

    fn label(&mut self, label: Label) {
        self.labels.insert(label, self.items.len());
    }

    fn edits(&mut self, edits: &[Edit], live: RegSet<W>) {
        self.items.extend(edits.iter().map(|&edit| (Item::Edit(edit, None), live)));
    }
}

/// By block, whether the entry reaches it without passing `save_block`.
fn reached_before(program: &Program, save_block: Block) -> Vec<bool> {
    let mut is_reached = vec![false; program.blocks.len()];
    let mut waiting = vec![program.entry()];
    while let Some(block) = waiting.pop() {
        if block != save_block && !std::mem::replace(&mut is_reached[block.0 as usize], true) {
            waiting.extend(program.successors(block));
        }
    }
    is_reached
}
