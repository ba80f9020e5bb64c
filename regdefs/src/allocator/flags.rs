//! What the phases ask about *the flags*: the registers that some edit destroys and the function reads.
//!
//! A *stretch* is the code from an instruction that sets the flags, its *setter*, to the last that needs them. An
//! edit that would destroy them is kept out of a stretch in three ways, in this order:
//!
//! 1. `lower/flags` asks for all the stretch's operands at once, so that their edits precede the setter.
//! 2. An edit that is still needed stands if its rule has a sparing form.
//! 3. Otherwise the router goes round it, by edits that do no harm, or fails.

use alloc::{vec, vec::Vec};

use crate::function::{blocks, insts};
use crate::{Block, Edit, Error, Function, Inst, LiveRegisters, RegSet, Site, Target};

/// What is done for flags that edits would destroy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlagCare {
    /// A stretch's operands are put in place before its setter, and any other edit takes a route that spares them.
    Gather,
    /// Only the latter.
    Spare,
    /// Nothing. The result serves only to tell whether the flags are the cause of an error.
    Ignore,
}

/// Where in the client's code a list of edits stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Before(Inst),
    After(Inst),
    Edge(Block, u32),
    /// The edits of an edge that cannot be split, which precede all others of its target's first instruction.
    Head(Inst),
}

/// What an edit would do to the flags at some place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    None,
    /// It must take its sparing form.
    Dearer,
    /// It has no such form, and so cannot stand there.
    Fatal,
}

/// Hides the size of the machine's sets from the phases.
pub trait FlagFacts {
    fn are_live(&self, anchor: Anchor) -> bool;

    /// The setter of the stretch that an instruction is in, if that is in its own block.
    fn setter(&self, inst: Inst) -> Option<Inst>;

    fn harm(&self, edit: Edit, anchor: Anchor) -> Harm;

    /// Restates the failure to find a route, where it is the flags that bar the way.
    fn blame(&self, error: Error) -> Error;
}

pub struct FlagAnalysis<const M: usize> {
    target: Target<M>,
    destroyed: RegSet<M>,
    live: LiveRegisters<M>,
    /// By instruction.
    setters: Vec<Option<Inst>>,
}

impl<const M: usize> FlagAnalysis<M> {
    /// Needs: the function has been read. Gives nothing unless it names a register that some edit destroys.
    #[inline(never)]
    pub fn new(target: &Target<M>, function: &impl Function) -> Result<Option<Self>, Error> {
        let destroyed = target.destroyed_by_edits();
        let mut is_read = false;
        for inst in insts(function) {
            for (position, operand) in function.operands(inst).enumerate() {
                if operand.named_registers(target).is_disjoint(destroyed) {
                    continue;
                }
                if operand.value.is_some() {
                    let reason = "edits destroy this register, so it cannot hold a value";
                    return Err(Error::Malformed { site: Site::Operand(inst, position), reason });
                }
                is_read |= operand.reads();
            }
        }
        if !is_read {
            return Ok(None);
        }
        let live = LiveRegisters::new(target, function);
        let mut setters = vec![None; function.inst_count()];
        for block in blocks(function) {
            let mut setter = None;
            for inst in function.insts(block) {
                if live.before(inst).is_disjoint(destroyed) {
                    setter = (!live.after(inst).is_disjoint(destroyed)).then_some(inst);
                }
                setters[inst.0 as usize] = setter;
            }
        }
        Ok(Some(Self { target: *target, destroyed, live, setters }))
    }

    fn live_at(&self, anchor: Anchor) -> RegSet<M> {
        match anchor {
            Anchor::Before(inst) | Anchor::Head(inst) => self.live.before(inst),
            Anchor::After(inst) => self.live.after(inst),
            Anchor::Edge(block, successor) => self.live.on_edge(block, successor as usize),
        }
    }
}

impl<const M: usize> FlagFacts for FlagAnalysis<M> {
    fn blame(&self, error: Error) -> Error {
        let Error::NoRoute { site, value } = error else { return error };
        let live = match site {
            Site::Inst(inst) => self.live.before(inst) | self.live.after(inst),
            Site::Edge(block, successor) => self.live.on_edge(block, successor),
            _ => RegSet::EMPTY,
        };
        match (live & self.target.destroyed_with_no_other_form()).first() {
            Some(reg) => Error::DestroysLive { site, value, reg, name: self.target.machine().name(reg) },
            None => error,
        }
    }

    fn are_live(&self, anchor: Anchor) -> bool {
        !self.live_at(anchor).is_disjoint(self.destroyed)
    }

    fn setter(&self, inst: Inst) -> Option<Inst> {
        self.setters[inst.0 as usize]
    }

    fn harm(&self, edit: Edit, anchor: Anchor) -> Harm {
        match edit.rule(&self.target).filter(|rule| rule.must_spare(self.live_at(anchor))) {
            None => Harm::None,
            Some(rule) if rule.sparing_cost.is_some() => Harm::Dearer,
            Some(_) => Harm::Fatal,
        }
    }
}
