//! What narrows the use of a register that exists: `on_request`, `never_saved` and `bits_without`.

use super::lists::Views;
use super::resolver::Resolver;
use crate::limits;
use crate::model::{Narrowing, Type, positions};
use crate::schema::{Description, Field, Text};
use crate::set::Set;

impl Resolver<'_> {
    /// Needs: the types and conventions.
    pub(super) fn restrictions(&mut self, root: &Description) {
        let [on_request, never_saved] = [&root.allocation.on_request, &root.allocation.never_saved]
            .map(|field| self.per_mode(field, self.all_modes(), |list| self.set(list, Views::Whole)));
        self.model.on_request = on_request.into_iter().map(Option::unwrap_or_default).collect();
        self.model.never_saved = never_saved.into_iter().map(Option::unwrap_or_default).collect();
        self.check_never_saved(root);

        for table in root.registers.values().filter(|table| table.bits_without.given) {
            let Some(regs) = self.set(table.item_keys().names, Views::Whole) else { continue };
            for (feature, bits) in table.bits_without.entries() {
                let narrowing = self.narrowing(regs, feature, bits);
                self.model.narrowings.extend(narrowing);
            }
        }
    }

    /// The allocator would put values in a callee-saved register, and nobody would give it back.
    fn check_never_saved(&self, root: &Description) {
        let allocatable = self.model.conventions.iter().find_map(|convention| {
            positions(convention.requires.modes)
                .find_map(|mode| (self.model.never_saved[mode] - convention.rules[mode].fixed).iter().next())
        });
        if let Some(reg) = allocatable {
            let message = format!("`{}` is never saved, yet allocatable", self.model.items[reg].label.name);
            let help = "add it to `fixed`, or list it in `call_used` instead";
            self.mistakes.add(root.allocation.never_saved.span, message, help);
        }
    }

    fn narrowing(&self, regs: Set, name: Text<'_>, field: &Field<i64>) -> Option<Narrowing> {
        let feature = self.find(name, "feature", self.model.features.iter().map(|feature| &feature.label))?;
        let narrowing = Narrowing { regs, feature, bits: self.number(field, 1..=limits::NUMBER)? };
        for ty in &self.model.types {
            self.spend(ty.placements().map(|each| each.starts.len() * each.span).sum(), field.span)?;
            if self.overflows(ty, &narrowing) {
                let (ty, feature) = (&ty.label.name, name.text);
                let message =
                    format!("type `{ty}` needs more of these registers than exists without `{feature}`");
                return self.mistakes.report(
                    field.span,
                    message,
                    format!("let the type require `{feature}`"),
                );
            }
        }
        Some(narrowing)
    }

    /// Whether a type can lie in bits that are not there.
    fn overflows(&self, ty: &Type, &Narrowing { regs, feature, bits }: &Narrowing) -> bool {
        ty.placements().any(|placement| {
            let is_too_wide = |part: usize| {
                let held = if part + 1 == placement.span { placement.last_bits } else { placement.part_bits };
                ty.scalable || held > u32::from(bits)
            };
            placement.starts.iter().any(|start| {
                self.features_at(placement, start) >> feature & 1 == 0
                    && (0..placement.span).any(|part| regs.contains(start + part) && is_too_wide(part))
            })
        })
    }
}
