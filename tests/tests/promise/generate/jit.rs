//! What an optimising JIT puts on a hot path: guards, and instructions that may leave for a landing pad.

use regdefs::{Function, Operand, Safepoint};

use super::{Form, Generator, Join};
use crate::variables::{Asks, Scope};

/// A landing pad, and what all the edges to it have in common.
pub struct Pad {
    join: Join,
    is_for_calls: bool,
    /// The def that arrives along each edge.
    exception: Option<Operand>,
    /// Whether no register survives those edges.
    destroys_all: bool,
}

impl<const W: usize> Generator<'_, W> {
    /// Makes references of some variables, and gives others a home. In SSA form only a first value has that.
    pub(super) fn mark_variables(&mut self) {
        for (slot, variable) in (0..).zip(&self.variables).filter(|(_, it)| !it.is_constant) {
            match self.rng.u8(..8) {
                0 => self.function.set_reference(variable.value),
                1 => self.function.set_home(variable.value, slot),
                _ => {}
            }
        }
    }

    /// Records some variables, whether or not they fit.
    pub(super) fn guard(&mut self, scope: &Scope) {
        let is_late = self.rng.bool();
        let recorded = self.record(scope, is_late);
        self.forms.insert(if is_late { Form::LateGuard } else { Form::EarlyGuard });
        let guard = self.function.inst("guard", recorded);
        if self.rng.u8(..4) == 0 {
            guard.safepoint(Safepoint::SlotsOrRegisters);
            self.forms.insert(Form::GuardAtSafepoint);
        }
    }

    /// A call that records where some variables are once it has returned.
    pub(super) fn guarded_call(&mut self, hot: &Scope, scope: &Scope) {
        let mut recorded = self.record(scope, true);
        let operands = self.call_operands(hot);
        // Outside SSA form, the result's old contents have no name once the call has returned.
        let is_result = |old: &Operand| operands[0].writes() && operands[0].value == old.value;
        recorded.retain(|old| !is_result(old));
        self.function.inst("call", operands.into_iter().chain(recorded));
        self.forms.insert(Form::GuardOnCall);
    }

    fn record(&mut self, scope: &Scope, is_late: bool) -> Vec<Operand> {
        let mut values = self.values(&scope.readable);
        values.retain(|_| self.rng.bool());
        for &value in &values {
            self.forms.extend(self.function.home(value).map(|_| Form::RecordedHome));
            self.forms.extend(self.function.is_reference(value).then_some(Form::RecordedReference));
        }
        let early = values.into_iter().map(|value| Operand::read(value).anywhere());
        early.map(|operand| if is_late { operand.late() } else { operand }).collect()
    }

    pub(super) fn new_pad(&mut self, hot: &Scope, asks: Asks, header: &Join) -> Pad {
        let join = Join { spot: self.spot(0.01, None), passed: header.passed.clone() };
        let is_for_calls = asks.calls && self.rng.bool();
        let ty = self.pick(self.types);
        let arrival = self.one_of(self.target.returns(), ty).filter(|_| is_for_calls);
        let exception = arrival.map(|reg| Operand::write(self.function.value(ty)).at(reg).on_successor(1));
        // A variable that the loop or the collector changes in its register would have to be stored before each such edge.
        let has_reference = self.values(&hot.readable).into_iter().any(|it| self.function.is_reference(it));
        let destroys_all = hot.writable.is_empty() && self.rng.bool() && !has_reference;
        Pad { join, is_for_calls, exception, destroys_all }
    }

    /// Ends the block with an instruction that may go to the pad. Any result exists only where it does not.
    pub(super) fn may_fault(&mut self, scope: &Scope, pad: &Pad) {
        let rest = self.spot(self.here.frequency, self.here.hot_in);
        let result = self.result_on_edge(scope, pad);
        let input = if pad.is_for_calls { self.argument(scope) } else { self.read(scope) };
        let args = self.values(&pad.join.passed);
        let operands = result.into_iter().chain(pad.exception).chain([input]);
        let name = if pad.is_for_calls { "call" } else { "may_fault" };
        let branch =
            self.function.inst(name, operands).to(rest.block, []).to_unsplittable(pad.join.spot.block, args);
        if pad.destroys_all {
            branch.edge_clobbers(self.target.allocatable());
            self.forms.insert(Form::EdgeClobbers);
        }
        self.forms.insert(if pad.is_for_calls { Form::ThrowingCall } else { Form::Fault });
        self.forms.extend(pad.exception.map(|_| Form::ExceptionOnEdge));
        self.enter(rest);
        if let Some(value) = result.and_then(|def| def.value) {
            self.function.inst("use", [Operand::read(value)]);
            self.forms.insert(Form::ResultOnEdge);
        }
    }

    fn result_on_edge(&mut self, scope: &Scope, pad: &Pad) -> Option<Operand> {
        let ty = *self.rng.choice(&scope.temporaries)?;
        let def = Operand::write(self.function.value(ty)).on_successor(0);
        if pad.is_for_calls { Some(def.at(self.one_of(self.target.returns(), ty)?)) } else { Some(def) }
    }

    /// Fills in a pad, which returns or starts the loop's next trip, and comes back to the block in hand.
    pub(super) fn landing_pad(&mut self, scope: &Scope, pad: &Pad, header: &Join) {
        let here = self.here;
        let before = self.variables.clone();
        self.enter_join(&pad.join);
        if let Some(exception) = pad.exception.and_then(|def| def.value) {
            self.function.inst("catch", [Operand::read(exception)]);
        }
        self.cold_path(scope);
        if self.rng.bool() {
            self.jump(header);
        } else {
            self.read_each(scope);
            self.function.ret([]);
        }
        self.variables = before;
        self.here = here;
        self.function.switch_to(here.block);
    }
}
