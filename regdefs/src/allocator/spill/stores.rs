//! Decides whether a value is stored where it is defined or where it is evicted, whichever runs less.
//!
//! Needs: the walk's edits, which store at evictions, and every site at which it gave a global contents that its slot
//! lacks. Promises: a value's spills are dropped only if its slot is up to date wherever it is live, and no store is
//! added to a loop that is kept clean, before the prologue, or where it would destroy live flags.
//!
//! If every value of a web is stored at its defs, the web's slot is always up to date, and a parameter whose
//! arguments all come from the web needs no store at all. So the choice is made for whole webs too.

use alloc::vec::Vec;

use super::backing::Backing;
use crate::allocator::analysis::{Facts, WebId};
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::{BlockId, Point, ValueFlags, ValueId};
use crate::allocator::moves::{Anchor, Edits, Location, Moment, Move, Purpose, Router, Ways};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{PackedOption, Position, Span, Table};
use crate::{Edit, Slot};

/// A def of a global, or a parameter that starts its block in a register that its slot does not match.
#[derive(Clone, Copy)]
pub struct DefSite {
    pub value: ValueId,
    /// None if no store can follow it.
    pub start: PackedOption<Rank>,
    pub anchor: Anchor,
    pub point: Point,
    /// Whether it is a parameter whose arguments all come from its own web.
    pub is_tight: bool,
}

#[derive(Default)]
pub struct StorePlacer {
    values: Table<ValueId, Tally>,
    evicted: Vec<ValueId>,
    /// For a web that is evicted somewhere: what storing all its values at their defs saves over the best that each
    /// value can do alone.
    gains: Table<WebId, Option<f32>>,
    /// The sites of those webs.
    sites: Vec<DefSite>,
}

/// How often a value would be stored.
#[derive(Clone, Copy, Default)]
struct Tally {
    at_evictions: f32,
    /// Infinite if that cannot be done.
    at_defs: f32,
}

/// What the walk left, and where a store may stand.
pub struct Walked<'a> {
    pub backing: &'a Backing,
    pub sites: &'a [DefSite],
    pub allows_store: &'a dyn Fn(BlockId) -> bool,
}

impl Tally {
    fn pays_alone(&self) -> bool {
        self.at_defs < self.at_evictions
    }
}

impl StorePlacer {
    #[inline(never)]
    pub fn place<const W: usize>(
        &mut self,
        facts: &Facts,
        walked: &Walked<'_>,
        edits: &mut Edits,
        journal: &mut Journal,
    ) {
        if edits.slots.all().is_empty() {
            return;
        }
        self.tally_evictions(facts, edits);
        if self.evicted.is_empty() {
            return;
        }
        self.tally_defs::<W>(facts, walked);
        let is_web_wide = |value| facts.webs.of(value).is_some_and(|web| self.gains[web] > Some(0.0));
        if !self.evicted.iter().any(|&value| is_web_wide(value) || self.values[value].pays_alone()) {
            return;
        }
        edits.log.drop_spills(|value| is_web_wide(value) || self.values[value].pays_alone());
        for &DefSite { value, start, anchor, point, is_tight } in &self.sites {
            let is_needed = if is_web_wide(value) { !is_tight } else { self.values[value].pays_alone() };
            if let Some(slot) = walked.backing.slot(facts, value).filter(|_| is_needed) {
                let from = Location::Reg(start.unwrap());
                let to = Location::Slot(slot);
                let moment = Moment {
                    anchor,
                    points: Span::new(point, point.plus(1)),
                    frequency: facts.frequency_at(point),
                };
                let store = Move { value, from, to, purpose: Purpose::StoreAtDef };
                let is_made = Router { ways: Ways::regardless(facts), moment, edits }.try_direct::<W>(store);
                debug_assert!(is_made, "only stores that the machine has are counted");
                journal.record(|| Decision::StoredAtDefs { value: facts.client(value) });
            }
        }
    }

    fn tally_evictions(&mut self, facts: &Facts, edits: &Edits) {
        let lir = &facts.lir;
        self.values.refill(lir.values.len(), Tally::default());
        self.gains.refill(facts.webs.count(), None);
        self.evicted.clear();
        for entry in edits.log.entries().iter().filter(|entry| entry.made.purpose == Purpose::Spill) {
            let is = |flag| lir.values[entry.made.value].is(flag);
            // A trace leaves by only one of its exits, so no store at a def can run less than theirs.
            let is_at_exit = lir.has_homed_values
                && is(ValueFlags::HOMED)
                && lir.edges_of(lir.ops[entry.point].block).is_empty();
            // A reference that the collector updates in a register leaves its slot stale.
            let goes_stale = lir.has_roots_in_registers && is(ValueFlags::REFERENCE);
            if let Some(web) = facts.webs.of(entry.made.value).filter(|_| !is_at_exit && !goes_stale) {
                let tally = &mut self.values[entry.made.value];
                self.evicted.extend((tally.at_evictions == 0.0).then_some(entry.made.value));
                tally.at_evictions += entry.frequency;
                self.gains[web] = Some(0.0);
            }
        }
    }

    fn tally_defs<const W: usize>(&mut self, facts: &Facts, walked: &Walked<'_>) {
        self.sites.clear();
        for site in walked.sites {
            let Some(gain) = &mut self.gains[facts.webs.of_global(site.value)] else { continue };
            let runs = if can_store::<W>(facts, walked, site) {
                facts.frequency_at(site.point)
            } else {
                f32::INFINITY
            };
            self.values[site.value].at_defs += runs;
            *gain -= if site.is_tight { 0.0 } else { runs };
            self.sites.push(*site);
        }
        for &value in &self.evicted {
            let gain = &mut self.gains[facts.webs.of_global(value)];
            let tally = self.values[value];
            *gain = gain.map(|gain| gain + tally.at_evictions.min(tally.at_defs));
        }
    }
}

#[inline]
fn can_store<const W: usize>(facts: &Facts, walked: &Walked<'_>, site: &DefSite) -> bool {
    let of_type = facts.type_of(site.value);
    facts.file.set::<W>(of_type.stores).member(site.start).is_some_and(|start| {
        let store = || Edit::Store { ty: of_type.ty, from: facts.file.reg(start), to: Slot::Spill(0) };
        (walked.allows_store)(facts.lir.ops[site.point].block)
            && !(facts.flags.is_some() && facts.harms_flags(store(), site.anchor))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Inst;
    use crate::allocator::fixture::{analysed, value};
    use crate::allocator::table::EntityRef;

    /// The stores of a value that is defined once and evicted this often, if a store may stand after its def.
    fn stores(evictions: f32, is_allowed: bool) -> Vec<Purpose> {
        let facts = &analysed("%0:i32 = op; call; ret %0");
        let value = value(facts, 0);
        let start = Rank::new(0);
        let mut edits = Edits::default();
        let mut backing = Backing::default();
        backing.reset(facts);
        let point = facts.uses.of(value).first;
        let to = backing.location(facts, &mut edits.slots, value);
        let moment =
            Moment { anchor: Anchor::Before(Inst(1)), points: facts.lir.ops.keys(), frequency: evictions };
        let spill = Move { value, from: Location::Reg(start), to, purpose: Purpose::Spill };
        assert!(Router { ways: Ways::regardless(facts), moment, edits: &mut edits }.try_direct::<2>(spill));
        let sites =
            &[DefSite { value, start: start.into(), anchor: Anchor::After(Inst(0)), point, is_tight: false }];
        let walked = Walked { backing: &backing, sites, allows_store: &|_| is_allowed };
        StorePlacer::default().place::<2>(facts, &walked, &mut edits, &mut Journal::default());
        edits.log.entries().iter().map(|entry| entry.made.purpose).collect()
    }

    #[test]
    fn a_value_is_stored_at_its_def_only_if_that_runs_less_and_is_allowed() {
        assert_eq!(stores(8.0, true), [Purpose::StoreAtDef]);
        assert_eq!(stores(0.5, true), [Purpose::Spill]);
        assert_eq!(stores(8.0, false), [Purpose::Spill]);
    }
}
