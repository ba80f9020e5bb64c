//! Turns one entry of a type into sets of starts, one set for each way in which the value lies in its run.

use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Item, Layout, Placement, positions};
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Scope, ViewAs};
use crate::resolve::values::number;
use crate::schema::TypeEntry;
use crate::set::Set;

pub const MAX_BITS: i64 = limits::NUMBER * limits::RUN as i64;

/// What one entry asks for in one mode.
#[derive(Clone, Copy, Default)]
struct Demand {
    mode: usize,
    bits: u32,
    span: Option<usize>,
    features: u64,
    scalable: bool,
    named_only: bool,
}

/// Adds the entry's placements to the layout of each mode, and returns the modes in which the entry exists.
pub fn add(
    entry: &TypeEntry,
    scalable: bool,
    layouts: &mut [Layout],
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    mistakes: &Mistakes,
) -> Option<u16> {
    let requires = modes.requires(&entry.requires);
    let up_to =
        |field, most| modes.in_each(field, requires.modes, |n| number::<i64, usize>(n, 1..=most, mistakes));
    let bits = up_to(&entry.bits, MAX_BITS);
    let spans = up_to(&entry.span, limits::RUN as i64);
    let aligns = up_to(&entry.align, limits::REGISTERS as i64);
    let starts = modes.in_each(&entry.starts, requires.modes, |list| scope.set(list, ViewAs::First));
    let features = requires.features;
    let named_only = entry.named_only.is_true();
    let at = entry.starts.span;

    for mode in positions(requires.modes) {
        let span = if entry.span.given { Some(spans[mode]?) } else { None };
        let demand = Demand { mode, bits: bits[mode]? as u32, span, scalable, features, named_only };
        let is_aligned =
            |&start: &usize| scope.banks().positions[start].is_multiple_of(aligns[mode].unwrap_or(1));
        let layout = &mut layouts[mode];
        let first_own = layout.placements.len();
        for start in starts[mode]?.iter().filter(is_aligned) {
            mistakes.spend(1 + layout.placements.len() - first_own, at)?;
            let Some(new) = placement_at(start, scope.items().registers(), demand, at, mistakes) else {
                continue;
            };
            let shape = |placement: &Placement| (placement.span, placement.part_bits, placement.last_bits);
            match layout.placements[first_own..].iter_mut().find(|old| shape(old) == shape(&new)) {
                Some(old) => old.starts.put(start, true),
                None => layout.placements.push(new),
            }
        }
        layout.bits = layout.bits.max(demand.bits);
    }
    (requires.modes != 0).then_some(requires.modes)
}

/// A given span shares the bits equally. Otherwise each register is filled in turn.
fn placement_at(
    start: usize,
    registers: &[Item],
    demand: Demand,
    at: Span,
    mistakes: &Mistakes,
) -> Option<Placement> {
    let Demand { mode, bits, span, scalable, features, named_only } = demand;
    let regs = &registers[start..];
    let mut left = bits;
    let mut part_bits = 0;
    for (taken, reg) in (1..=span.unwrap_or(limits::RUN)).zip(regs) {
        mistakes.spend(1, at)?;
        if reg.kind != regs[0].kind || !reg.requires.has_mode(mode) || (scalable && !reg.scalable) {
            return None;
        }
        let width = u32::from(*reg.bits.get(mode)?);
        let held = left.min(width).min(span.map_or(width, |span| bits.div_ceil(span as u32)));
        left -= held;
        if left == 0 && span.is_none_or(|span| span == taken) {
            let starts = Set::from_iter([start]);
            return Some(Placement { features, starts, span: taken, part_bits, last_bits: held, named_only });
        }
        part_bits = part_bits.max(held);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Requires;

    /// The span, and the bits in each register but the last and in the last. The first three registers are a bank.
    fn shape(start: usize, bits: u32, span: Option<usize>) -> Option<(usize, u32, u32)> {
        let requires = Requires { modes: 1, features: 0 };
        let registers = [0, 0, 0, 1].map(|kind| Item { kind, requires, bits: vec![32], ..Item::default() });
        let demand = Demand { bits, span, ..Demand::default() };
        let found = placement_at(start, &registers, demand, Span::default(), &Mistakes::default())?;
        Some((found.span, found.part_bits, found.last_bits))
    }

    #[test]
    fn registers_fill_in_turn_unless_a_span_is_given() {
        assert_eq!(shape(0, 8, None), Some((1, 0, 8)));
        assert_eq!(shape(0, 80, None), Some((3, 32, 16)));
        assert_eq!(shape(0, 32, Some(2)), Some((2, 16, 16)));
        assert_eq!(shape(0, 80, Some(2)), None);
    }

    #[test]
    fn a_run_stays_in_its_bank() {
        assert_eq!(shape(1, 64, None), Some((2, 32, 32)));
        assert_eq!(shape(2, 64, None), None);
        assert_eq!(shape(3, 64, None), None);
    }
}
