//! Chooses one piece's register among those that are free throughout it.
//!
//! Needs: the occupancy has the registers of the pieces that chose earlier. Promises: the choice is free at every point
//! of the piece.
//!
//! Everything that speaks for a register is a *wish*: a set of starts, and the cost of having any other. The wishes
//! narrow the free starts one after another, the heaviest first, and the allocation order decides what is left.

use alloc::vec::Vec;

use super::assignments::Assignments;
use super::crossings::{Crossing, Crossings};
use super::occupancy::{Occupancy, words};
use super::pieces::{Piece, PieceId, Pieces, Wanted};
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Candidate, Decision, Reason, Verdict, Wish};
use crate::allocator::lir::Point;
use crate::allocator::regfile::{Mask, Rank, TypeId};
use crate::allocator::table::{EntityRef, Span, refill};

/// How many of the fixed registers in its way a piece looks at.
const MAX_PINS: usize = 32;
/// How many of its demands a piece looks at.
const MAX_DEMANDS: usize = 24;
/// The weights of the two wishes that only break ties, as shares of one move at the region's entry: to keep runs whole
/// for wider values, and to avoid registers that operands name nearby.
const WHOLE_RUN_SHARE: f32 = 1.0 / 32.0;
const NAMED_NEARBY_SHARE: f32 = 1.0 / 64.0;

/// The region in hand.
#[derive(Clone, Copy)]
pub struct Region<const W: usize> {
    pub points: Span<Point>,
    /// How often it is entered.
    pub entries: f32,
    /// How often the prologue is expected to run.
    pub saves: f32,
    /// Whether it is a hot loop whose values fit, so that none may go to memory at any price.
    pub is_promised: bool,
    /// The registers for which each operand that names them is weighed. For the rest it only counts whether some
    /// operand nearby does, which takes far less time.
    pub priced: Mask<W>,
    /// If it is a loop, the registers that its operands name.
    pub named: Mask<W>,
    /// The registers that the plan of the code around it has given away at its header.
    pub held_outside: Mask<W>,
}

/// What a choice reads.
#[derive(Clone, Copy)]
pub struct Context<'a, const W: usize> {
    pub facts: &'a Facts,
    pub region: &'a Region<W>,
    pub pieces: &'a Pieces,
    pub outer: &'a Assignments,
    pub occupancy: &'a Occupancy<W>,
    /// The registers that cost a save and that no web has yet.
    pub unpaid: Mask<W>,
}

#[derive(Clone, Copy)]
struct Preference<const W: usize> {
    starts: Mask<W>,
    cost: f32,
    reason: Reason,
}

#[derive(Default)]
pub struct RegisterChooser<const W: usize> {
    crossings: Crossings,
    /// For each 64 points, the registers that operands name there.
    named: Vec<Mask<W>>,
    /// For the latest choice: the free starts, and the wishes, the heaviest first.
    free: Mask<W>,
    wishes: Vec<Preference<W>>,
}

impl<const W: usize> RegisterChooser<W> {
    pub fn prepare(&mut self, facts: &Facts) {
        self.crossings.prepare::<W>(facts);
        refill(&mut self.named, facts.lir.ops.len().div_ceil(64), Mask::EMPTY);
        for pin in facts.uses.pins() {
            self.named[pin.point.index() / 64] |= facts.run(facts.lir.ops[pin.op].value, pin.start);
        }
    }

    #[inline(always)]
    pub fn crossing(&self, facts: &Facts, pieces: &Pieces, id: PieceId) -> Crossing<W> {
        self.crossings.of(facts, pieces.all()[id].value, pieces.segments(id))
    }

    /// The best free start, unless the piece would do better without a register.
    pub fn choose(&mut self, context: &Context<'_, W>, id: PieceId, crossing: Crossing<W>) -> Option<Rank> {
        let Context { facts, region, .. } = *context;
        let piece = &context.pieces.all()[id];
        let ty = facts.lir.values[piece.value].ty;
        let prices = facts.file.prices(ty);
        // A register that calls destroy is worth having only if the value is used more often than they come.
        let must_survive =
            crossing.frequency * facts.reload_price(piece.value) > piece.use_benefit || region.is_promised;
        let mut starts =
            facts.acceptable::<W>(piece.value) & if must_survive { crossing.surviving } else { !Mask::EMPTY };
        let around_calls = around_calls(facts, piece, crossing);
        let outlives_calls = must_survive && crossing.frequency > 0.0;
        let paid = facts.file.fitting(ty, starts, !context.unpaid);
        let save = region.saves * prices.save();
        let gain = if outlives_calls { around_calls } else { piece.benefit() };
        if gain <= save && !region.is_promised {
            starts = paid;
        }
        let room =
            context.occupancy.free_throughout(facts.file.cover(ty, starts), context.pieces.segments(id));
        self.free = facts.file.fitting(ty, starts, room);
        self.wishes.clear();
        if self.free.is_empty() || self.free.is_single() {
            return self.free.first();
        }

        self.wish(crossing.surviving, around_calls, Reason::Survives);
        self.wish(paid, save, Reason::NoSave);
        self.wish_for_demands(context, id);
        // Where calls take arguments in callee-saved registers, even those are in the way.
        if !outlives_calls || region.named.meets(self.free) {
            self.wish_to_avoid_others(context, id, ty);
        }
        let move_at_entry = region.entries * prices.copy;
        if let Some(outer) = context.outer.of(piece.web).reg.expand() {
            self.wish(Mask::of(outer), region.entries * prices.there_and_back(), Reason::Home);
        }
        self.wish(facts.file.fitting(ty, self.free, !region.held_outside), move_at_entry, Reason::Unwanted);
        if Mask::<W>::HAS_RUNS {
            let sparing = facts.file.sparing_runs(&facts.lir.types, ty, self.free, room);
            self.wish(sparing, move_at_entry * WHOLE_RUN_SHARE, Reason::KeepsRuns);
        }
        self.wishes.sort_unstable_by(|a, b| b.cost.total_cmp(&a.cost));
        self.wishes.iter().fold(self.free, |best, wish| best.prefer(wish.starts)).first()
    }

    /// One of the `open` spare registers, for a piece that has no other to wait in, if that saves anything. It is the
    /// last in the order, since the locals of its bank take the first.
    pub fn choose_spare(
        context: &Context<'_, W>,
        id: PieceId,
        crossing: Crossing<W>,
        open: Mask<W>,
    ) -> Option<Rank> {
        let Context { facts, region, .. } = *context;
        let piece = &context.pieces.all()[id];
        let ty = facts.lir.values[piece.value].ty;
        let prices = facts.file.prices(ty);
        let gain = piece.benefit() - (piece.accesses + region.entries) * prices.spare_copy;
        let open = if gain > region.saves * prices.save() { open } else { open - context.unpaid };
        let starts =
            facts.file.fitting(ty, facts.file.set(facts.file.ty(ty).spare) & crossing.surviving, open);
        if gain <= 0.0 || starts.is_empty() {
            return None;
        }
        let room =
            context.occupancy.free_throughout(facts.file.cover(ty, starts), context.pieces.segments(id));
        let free = facts.file.fitting(ty, starts, room);
        let cheapest = free.prefer(!context.unpaid).prefer(!facts.file.needing_save());
        free.member(context.outer.of(piece.web).reg).or(cheapest.prefer(!region.held_outside).last())
    }

    /// What a piece pays for the register that it has, or for having none, while the others stay where they are.
    pub fn cost(&self, facts: &Facts, pieces: &Pieces, id: PieceId) -> f32 {
        let piece = &pieces.all()[id];
        let Some(start) = piece.assigned.expand() else { return piece.benefit() };
        let is_met =
            |wanted: Wanted| wanted.starts::<W>(facts, |other| pieces.all()[other].assigned).has(start);
        let unmet = pieces.demands(id).take(MAX_DEMANDS).filter(|demand| !is_met(demand.wanted));
        let run = facts.run::<W>(piece.value, start);
        let in_the_way = rival_pins(facts, pieces, id).filter(|(pinned, _)| pinned.meets(run));
        let crossing = self.crossing(facts, pieces, id);
        unmet.map(|demand| demand.cost).sum::<f32>()
            + in_the_way.map(|(_, cost)| cost).sum::<f32>()
            + if crossing.surviving.has(start) { 0.0 } else { around_calls(facts, piece, crossing) }
    }

    /// A wish that all the free starts meet, or none, decides nothing.
    #[inline(always)]
    fn wish(&mut self, starts: Mask<W>, cost: f32, reason: Reason) {
        let starts = starts & self.free;
        if starts.is_empty() || starts == self.free {
            return;
        }
        match self.wishes.iter_mut().find(|known| known.starts == starts) {
            Some(known) => known.cost += cost,
            None => self.wishes.push(Preference { starts, cost, reason }),
        }
    }

    fn wish_for_demands(&mut self, context: &Context<'_, W>, id: PieceId) {
        let Context { facts, pieces, .. } = *context;
        for demand in pieces.demands(id).take(MAX_DEMANDS) {
            let starts = demand.wanted.starts(facts, |other| pieces.all()[other].assigned);
            let reason =
                if matches!(demand.wanted, Wanted::Beside(_)) { Reason::Copy } else { Reason::Operand };
            self.wish(starts, demand.cost, reason);
        }
    }

    fn wish_to_avoid_others(&mut self, context: &Context<'_, W>, id: PieceId, ty: TypeId) {
        let Context { facts, region, pieces, .. } = *context;
        let copy = facts.file.prices(ty).copy;
        if region.priced.meets(self.free) {
            for (pinned, cost) in rival_pins(facts, pieces, id) {
                self.wish(facts.file.fitting(ty, self.free, !pinned), cost, Reason::Unwanted);
            }
        }
        let touched = pieces.segments(id).iter().flat_map(|segment| words(*segment));
        let named = touched.fold(Mask::EMPTY, |all, (word, _)| all | self.named[word]);
        let cost = region.entries * copy * NAMED_NEARBY_SHARE;
        self.wish(facts.file.fitting(ty, self.free, !named), cost, Reason::Unwanted);
        // The fewer registers a class has, the likelier that taking one forces an operand out of it.
        for class in pieces.narrow_classes() {
            let starts = facts.file.set::<W>(class.starts);
            let share = pieces.all()[id].length as f32 / region.points.len() as f32;
            let cost = class.frequency * share * copy / starts.len().pow(2) as f32;
            let outside = !facts.file.cover(class.ty, starts);
            self.wish(facts.file.fitting(ty, self.free, outside), cost, Reason::Unwanted);
        }
    }

    /// The latest choice, for the log.
    pub fn decision(
        &self,
        context: &Context<'_, W>,
        id: PieceId,
        chosen: Option<Rank>,
        is_subject: bool,
    ) -> Decision {
        let facts = context.facts;
        let piece = &context.pieces.all()[id];
        let regs = |starts: Mask<W>| starts.into_iter().map(|start| facts.file.reg(start)).collect();
        let logged =
            |wish: &Preference<W>| Wish { reason: wish.reason, met_by: regs(wish.starts), cost: wish.cost };
        let considered = if is_subject { facts.acceptable::<W>(piece.value) } else { Mask::EMPTY };
        let candidate = |start| {
            Some(Candidate { reg: facts.file.reg(start), verdict: self.verdict(context, id, start)? })
        };
        Decision::Home {
            value: facts.client(piece.value),
            benefit: piece.benefit(),
            candidates: considered.into_iter().filter_map(candidate).collect(),
            wishes: self.wishes.iter().map(logged).collect(),
            home: chosen.map(|start| facts.file.reg(start)),
        }
    }

    fn verdict(&self, context: &Context<'_, W>, id: PieceId, start: Rank) -> Option<Verdict> {
        let Context { facts, pieces, .. } = *context;
        let lir = &facts.lir;
        let piece = &pieces.all()[id];
        let run = facts.run::<W>(piece.value, start);
        let is_rival = |&other: &PieceId| pieces.run(facts, other).meets(run) && pieces.meet(id, other);
        if let Some(rival) = pieces.all().keys().iter().find(is_rival) {
            return Some(Verdict::HeldBy(facts.client(pieces.all()[rival].value)));
        }
        let crossing = self.crossing(facts, pieces, id);
        if !crossing.surviving.has(start) {
            let ty = lir.values[piece.value].ty;
            let mut crossed =
                pieces.segments(id).iter().flat_map(|&it| self.crossings.clobbers_in(it).iter());
            let fatal =
                crossed.find(|&it| lir.surviving(&facts.file, it, ty, Mask::<W>::of(start)).is_empty())?;
            let point = lir.clobbers[fatal].point;
            let by = lir.inst_at(lir.ops[point].block, point).client;
            return Some(Verdict::Destroyed { by, cost: around_calls(facts, piece, crossing) });
        }
        if !self.free.has(start) {
            return Some(Verdict::NotWorthASave {
                cost: context.region.saves * facts.prices(piece.value).save(),
            });
        }
        let unmet = self.wishes.iter().filter(|wish| !wish.starts.has(start));
        Some(Verdict::Free { cost: unmet.fold(0.0, |sum, wish| sum + wish.cost) })
    }
}

/// The first few ops that name registers for other values while a piece is live, as those registers and the cost of
/// making way.
pub fn rival_pins<const W: usize>(
    facts: &Facts,
    pieces: &Pieces,
    id: PieceId,
) -> impl Iterator<Item = (Mask<W>, f32)> {
    let piece = &pieces.all()[id];
    let pins = pieces.segments(id).iter().flat_map(|segment| {
        facts.uses.pins_from(segment.start).iter().take_while(|pin| pin.point < segment.end)
    });
    let price = facts.prices(piece.value).there_and_back();
    pins.take(MAX_PINS).filter_map(move |pin| {
        let value = facts.lir.ops[pin.op].value;
        (facts.webs.bound_for(value) != Some(piece.web))
            .then(|| (facts.run(value, pin.start), price * facts.frequency_at(pin.op)))
    })
}

/// What it costs a piece to go to memory round the calls that it crosses.
fn around_calls<const W: usize>(facts: &Facts, piece: &Piece, crossing: Crossing<W>) -> f32 {
    piece.use_benefit.min(crossing.frequency * facts.reload_price(piece.value))
        + piece.def_benefit.min(crossing.frequency * facts.prices(piece.value).store)
}
