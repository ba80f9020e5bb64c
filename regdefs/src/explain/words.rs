//! The sentences of an explanation.
//!
//! Promises: names appear as in the text form, and no list is longer than a screen or two.

use alloc::{collections::BTreeMap, format, string::String, string::ToString, vec::Vec};

use super::demands::Demand;
use crate::function::clobbers;
use crate::text::Printer;
use crate::{
    Candidate, Class, Constraint, Decision, Function, Inst, Locations, Operand, Place, Reason, Reg, Target,
    Value, Verdict, Work,
};

/// Where a list of values, and one of regions, stays or spills, is cut short.
const MOST_NAMES: usize = 64;
const MOST_LINES: usize = 32;

pub struct Words<'a, const W: usize, F> {
    target: &'a Target<W>,
    function: &'a F,
    printer: Printer<'a, W, F>,
    subject: Value,
}

impl<'a, const W: usize, F: Function> Words<'a, W, F> {
    pub fn new(target: &'a Target<W>, function: &'a F, subject: Value) -> Self {
        Self { target, function, printer: Printer::new(target, function, None), subject }
    }

    /// Whether the function mentions the value to explain.
    pub fn has_subject(&self) -> bool {
        self.printer.mentions(self.subject)
    }

    pub fn classes(&self, preferred: Option<Class>, alternate: Option<Class>) -> String {
        let name =
            |class: Option<Class>| class.map_or("any register", |it| self.target.machine().class_name(it));
        let fallback = if self.is_made_again(self.subject) {
            "to be made again"
        } else if preferred == alternate {
            "memory"
        } else {
            name(alternate)
        };
        format!(" prefers {}, then {fallback}.\n", name(preferred))
    }

    /// What one region's plan decided for the subject's web, which is in order.
    pub fn plan(&self, region: &[Decision], web: &[Value]) -> String {
        let Some(&Decision::Region { header, .. }) = region.first() else { return String::new() };
        let place = header.map_or("the function".into(), |header| format!("the loop at {header}"));
        let mut text = String::new();
        let mut turn = 0;
        for decision in region {
            turn += usize::from(matches!(decision, Decision::Home { .. }));
            match decision {
                &Decision::Weighed { value, benefit, cost } if web.binary_search(&value).is_ok() => {
                    text += &if cost < benefit {
                        format!(
                            "In {place}, which is crowded, a register saves it {benefit}, and making way costs it {cost}.\n"
                        )
                    } else {
                        format!(
                            "In {place}, which is crowded, making way would cost all the {benefit} that a register saves it.\n"
                        )
                    };
                }
                Decision::Home { value, benefit, candidates, wishes, home }
                    if web.binary_search(value).is_ok() =>
                {
                    let reg = home.map_or("none".into(), |reg| self.reg(reg));
                    text += &format!(
                        "In {place} a register saves it {benefit}. At turn {turn} of the plan it got {reg}:\n"
                    );
                    text += &self.candidates(candidates);
                    for wish in wishes {
                        let regs = joined(wish.met_by.iter().map(|&reg| self.reg(reg)));
                        text += &format!(
                            "It wished for {regs} at a cost of {}, as {}.\n",
                            wish.cost,
                            because(wish.reason)
                        );
                    }
                }
                &Decision::Recolored { value, home, gain } if web.binary_search(&value).is_ok() => {
                    text += &format!("Recolouring then gave it {}, which saves {gain}.\n", self.reg(home));
                }
                _ => {}
            }
        }
        text
    }

    /// For a value that had no turn in the plan.
    pub fn first_place(&self, decisions: &[Decision]) -> String {
        let first = decisions.iter().find_map(|decision| match decision {
            Decision::Placed { inst, value, reg, reason, candidates } if *value == self.subject => {
                let heading =
                    format!("At {} it got {}, as {}:\n", self.inst(*inst), self.reg(*reg), because(*reason));
                Some(heading + &self.candidates(candidates))
            }
            _ => None,
        });
        format!(
            "It had no turn in the plan. {}",
            first.as_deref().unwrap_or("No instruction put it in a register.\n")
        )
    }

    /// A line for each verdict, the most hopeful first. Registers that the log leaves out were never considered.
    fn candidates(&self, candidates: &[Candidate]) -> String {
        let target = self.target;
        let verdict = |reg: Reg| match candidates.iter().find(|it| it.reg == reg).map(|it| it.verdict) {
            Some(Verdict::Free { cost }) => (0, cost.to_bits(), format!("free, cost {cost}")),
            Some(Verdict::Destroyed { by, cost }) => {
                (1, 0, format!("destroyed by {}, cost {cost}", self.inst(by)))
            }
            Some(Verdict::NotWorthASave { cost }) => (2, 0, format!("not worth a save, cost {cost}")),
            Some(Verdict::HeldBy(holder)) => (3, 0, format!("held by {}", self.name(holder))),
            Some(Verdict::NotAllowed { by }) => (4, 0, format!("not allowed by {}", self.inst(by))),
            None if !target.run(self.subject.ty, reg).with(reg).is_disjoint(target.fixed()) => {
                (7, 0, "fixed".into())
            }
            None if target.span(self.subject.ty, reg) == 0 => (6, 0, "the type does not fit".into()),
            None => (5, 0, "outside its class".into()),
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &reg in target.alloc_order().iter().filter(|&&reg| target.exists(reg)) {
            groups.entry(verdict(reg)).or_default().push(self.reg(reg));
        }
        groups.iter().map(|((.., why), regs)| format!("    {why}: {}\n", regs.join(", "))).collect()
    }

    pub fn stays(&self, locations: &Locations) -> String {
        let mut stays = Vec::from_iter(locations.ranges_of(self.subject));
        stays.sort_by_key(|stay| stay.insts.first());
        let lines = stays.iter().map(|stay| match (self.place(stay.place), stay.insts) {
            (place, &[first, .., last]) => {
                format!("It is in {place} from {} to {}.\n", self.inst(first), self.inst(last))
            }
            (place, only) => format!("It is in {place} at {}.\n", self.inst(only[0])),
        });
        abridged_lines(lines, "stays")
    }

    /// The decision, if the subject lost its last register by it or took another value's.
    pub fn spill(&self, decision: &Decision) -> Option<String> {
        if let &Decision::MadeWay { inst, value, to: None, .. } = decision {
            let sentence = || {
                let fate = self.fate(value);
                let value = self.name(value);
                let inst = self.inst(inst);
                format!("{value} {fate} before {inst}, to make room for the code that needs its flags.\n")
            };
            return (value == self.subject).then(sentence);
        }
        let &Decision::Evicted { inst, value, from, to: None, taker } = decision else { return None };
        (value == self.subject || taker == Some(self.subject)).then(|| match taker {
            Some(taker) => {
                format!(
                    "{} {} for {} at {}.\n",
                    self.name(value),
                    self.fate(value),
                    self.name(taker),
                    self.inst(inst)
                )
            }
            None if !self.destroys(inst, value, from) => {
                format!("{} {}, to make room at {}.\n", self.name(value), self.fate(value), self.inst(inst))
            }
            None => {
                format!(
                    "{} {}, as {} destroys its register.\n",
                    self.name(value),
                    self.fate(value),
                    self.inst(inst)
                )
            }
        })
    }

    /// Whether an instruction destroys a value's register: as a call, as a clobber, or by an operand that names it.
    fn destroys(&self, inst: Inst, value: Value, start: Reg) -> bool {
        let Self { target, function, .. } = *self;
        let run = target.run(value.ty, start);
        let writes_run = |operand: Operand| {
            operand.writes() && matches!(operand.constraint, Constraint::Reg(reg) if run.touches(reg))
        };
        function.call(inst).is_some_and(|callee| target.under(callee).clobbered(value.ty).contains(start))
            || !clobbers(function, inst).is_disjoint(run)
            || function.operands(inst).any(writes_run)
    }

    /// What becomes of a value that has no register left.
    fn fate(&self, value: Value) -> &'static str {
        if self.is_made_again(value) { "was dropped" } else { "was spilled" }
    }

    fn is_made_again(&self, value: Value) -> bool {
        self.function.constant(value).is_some() || self.function.address(value).is_some()
    }

    pub fn demand(&self, demand: Demand<W>) -> String {
        let across = |inst, why| format!("It can keep no register across {}, {why}.\n", self.inst(inst));
        match demand {
            Demand::SecondReturn(inst) => across(inst, "which returns twice"),
            Demand::RootInMemory(inst) => across(inst, "whose roots must be in memory"),
            Demand::HomeWritten(inst) => across(inst, "which may write its home"),
            Demand::Base { at, of } => {
                format!("It is a root at {}, as the base of {}.\n", self.inst(at), self.name(of))
            }
            Demand::EdgeClobbers { from, to, regs } => {
                let regs = abridged(regs.iter().map(|reg| self.target.machine().name(reg)));
                format!(
                    "It is needed in {to}, and the edge there from {} destroys {regs}.\n",
                    self.inst(from)
                )
            }
        }
    }

    pub fn turns(&self, region: &[Decision]) -> String {
        let turns = self.names(
            region
                .iter()
                .filter_map(|it| if let Decision::Home { value, .. } = it { Some(*value) } else { None }),
        );
        let pushes = abridged(region.iter().filter_map(|decision| match *decision {
            Decision::Pushed { value, may_spill } => {
                Some(self.name(value) + if may_spill { " (may spill)" } else { "" })
            }
            _ => None,
        }));
        match (pushes.is_empty(), turns.is_empty()) {
            (false, _) => format!("Pushed: {pushes}\nPopped: {turns}\n"),
            (true, false) => format!("Turns: {turns}\n"),
            (true, true) => turns,
        }
    }

    pub fn name(&self, value: Value) -> String {
        self.printer.value(value).to_string()
    }

    pub fn names(&self, values: impl Iterator<Item = Value>) -> String {
        abridged(values.map(|value| self.printer.value(value)))
    }

    fn reg(&self, reg: Reg) -> String {
        self.place(Place::Reg(reg))
    }

    fn place(&self, place: Place) -> String {
        self.printer.place(place, Some(self.subject.ty)).to_string()
    }

    fn inst(&self, inst: Inst) -> String {
        format!("{inst} ({})", self.function.inst_name(inst).escape_debug())
    }
}

/// A sentence for each budget that had nothing left for the subject's web, which is in order.
pub fn spent_budgets(decisions: &[Decision], web: &[Value]) -> String {
    let is_spent = |work| {
        decisions.iter().any(|decision| {
            matches!(decision, Decision::BudgetSpent { what, value } if *what == work && web.binary_search(value).is_ok())
        })
    };
    let sentences = [
        (
            Work::Liveness,
            "The budget for liveness ran out, so it counts as live everywhere and the plan gives it no register.\n",
        ),
        (
            Work::Coalescing,
            "The budget for coalescing ran out, so its web was not joined with every other that it could be.\n",
        ),
        (Work::Planning, "The budget for planning ran out, so it missed a turn to choose a register.\n"),
    ];
    sentences.into_iter().filter(|&(work, _)| is_spent(work)).map(|(_, sentence)| sentence).collect()
}

fn because(reason: Reason) -> &'static str {
    match reason {
        Reason::Operand => "an operand asks for that",
        Reason::Copy => "a value that it is copied to or from is there",
        Reason::Home => "the plan has it there in the code around",
        Reason::Survives => "that survives the calls that it crosses",
        Reason::NoSave => "that needs no further save",
        Reason::Unwanted => "other values want the rest",
        Reason::KeepsRuns => "that leaves runs whole for wider values",
        Reason::Eviction => "the value there could best give way",
        Reason::Flags => "that was set aside before the flags were set",
        Reason::Order => "that comes first in the allocation order",
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn abridged(mut names: impl Iterator<Item: ToString>) -> String {
    let shown = joined(names.by_ref().take(MOST_NAMES).map(|name| name.to_string()));
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Each item ends its own line. `what` says what they are.
pub fn abridged_lines(mut items: impl Iterator<Item = String>, what: &str) -> String {
    let shown = String::from_iter(items.by_ref().take(MOST_LINES));
    match items.count() {
        0 => shown,
        more => format!("{shown}Further {what}, not shown: {more}.\n"),
    }
}
