//! Decides whether a value is stored where it is defined or where it is evicted, whichever runs less.
//!
//! Needs: the walk's edits, which store at evictions. Promises: a value's spills are dropped only if its slot is
//! up to date wherever it is live, and no store is added to a loop that is kept clean, before the prologue, or
//! where it would destroy live flags.
//!
//! If every value of a web is stored at its defs, the web's slot is always up to date, and a parameter whose
//! arguments all come from the web needs no store at all. So the choice is made for whole webs too.

use alloc::vec::Vec;

use super::backing::Backing;
use crate::allocator::analysis::{Facts, WebId};
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::{BlockId, InstFlags, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::moves::{Anchor, Edits, Location, Moment, Move, Purpose, Router};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{EntityRef, Position, Span, Table};
use crate::{Edit, Place, Reg, Slot};

/// A parameter that starts its block in a register that its slot does not match.
#[derive(Clone, Copy)]
pub struct ParamSite {
    pub value: ValueId,
    pub block: BlockId,
    pub start: Rank,
}

#[derive(Default)]
pub struct StorePlacer {
    values: Table<ValueId, Tally>,
    webs: Table<WebId, WebTally>,
    /// The stores that would follow the defs of the values whose webs are evicted somewhere.
    candidates: Vec<Candidate>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// How often it is stored when evicted.
    evictions: f32,
    /// How often it would be after its instructions, and where it is a parameter. Infinite if that cannot be done.
    defs: f32,
    params: f32,
    has_foreign_args: bool,
}

#[derive(Clone, Copy, Default)]
struct WebTally {
    is_evicted: bool,
    /// What storing all its values at their defs saves over the best that each can do alone.
    gain: f32,
}

#[derive(Clone, Copy)]
struct Candidate {
    value: ValueId,
    start: Rank,
    moment: Moment,
    is_param: bool,
}

/// What the walk left, and where a store may stand.
pub struct Walked<'a> {
    pub places: &'a [Place],
    pub backing: &'a Backing,
    pub dirty_params: &'a [ParamSite],
    pub allows_store: &'a dyn Fn(BlockId) -> bool,
}

impl Tally {
    fn pays_alone(&self) -> bool {
        self.defs + self.params < self.evictions
    }
}

impl StorePlacer {
    pub fn place<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        walked: &Walked<'_>,
        edits: &mut Edits,
        journal: &mut Journal,
    ) {
        if edits.slots.all().is_empty() {
            return;
        }
        self.values.refill(facts.lir.values.len(), Tally::default());
        self.webs.refill(facts.webs.count(), WebTally::default());
        self.candidates.clear();
        for entry in edits.log.entries().iter().filter(|entry| entry.purpose == Purpose::Spill) {
            // A trace leaves by only one of its exits, so no store at a def can run less than theirs.
            let is_at_exit = || facts.lir.edges_of(facts.uses.at(entry.point).block).is_empty();
            if facts.lir.has_homes && facts.lir.values[entry.value].is(ValueFlags::EXPOSED) && is_at_exit() {
                continue;
            }
            if let Some(web) = facts.webs.of(entry.value) {
                self.values[entry.value].evictions += entry.frequency;
                self.webs[web].is_evicted = true;
            }
        }
        facts.webs.links().iter().for_each(|link| self.values[link.output].has_foreign_args = true);
        for site in walked.dirty_params {
            if self.is_evicted(facts, site.value) {
                let block = &facts.lir.blocks[site.block];
                self.values[site.value].params +=
                    self.propose::<W>(facts, walked, *site, Anchor::Before(block.first), block.start);
            }
        }
        for &value in facts.liveness.globals().iter() {
            let Some(web) = facts.webs.of(value).filter(|&web| self.webs[web].is_evicted) else { continue };
            self.values[value].defs = self.propose_at_defs::<W>(facts, walked, value);
            let Tally { evictions, defs, params, has_foreign_args } = self.values[value];
            self.webs[web].gain +=
                evictions.min(defs + params) - defs - if has_foreign_args { params } else { 0.0 };
        }

        let is_web_wide = |value| facts.webs.of(value).is_some_and(|web| self.webs[web].gain > 0.0);
        edits.log.drop_spills(|value| is_web_wide(value) || self.values[value].pays_alone());
        for &Candidate { value, start, moment, is_param } in &self.candidates {
            let tally = &self.values[value];
            let is_needed =
                if is_web_wide(value) { !is_param || tally.has_foreign_args } else { tally.pays_alone() };
            if let Some(slot) = walked.backing.slot(facts, value).filter(|_| is_needed) {
                let store = Move {
                    value,
                    from: Location::Reg(start),
                    to: Location::Slot(slot),
                    purpose: Purpose::StoreAtDef,
                };
                let is_made = Router { facts, moment, edits }.try_direct::<W>(store);
                debug_assert!(is_made, "only stores that the machine has are proposed");
                journal.record(|| Decision::StoredAtDefs { value: facts.client(value) });
            }
        }
    }

    fn is_evicted(&self, facts: &Facts<'_>, value: ValueId) -> bool {
        facts.webs.of(value).is_some_and(|web| self.webs[web].is_evicted)
    }

    /// Proposes a store after each def that is read. Returns how often they would run.
    fn propose_at_defs<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        walked: &Walked<'_>,
        value: ValueId,
    ) -> f32 {
        let (lir, mut total) = (facts.lir, 0.0);
        // A reference that the collector updates in a register leaves its slot stale.
        let is_outdated = lir.has_roots_in_registers && lir.values[value].is(ValueFlags::REFERENCE);
        if is_outdated || lir.values[value].is(ValueFlags::DEFINED_ON_EDGE) {
            return f32::INFINITY;
        }
        let own_slot = walked.backing.slot(facts, value).map(|slot| Place::Slot(Slot::Spill(slot.as_u32())));
        // The one def of a value comes before its uses, unless some path reads it undefined.
        let first = facts.uses.of(value).first;
        let is_only_def = !lir.values[value].is(ValueFlags::REDEFINED)
            && lir.ops.get(first).is_some_and(|op| op.is(OpFlags::DEF));
        let is_only_param =
            lir.values[value].flags & (ValueFlags::PARAM | ValueFlags::REDEFINED) == ValueFlags::PARAM;
        let count = if is_only_param {
            0
        } else if is_only_def {
            1
        } else {
            usize::MAX
        };
        for point in facts.uses.occurrences(value).take(count) {
            let (op, occurrence) = (&lir.ops[point], facts.uses.at(point));
            if !op.is(OpFlags::DEF) || occurrence.dies {
                continue;
            }
            let inst = lir.inst_at(occurrence.block, point);
            let place = walked.places[inst.place_of(op).index()];
            let start = match place {
                Place::Reg(reg) => facts.file.rank(Reg::from_index(reg.index() - op.part_offset())),
                _ => None,
            };
            total += match start.filter(|_| !inst.is(InstFlags::TERMINATOR | InstFlags::REGROUPS)) {
                Some(start) => self.propose::<W>(
                    facts,
                    walked,
                    ParamSite { value, block: occurrence.block, start },
                    Anchor::After(inst.client),
                    point,
                ),
                None if Some(place) == own_slot => 0.0,
                None => f32::INFINITY,
            };
        }
        total
    }

    /// Returns how often the store would run.
    fn propose<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        walked: &Walked<'_>,
        site: ParamSite,
        anchor: Anchor,
        point: Point,
    ) -> f32 {
        let (ParamSite { value, block, start }, is_param) = (site, matches!(anchor, Anchor::Before(_)));
        if !(walked.allows_store)(block) || !facts.file.set::<W>(facts.type_of(value).stores).has(start) {
            return f32::INFINITY;
        }
        let store =
            || Edit::Store { ty: facts.type_of(value).ty, from: facts.file.reg(start), to: Slot::Spill(0) };
        if facts.flags.is_some() && facts.harms_flags(store(), anchor) {
            return f32::INFINITY;
        }
        let moment = Moment {
            anchor,
            points: Span::new(point, point.plus(1)),
            frequency: facts.lir.blocks[block].frequency,
        };
        self.candidates.push(Candidate { value, start, moment, is_param });
        moment.frequency
    }
}
