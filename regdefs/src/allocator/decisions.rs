//! The log of decisions, which the phases write as they make them. It costs one test per decision when it is off.

use alloc::vec::Vec;

use crate::{Block, Class, Inst, Reg, Value};

/// One thing that the allocator decided. [`Allocator::decisions`](crate::Allocator::decisions) lists them in the
/// order in which they were made. Costs are in the units of the description's `[[moves]]`, times frequency.
///
/// The plan decides for a whole *web*, the values that can share one place, and names one value of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Decision {
    /// A value's preferred class, and the wider one that it takes before memory. Either is `None` if no class has
    /// just those registers.
    Classes { value: Value, preferred: Option<Class>, alternate: Option<Class> },
    /// These values were coalesced into one web.
    Web { values: Vec<Value> },
    /// The plan's decisions up to the next `Region` are for the loop with this header, or else for the whole
    /// function. A loop is crowded if the values that its hot path uses do not all fit in registers.
    Region { header: Option<Block>, is_crowded: bool },
    /// In a crowded loop, keeping a web in a register would save `benefit`, and giving that register up wherever
    /// it is needed more would cost `cost`. The web is kept if that is less.
    Weighed { value: Value, benefit: f32, cost: f32 },
    /// [`Strategy::Coloring`](crate::Strategy::Coloring) set a web aside, to choose after all that are pushed later.
    Pushed { value: Value, may_spill: bool },
    /// In the plan, a web chose among the free registers, by its `wishes`, the heaviest first. With none it would
    /// cost `benefit`. Only the subject of the log has `candidates`.
    Home { value: Value, benefit: f32, candidates: Vec<Candidate>, wishes: Vec<Wish>, home: Option<Reg> },
    /// [`Strategy::Coloring`](crate::Strategy::Coloring) then gave a web another register, which saves `gain`. Webs that
    /// were in its way have chosen again.
    Recolored { value: Value, home: Reg, gain: f32 },
    /// An instruction defined a value in a register, or had it brought there. Only the subject has `candidates`.
    Placed { inst: Inst, value: Value, reg: Reg, reason: Reason, candidates: Vec<Candidate> },
    /// A value had to leave its register, for another, or else for memory unless it is a constant.
    /// Without a `taker`, the instruction destroys it.
    Evicted { inst: Inst, value: Value, from: Reg, to: Option<Reg>, taker: Option<Value> },
    /// A value left its register before an instruction that sets the flags, since the code that needs them takes it.
    MadeWay { inst: Inst, value: Value, from: Reg, to: Option<Reg> },
    /// A value is stored wherever it is defined, since that runs less often than where it is evicted.
    StoredAtDefs { value: Value },
    /// [`Strategy::Fast`](crate::Strategy::Fast) left the whole function to the default strategy, for this reason.
    LeftToDefault { reason: &'static str },
    /// The prologue can wait until this block.
    SaveBlock { block: Block },
    /// A value, or the web that it names, would have taken more work than was left in a budget. The allocation is
    /// still right, but may cost more.
    BudgetSpent { what: Work, value: Value },
}

/// The work that has a budget, so that time stays in proportion to the size of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Past its budget, a value that reaches far counts as live everywhere, and the plan gives it no register.
    Liveness,
    /// Past its budget, a web with a long range is joined with no other.
    Coalescing,
    /// Past its budget, a web with a long range has no turn to choose a register.
    Planning,
}

/// How one register stood when a value chose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The register, or the first of a run.
    pub reg: Reg,
    /// What spoke for or against it.
    pub verdict: Verdict,
}

/// What spoke for or against a register.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Verdict {
    /// It was free. The cost is that of the wishes that it does not meet.
    Free { cost: f32 },
    /// The value would not survive this instruction there, and perhaps others. The cost is that of going round them.
    Destroyed { by: Inst, cost: f32 },
    /// Its save would cost this, which is more than the value would gain.
    NotWorthASave { cost: f32 },
    /// Another value has it.
    HeldBy(Value),
    /// This instruction's operand rules it out.
    NotAllowed { by: Inst },
}

/// Registers that a web would like, and what it costs to have another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wish {
    /// Why it would.
    pub reason: Reason,
    /// Those of the free registers that meet the wish.
    pub met_by: Vec<Reg>,
    /// The cost of any other.
    pub cost: f32,
}

/// Why some registers were preferred to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// An operand asks for the value there.
    Operand,
    /// A value that it is copied to or from is there.
    Copy,
    /// The plan gives it to the web, here or in the code around the loop.
    Home,
    /// It survives the calls and clobbers that the value crosses.
    Survives,
    /// It needs no further save.
    NoSave,
    /// Other values want the rest.
    Unwanted,
    /// It breaks up no free run that a wider value could use.
    KeepsRuns,
    /// The value there could be spared most cheaply.
    Eviction,
    /// It was set aside before the flags were set, so that no edit stands where they are live.
    Flags,
    /// It comes first in the allocation order.
    Order,
}

#[derive(Default)]
pub struct Journal {
    /// Present while the log is on.
    entries: Option<Vec<Decision>>,
    subject: Option<Value>,
    /// Whether the walk is putting operands in place before the flags are set.
    pub is_gathering: bool,
}

impl Journal {
    /// A log that is on. Details that would be too many for every value are kept for `subject`.
    pub fn on(subject: Option<Value>) -> Self {
        Self { entries: Some(Vec::new()), subject, is_gathering: false }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.entries.is_some()
    }

    /// Forgets the decisions so far.
    pub fn restart(&mut self) {
        self.entries.iter_mut().for_each(Vec::clear);
        self.is_gathering = false;
    }

    pub fn subject(&self) -> Option<Value> {
        self.subject
    }

    #[inline(always)]
    pub fn record(&mut self, decision: impl FnOnce() -> Decision) {
        #[cold]
        #[inline(never)]
        fn push(entries: &mut Vec<Decision>, is_gathering: bool, decision: impl FnOnce() -> Decision) {
            entries.push(match decision() {
                Decision::Evicted { inst, value, from, to, .. } if is_gathering => {
                    Decision::MadeWay { inst, value, from, to }
                }
                Decision::Placed { inst, value, reg, candidates, .. } if is_gathering => {
                    Decision::Placed { inst, value, reg, reason: Reason::Flags, candidates }
                }
                other => other,
            });
        }
        if let Some(entries) = &mut self.entries {
            push(entries, self.is_gathering, decision);
        }
    }

    pub fn into_decisions(self) -> Vec<Decision> {
        self.entries.unwrap_or_default()
    }
}
