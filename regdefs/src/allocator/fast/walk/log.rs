//! Records the walk's decisions, if the journal is on. They reach the journal only if the function is not declined.

use alloc::vec::Vec;

use super::Walk;
use crate::allocator::decisions::{Candidate, Decision, Reason, Verdict};
use crate::allocator::fast::notes::ValueFlags;
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::EntityRef;
use crate::{Inst, Value};

pub struct Log {
    subject: Option<Value>,
    decisions: Vec<Decision>,
    stored: Vec<ValueId>,
}

impl Log {
    pub fn new(subject: Option<Value>) -> Self {
        Self { subject, decisions: Vec::new(), stored: Vec::new() }
    }
}

impl<const W: usize> Walk<'_, W> {
    /// Needs: nothing has changed since the value got this one of `allowed`.
    #[inline]
    pub(super) fn log_choice(&mut self, value: ValueId, reg: Rank, allowed: Mask<W>) {
        if self.log.is_some() {
            self.record_choice(value, reg, allowed);
        }
    }

    /// The value in `from` goes to another register, or is forgotten.
    #[inline]
    pub(super) fn log_eviction(&mut self, from: Rank, to: Option<Rank>, taker: Option<ValueId>) {
        if self.log.is_some() {
            self.record_eviction(from, to, taker);
        }
    }

    #[inline]
    pub(super) fn log_store(&mut self, value: ValueId) {
        if let Some(log) = &mut self.log {
            log.stored.push(value);
        }
    }

    #[cold]
    fn record_choice(&mut self, value: ValueId, reg: Rank, allowed: Mask<W>) {
        let info = self.info(value);
        let free = allowed - self.registers.occupied;
        let safe = free.prefer(self.safe(info, self.kind(value)));
        let reason = match () {
            _ if allowed.is_single() => Reason::Operand,
            _ if free.is_empty() => Reason::Eviction,
            _ if self.hinted(info).has(reg) && info.hint.is_some() => Reason::Operand,
            _ if self.hinted(info).has(reg) => Reason::Copy,
            _ if safe != free => Reason::Survives,
            _ => Reason::Order,
        };
        let client = self.client(value);
        let is_subject = self.log.as_ref().is_some_and(|log| log.subject == Some(client));
        let considered = if is_subject { self.kind(value).default | allowed } else { Mask::EMPTY };
        let candidate =
            |own| Candidate { reg: self.file.reg(own), verdict: self.verdict(value, own, allowed, reg) };
        let candidates = considered.into_iter().map(candidate).collect();
        let reg = self.file.reg(reg);
        self.record(Decision::Placed { inst: self.inst(), value: client, reg, reason, candidates });
    }

    fn verdict(&self, value: ValueId, reg: Rank, allowed: Mask<W>, chosen: Rank) -> Verdict {
        let prices = self.file.prices(self.kind(value).id);
        let end = self.info(value).end;
        let mut crossed = self.clobbers.iter().take_while(|clobber| clobber.position < end);
        if self.registers.occupied.has(reg) && !(reg == chosen && allowed.is_single()) {
            Verdict::HeldBy(self.client(self.registers.holder(reg)))
        } else if !allowed.has(reg) {
            Verdict::NotAllowed { by: self.inst() }
        } else if let Some(clobber) =
            crossed.find(|clobber| clobber.destroys(self.kind(value), self.file).has(reg))
        {
            let step = self.steps.partition_point(|step| step.position < clobber.position);
            Verdict::Destroyed { by: (**self.steps)[step].inst, cost: prices.store + prices.load }
        } else {
            let costs_a_save = (self.file.costly() - self.written).has(reg);
            Verdict::Free { cost: if costs_a_save { prices.save() } else { 0.0 } }
        }
    }

    #[cold]
    fn record_eviction(&mut self, from: Rank, to: Option<Rank>, taker: Option<ValueId>) {
        let value = self.registers.holder(from);
        if self.info(value).end > self.moment.position || self.registers.dirty.has(from) {
            self.record(Decision::Evicted {
                inst: self.inst(),
                value: self.client(value),
                from: self.file.reg(from),
                to: to.map(|to| self.file.reg(to)),
                taker: taker.map(|taker| self.client(taker)),
            });
        }
    }

    /// The decisions, in order. Needs: the walk is done.
    #[inline]
    pub(super) fn finish_log(&mut self) -> Vec<Decision> {
        self.log.take().map_or(Vec::new(), |log| self.complete(*log))
    }

    #[cold]
    fn complete(&self, Log { subject, mut decisions, mut stored }: Log) -> Vec<Decision> {
        // A value that was forgotten and never missed was dead, and so was not spilled.
        decisions.retain(|decision| match decision {
            Decision::Evicted { value, to: None, .. } => {
                let info = self.info(ValueId::from_u32(value.index));
                info.slot.is_some() || info.is(ValueFlags::CONSTANT)
            }
            _ => true,
        });
        stored.sort_unstable();
        stored.dedup();
        decisions
            .extend(stored.into_iter().map(|value| Decision::StoredAtDefs { value: self.client(value) }));
        let mentioned = self.ops.iter().skip(1).map(|op| op.value).chain(self.args.iter().copied());
        let mut placed = mentioned.filter(|&value| self.info(value).copy_of.is_none());
        if let Some(value) = placed.find(|&value| Some(self.client(value)) == subject) {
            let class = Some(self.file.ty(self.kind(value).id).default_class);
            decisions.insert(
                0,
                Decision::Classes { value: self.client(value), preferred: class, alternate: class },
            );
        }
        decisions
    }

    fn record(&mut self, decision: Decision) {
        if let Some(log) = &mut self.log {
            log.decisions.push(decision);
        }
    }

    fn client(&self, value: ValueId) -> Value {
        Value::new(value.as_u32(), self.kind(value).ty)
    }

    /// The instruction in hand, before which the edits now go.
    fn inst(&self) -> Inst {
        Inst(self.moment.list.index() as u32 / 2)
    }
}
