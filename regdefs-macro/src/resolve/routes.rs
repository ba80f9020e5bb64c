//! The check that lets the allocator do without a scratch register.
//!
//! Promises: in every mode and with any features, a value at any start of its type can reach memory
//! and come back, directly or by moves through allocatable starts of that type that need no request.
//! Whatever those hold can do so too without waiting on it, so no two values can each need the other's registers.

use super::modes::Modes;
use super::moves::Moves;
use super::scope::Items;
use super::types::Types;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Convention, End, MoveRule};
use crate::set::Set;

/// A start of a type, and the features that it needs.
struct Run {
    ty: usize,
    start: usize,
    regs: Set,
    features: u64,
}

/// A store or a load that a rule bars, and the registers that no move joins it to either.
struct Detour<'a> {
    run: &'a Run,
    verb: &'static str,
    barred_at: Span,
    barred: Set,
}

/// `None` if it takes too long.
pub fn check(
    moves: &Moves,
    modes: &Modes<'_>,
    items: &Items,
    types: &Types<'_>,
    conventions: &[Convention],
    on_request: &[Set],
    mistakes: &Mistakes,
) -> Option<()> {
    for (mode, &on_request) in on_request.iter().enumerate() {
        let rules = moves.in_mode(mode);
        let Some(&(_, at)) = rules.iter().find(|(rule, _)| bars_memory(rule)) else { continue };
        let conventions = conventions.iter().filter(|convention| convention.requires.has_mode(mode));
        let fixed_sets = conventions.map(|convention| convention.rules[mode].fixed);
        let ever_fixed = fixed_sets.clone().fold(Set::default(), |all, regs| all | regs);
        let always_fixed = fixed_sets.fold(ever_fixed, |all, regs| all & regs);
        let routes =
            Routes { mode, rules, ever_fixed, always_fixed, on_request, modes, items, types, mistakes };

        let runs = routes.runs_of_barred_types(at)?;
        let needs = runs.iter().map(|run| run.features).chain(rules.iter().map(|(rule, _)| rule.features));
        for features in unions(needs, at, mistakes)? {
            mistakes.spend(2 * runs.len() * (rules.len() + limits::DETOUR), at)?;
            routes.check_with(features, &runs);
        }
    }
    Some(())
}

/// The moves of one mode, and the registers that they may not pass through.
struct Routes<'a> {
    mode: usize,
    rules: &'a [(MoveRule, Span)],
    /// The registers that some convention fixes, and that all do.
    ever_fixed: Set,
    always_fixed: Set,
    on_request: Set,
    modes: &'a Modes<'a>,
    items: &'a Items,
    types: &'a Types<'a>,
    mistakes: &'a Mistakes,
}

impl Routes<'_> {
    /// Every start of each type for which some rule bars a load or a store.
    fn runs_of_barred_types(&self, at: Span) -> Option<Vec<Run>> {
        let barring = self.rules.iter().filter(|(rule, _)| bars_memory(rule));
        let mut runs = Vec::new();
        for ty in barring.fold(Set::default(), |all, (rule, _)| all | rule.types).iter() {
            for placement in &self.types[ty].layouts[self.mode].placements {
                self.mistakes.spend(placement.starts.len() * placement.span, at)?;
                runs.extend(placement.starts.iter().map(|start| {
                    let regs = (start..start + placement.span).collect();
                    Run { ty, start, regs, features: self.items.features_at(placement, start) }
                }));
            }
        }
        Some(runs)
    }

    fn check_with(&self, features: u64, runs: &[Run]) {
        // The first entry that fits a start wins.
        let mut runs = Vec::from_iter(runs.iter().filter(|run| run.features & !features == 0));
        runs.sort_by_key(|run| (run.ty, run.start));
        runs.dedup_by_key(|run| (run.ty, run.start));
        // A type that has nowhere else may pass through registers that are only on request.
        let ordinary = self.starts_clear_of(self.always_fixed | self.on_request, &runs);
        let is_hop = |run: &&Run| ordinary[run.ty].is_empty() || (run.regs & self.on_request).is_empty();
        let hops = Vec::from_iter(runs.iter().copied().filter(is_hop));

        let stores =
            Vec::from_iter(self.rules.iter().filter(|(rule, _)| rule.features & !features == 0).copied());
        let loads = stores.iter().map(|&(rule, span)| (rule.reversed(), span)).collect();
        let mut stuck = Vec::new();
        for (rules, verb) in [(stores, "stored from"), (loads, "loaded into")] {
            stuck.extend(runs.iter().filter_map(|run| detour(run, verb, &rules)));
        }
        let cut_off = types_cut_off(&runs, &stuck);
        // Each round frees the starts that are one move from a run in which nothing is stuck.
        for _ in 0..limits::DETOUR {
            let blocked = stuck.iter().fold(self.ever_fixed, |all, detour| all | detour.run.regs);
            let clear = self.starts_clear_of(blocked, &hops);
            stuck.retain(|detour| clear[detour.run.ty].is_subset(&detour.barred));
        }
        stuck.dedup_by_key(|detour| (detour.run.ty, detour.verb));

        let allocatable = self.starts_clear_of(self.ever_fixed, &hops);
        let with_request = self.starts_clear_of(self.ever_fixed, &runs);
        for detour in stuck {
            let ty = detour.run.ty;
            let obstacle = if !(with_request[ty] - allocatable[ty] - detour.barred).is_empty() {
                Obstacle::OnRequest
            } else if cut_off.contains(&(ty, detour.verb)) {
                Obstacle::NoStartReachesMemory
            } else {
                (allocatable[ty] - detour.barred).iter().next().map_or(Obstacle::NoMove, Obstacle::Occupant)
            };
            self.report(&detour, obstacle, features);
        }
    }

    fn report(&self, &Detour { run, verb, barred_at, .. }: &Detour<'_>, obstacle: Obstacle, features: u64) {
        let ty = self.types.name(run.ty);
        let start = self.items.name(run.start);
        let mode = self.modes.in_mode(self.mode);
        let with = self.modes.with_just(features);
        let message = format!("type `{ty}` cannot be {verb} `{start}` by any route{mode}{with}");
        let help = match obstacle {
            Obstacle::OnRequest => "no route may pass through a register in `on_request`; allow another, \
                or take one out of that list"
                .into(),
            Obstacle::NoStartReachesMemory => {
                format!(
                    "`{ty}` can be {verb} none of its registers; add to its `in` a bank that reaches memory"
                )
            }
            Obstacle::NoMove => "allow a move between it and a register of the type that reaches memory, \
                or take it out of `in`"
                .into(),
            Obstacle::Occupant(next) => format!(
                "a value that is in the way at `{}` must reach memory and come back first, within {} moves; \
                 give each type that can lie there a route that avoids `{start}`",
                self.items.name(next),
                limits::DETOUR - 1
            ),
        };
        self.mistakes.add(barred_at, message, help);
    }

    /// By type.
    fn starts_clear_of(&self, regs: Set, runs: &[&Run]) -> Vec<Set> {
        let mut starts = vec![Set::default(); self.types.len()];
        runs.iter().for_each(|run| starts[run.ty].put(run.start, (run.regs & regs).is_empty()));
        starts
    }
}

/// Why a detour has no route.
enum Obstacle {
    OnRequest,
    NoStartReachesMemory,
    NoMove,
    /// Whatever lies at this start is stuck too.
    Occupant(usize),
}

fn bars_memory(rule: &MoveRule) -> bool {
    rule.cost.is_none() && [rule.from, rule.to].contains(&End::Memory)
}

/// Every union of these sets of features. No other set can behave differently from all of them.
fn unions(needs: impl Iterator<Item = u64>, at: Span, mistakes: &Mistakes) -> Option<Vec<u64>> {
    let mut unions = vec![0];
    for needed in needs {
        mistakes.spend(unions.len(), at)?;
        if !unions.contains(&needed) {
            unions.extend(unions.clone().into_iter().map(|features| features | needed));
            mistakes.spend(unions.len() * 20, at)?;
            unions.sort_unstable();
            unions.dedup();
        }
    }
    Some(unions)
}

/// Each type, with a direction, that no start takes to or from memory in one instruction.
fn types_cut_off(runs: &[&Run], detours: &[Detour<'_>]) -> Vec<(usize, &'static str)> {
    let alike = detours.chunk_by(|a, b| (a.run.ty, a.verb) == (b.run.ty, b.verb));
    let starts_of = |ty| runs.partition_point(|run| run.ty <= ty) - runs.partition_point(|run| run.ty < ty);
    alike
        .filter(|all| all.len() == starts_of(all[0].run.ty))
        .map(|all| (all[0].run.ty, all[0].verb))
        .collect()
}

/// `None` if one instruction goes from the run to memory. The last rule that applies wins.
fn detour<'a>(run: &'a Run, verb: &'static str, rules: &[(MoveRule, Span)]) -> Option<Detour<'a>> {
    let applies = |rule: &MoveRule| {
        rule.types.contains(run.ty) && matches!(rule.from, End::Regs(regs) if regs.contains(run.start))
    };
    let mut barred_at = None;
    let mut barred = Set::default();
    for &(rule, span) in rules.iter().filter(|(rule, _)| applies(rule)) {
        match (rule.to, rule.cost) {
            (End::Memory, cost) => barred_at = cost.is_none().then_some(span),
            (End::Regs(regs), None) => barred = barred | regs,
            (End::Regs(regs), Some(_)) => barred = barred - regs,
            (End::Constant, _) => {}
        }
    }
    Some(Detour { run, verb, barred_at: barred_at?, barred: barred | run.regs })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_that_are_only_needed_together_are_not_tried_apart() {
        let found = unions([0b011, 0b100, 0b011].into_iter(), Span::default(), &Mistakes::default());
        assert_eq!(found, Some(vec![0b000, 0b011, 0b100, 0b111]));
    }
}
