//! `[constants]`: registers that always read as one value.

use super::scope::{Scope, Symbol};
use crate::diagnostics::Mistakes;
use crate::schema::{Field, Table};

/// Each such register, in order, with its value.
pub fn resolve(table: &Field<Table<i64>>, scope: &Scope<'_>, mistakes: &Mistakes) -> Vec<(usize, i64)> {
    let items = scope.items();
    let mut constants = Vec::new();
    let mut named_at = vec![None; items.register_count()];
    for (name, value) in table.entries() {
        let mut meanings = Vec::new();
        scope.symbols().look_up(name, |symbol| meanings.extend(scope.meaning(symbol)));
        for meaning in meanings {
            let reg = match meaning {
                Symbol::Item(reg) if reg < items.register_count() => reg,
                _ => {
                    let help = "name each constant register, not a view, bank or class";
                    mistakes.add(name.span, format!("`{}` is not a register", name.text), help);
                    continue;
                }
            };
            if let Some(first) = named_at[reg].replace(name.span) {
                let message = format!("`{}` is made constant twice", items.name(reg));
                mistakes.conflict(name.span, message, first, "it is first given here", "remove one");
            }
            constants.extend(value.value.map(|value| (reg, value)));
        }
    }
    constants.sort_unstable();
    constants
}
