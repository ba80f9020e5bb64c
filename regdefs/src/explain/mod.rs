//! Answers "why is my value there?", by putting the log of decisions into words.
//!
//! Needs: only the log and the value's locations. Promises: it gives no reason that the allocator did not record, or
//! that the function does not demand.

mod demands;
mod words;

use alloc::{format, string::String, vec::Vec};

use self::words::{Words, abridged_lines};
use crate::{Allocator, Decision, Error, Function, Locations, Site, Target, Value};

impl Allocator {
    /// Allocates the function just as [`run`](Self::run) does, and tells what became of one value: its classes;
    /// in each region, every register's cost or why it was ruled out, and the wishes that decided; where it stays;
    /// what the function demands of it; what was spilled for it, or it for; and the order in which the plan chose.
    /// Long lists are cut short. [`decisions`](Self::decisions) gives the same as data, in full.
    pub fn explain<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        value: Value,
    ) -> Result<String, Error> {
        let decisions = self.decisions(target, function, Some(value))?;
        let words = Words::new(target, function, value);
        let fault = |site, reason| Error::Malformed { site, reason };
        if !words.has_subject() {
            return Err(fault(Site::Function, "it does not mention the value to explain"));
        }
        let mut text = format!("{}:{}", words.name(value), target.machine().type_name(value.ty));
        if let Some(Decision::LeftToDefault { reason }) = decisions.first() {
            text.insert_str(0, &format!("The default strategy took the function, as {reason}.\n"));
        }
        let is_subject_classes =
            |decision: &&Decision| matches!(decision, Decision::Classes { value: own, .. } if *own == value);
        let Some(&Decision::Classes { preferred, alternate, .. }) = decisions.iter().find(is_subject_classes)
        else {
            return Ok(text + " needs no place: nothing reads it, or its uses read what it copies.\n");
        };
        text += &words.classes(preferred, alternate);
        let web = web_of(&decisions, value);
        if web.len() > 1 {
            text += &format!("Its web is {}.\n", words.names(web.iter().copied()));
        }
        text += &words::spent_budgets(&decisions, &web);

        let regions = Vec::from_iter(decisions.chunk_by(|_, next| !matches!(next, Decision::Region { .. })));
        let planned = abridged_lines(
            regions.iter().map(|region| words.plan(region, &web)).filter(|plan| !plan.is_empty()),
            "regions",
        );
        text += &if planned.is_empty() { words.first_place(&decisions) } else { planned };
        let mut ending =
            abridged_lines(decisions.iter().filter_map(|decision| words.spill(decision)), "spills");
        // The order in the last region in which it had a turn, or else in the whole function.
        let has_turn = |region: &&&[Decision]| {
            region
                .iter()
                .any(|it| matches!(it, Decision::Home { value, .. } if web.binary_search(value).is_ok()))
        };
        ending.extend(regions.iter().rfind(has_turn).or(regions.get(1)).map(|region| words.turns(region)));
        // The log and the checker are each as large as the function, and need not be in memory together.
        drop(decisions);
        let locations = Locations::find(target, function, self.allocation(), None, |own, _| own == value)
            .map_err(|error| fault(error.site(), "the checker cannot follow the allocation here"))?;
        let demands = demands::on(value, function, self.allocation(), &locations);
        let demands = abridged_lines(demands.into_iter().map(|demand| words.demand(demand)), "demands");
        Ok(text + &words.stays(&locations) + &demands + &ending)
    }
}

/// The values that share a value's place, in order.
fn web_of(decisions: &[Decision], value: Value) -> Vec<Value> {
    let found = decisions.iter().find_map(|decision| match decision {
        Decision::Web { values } if values.contains(&value) => Some(values.clone()),
        _ => None,
    });
    found.unwrap_or_else(|| [value].into())
}
