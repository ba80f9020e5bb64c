//! What every check shares: the model so far, the names in scope, and the limits on work.

use std::{cell::Cell, ops::RangeInclusive};

use super::scope::Scope;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::Model;
use crate::schema::Field;

pub struct Resolver<'a> {
    pub mistakes: &'a Mistakes,
    pub model: Model,
    pub scope: Scope,
    work: Cell<usize>,
}

impl<'a> Resolver<'a> {
    pub fn new(mistakes: &'a Mistakes, model: Model) -> Self {
        Self { mistakes, model, scope: Scope::new(), work: Cell::new(0) }
    }

    pub fn within_limit(&self, count: usize, limit: usize, what: &str, at: Span) -> Option<()> {
        if count <= limit {
            return Some(());
        }
        self.mistakes.report(at, format!("too many {what}"), format!("use at most {limit}"))
    }

    /// Takes an `i64`, or a `NumberOrFalse` that is not `false`.
    pub fn number<N: Copy + Into<Option<i64>>, T: TryFrom<i64>>(
        &self,
        field: &Field<N>,
        range: RangeInclusive<i64>,
    ) -> Option<T> {
        let number = field.value?.into()?;
        if !range.contains(&number) {
            let help = format!("write a number from {} to {}", range.start(), range.end());
            return self.mistakes.report(field.span, format!("`{}` is out of range", field.key), help);
        }
        number.try_into().ok()
    }

    /// Counts steps of checking against their limit, which is reported only where it is crossed.
    pub fn spend(&self, steps: usize, at: Span) -> Option<()> {
        let before = self.work.replace(self.work.get().saturating_add(steps));
        if before <= limits::WORK && self.work.get() > limits::WORK {
            let help = "name long lists once, as classes, and use fewer modes, features and entries";
            self.mistakes.add(at, "the description is too large to check", help);
        }
        (self.work.get() <= limits::WORK).then_some(())
    }
}
