//! The check that lets the allocator do without a scratch register.
//!
//! Promises: in every mode and with any features, a value at any start of its type can reach memory
//! and come back, directly or by moves through allocatable starts of that type that need no request.
//! Whatever those hold can do so too without waiting on it, so no two values can each need the other's registers.

use super::resolver::Resolver;
use crate::diagnostics::{Span, quoted};
use crate::limits;
use crate::model::{End, MoveRule, Placement, positions};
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

impl Resolver<'_> {
    /// `None` if it takes too long.
    pub(super) fn check_routes(&self, mode: usize, rules: &[(MoveRule, Span)]) -> Option<()> {
        let bars_memory =
            |rule: &MoveRule| rule.cost.is_none() && [rule.from, rule.to].contains(&End::Memory);
        let Some(&(_, at)) = rules.iter().find(|(rule, _)| bars_memory(rule)) else { return Some(()) };
        let barring = rules.iter().filter(|(rule, _)| bars_memory(rule));
        let mut runs = Vec::new();
        for ty in barring.fold(Set::default(), |all, (rule, _)| all | rule.types).iter() {
            for placement in &self.model.types[ty].layouts[mode].placements {
                self.spend(placement.starts.len() * placement.span, at)?;
                runs.extend(placement.starts.iter().map(|start| {
                    let regs = (start..start + placement.span).collect();
                    Run { ty, start, regs, features: self.features_at(placement, start) }
                }));
            }
        }
        // Only unions of what these runs and rules require can behave differently.
        let mut feature_sets = vec![0];
        for needed in runs.iter().map(|run| run.features).chain(rules.iter().map(|(rule, _)| rule.features)) {
            self.spend(feature_sets.len(), at)?;
            if !feature_sets.contains(&needed) {
                feature_sets.extend(feature_sets.clone().into_iter().map(|features| features | needed));
                self.spend(feature_sets.len() * 20, at)?;
                feature_sets.sort_unstable();
                feature_sets.dedup();
            }
        }
        let conventions =
            self.model.conventions.iter().filter(|convention| convention.requires.has_mode(mode));
        let fixed_sets = conventions.map(|convention| convention.rules[mode].fixed);
        let fixed = fixed_sets.clone().fold(Set::default(), |all, regs| all | regs);
        let always_fixed = fixed_sets.fold(fixed, |all, regs| all & regs);
        let on_request = self.model.on_request[mode];
        for features in feature_sets {
            self.spend(2 * runs.len() * (rules.len() + limits::DETOUR), at)?;
            // The first entry that fits a start wins.
            let mut runs = Vec::from_iter(runs.iter().filter(|run| run.features & !features == 0));
            runs.sort_by_key(|run| (run.ty, run.start));
            runs.dedup_by_key(|run| (run.ty, run.start));
            let stores =
                Vec::from_iter(rules.iter().filter(|(rule, _)| rule.features & !features == 0).copied());
            let loads = stores.iter().map(|&(rule, span)| (rule.reversed(), span)).collect();
            // A type that has nowhere else may pass through registers that are only on request.
            let ordinary = self.starts_clear_of(always_fixed | on_request, &runs);
            let is_hop = |run: &&Run| ordinary[run.ty].is_empty() || (run.regs & on_request).is_empty();
            let hops = Vec::from_iter(runs.iter().copied().filter(is_hop));
            let mut stuck = Vec::new();
            for (rules, verb) in [(stores, "stored from"), (loads, "loaded into")] {
                stuck.extend(runs.iter().filter_map(|run| detour(run, verb, &rules)));
            }
            let cut_off = types_cut_off(&runs, &stuck);
            for _ in 0..limits::DETOUR {
                let blocked = stuck.iter().fold(fixed, |all, detour| all | detour.run.regs);
                let clear = self.starts_clear_of(blocked, &hops);
                stuck.retain(|detour| clear[detour.run.ty].is_subset(&detour.barred));
            }
            stuck.dedup_by_key(|detour| (detour.run.ty, detour.verb));
            let allocatable = self.starts_clear_of(fixed, &hops);
            let with_request = self.starts_clear_of(fixed, &runs);
            for Detour { run, verb, barred_at, barred } in stuck {
                let on = quoted(positions(features).map(|at| &*self.model.features[at].label.name));
                let with = if on.is_empty() { on } else { format!(" with just {on}") };
                let (ty, start) =
                    (&self.model.types[run.ty].label.name, &self.model.items[run.start].label.name);
                let message = format!(
                    "type `{ty}` cannot be {verb} `{start}` by any route{}{with}",
                    self.in_mode(mode)
                );
                let help = match (allocatable[run.ty] - barred).iter().next() {
                    _ if !(with_request[run.ty] - allocatable[run.ty] - barred).is_empty() => {
                        "no route may pass through a register in `on_request`; allow another, or take one out of that list".into()
                    }
                    _ if cut_off.contains(&(run.ty, verb)) => format!(
                        "`{ty}` can be {verb} none of its registers; add to its `in` a bank that reaches memory"
                    ),
                    None => "allow a move between it and a register of the type that reaches memory, or take it out of `in`".into(),
                    Some(next) => format!(
                        "a value that is in the way at `{}` must reach memory and come back first, within {} moves; give each type that can lie there a route that avoids `{start}`",
                        self.model.items[next].label.name,
                        limits::DETOUR - 1
                    ),
                };
                self.mistakes.add(barred_at, message, help);
            }
        }
        Some(())
    }

    /// By type.
    fn starts_clear_of(&self, regs: Set, runs: &[&Run]) -> Vec<Set> {
        let mut starts = vec![Set::default(); self.model.types.len()];
        runs.iter().for_each(|run| starts[run.ty].put(run.start, (run.regs & regs).is_empty()));
        starts
    }

    pub(super) fn features_at(&self, placement: &Placement, start: usize) -> u64 {
        let run = &self.model.items[start..start + placement.span];
        run.iter().fold(placement.features, |all, reg| all | reg.requires.features)
    }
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
    let (mut barred_at, mut barred) = (None, Set::default());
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
