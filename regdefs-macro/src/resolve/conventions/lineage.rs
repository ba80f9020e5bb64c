//! `extends`: a convention takes each key that it leaves out from the one that it extends.

use crate::diagnostics::Mistakes;
use crate::model::Label;
use crate::resolve::values::find;
use crate::schema::{Convention, Field};

/// A convention, then each that it extends.
pub struct Lineage<'a>(Vec<&'a Convention>);

impl<'a> Lineage<'a> {
    /// `labels` and `tables` are those of all conventions.
    pub fn of(convention: usize, labels: &[Label], tables: &[&'a Convention], mistakes: &Mistakes) -> Self {
        let mut chain = vec![convention];
        while let Some(name) = tables[chain[chain.len() - 1]].extends.text()
            && let Some(base) = find(name, "convention", labels.iter(), mistakes)
        {
            if chain.contains(&base) {
                // Each convention of a cycle comes here; the first declared speaks for all.
                if chain.iter().all(|&other| base <= other) {
                    let message = format!("convention `{}` extends itself", name.text);
                    mistakes.add(name.span, message, "remove one `extends`");
                }
                break;
            }
            chain.push(base);
        }
        Self(chain.into_iter().map(|at| tables[at]).collect())
    }

    /// The keys that the convention itself gives.
    pub fn own(&self) -> &'a Convention {
        self.0[0]
    }

    /// A key, from the first that gives it.
    pub fn get<T>(&self, key: fn(&Convention) -> &Field<T>) -> &'a Field<T> {
        self.0.iter().map(|table| key(table)).find(|field| field.given).unwrap_or(key(self.0[0]))
    }
}
