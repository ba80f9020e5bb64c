//! Chooses the assigned register of one piece among the registers that are free throughout it.
//!
//! Needs: the occupancy has the assigned registers of the pieces that chose earlier. Promises: the assigned register is free at every point of
//! the piece.
//!
//! Everything that speaks for a register is a *wish*: a set of starts, and the cost of having any other. The wishes
//! narrow the free starts one after another, the heaviest first, and the allocation order decides what is left.

use alloc::vec::Vec;

use super::assignments::Assignments;
use super::occupancy::{Occupancy, words};
use super::pieces::{Piece, PieceId, Pieces, Wanted};
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Candidate, Decision, Reason, Verdict, Wish};
use crate::allocator::lir::{ClobberId, Point};
use crate::allocator::regfile::{Mask, Rank, TypeId};
use crate::allocator::table::{EntityRef, Position, Span, Table, refill};

/// How many of the fixed registers in its way a piece looks at.
const MAX_PINS: usize = 32;
/// How many of its demands a piece looks at.
const MAX_DEMANDS: usize = 24;
/// The weight of a wish that only breaks ties, as a share of one move at the region's entry.
const TIE_BREAK: f32 = 1.0 / 64.0;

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
    /// The registers for which each operand that names them is weighed. The claims say nearly as much, in far less
    /// time.
    pub priced: Mask<W>,
    /// The registers that its operands name.
    pub demanded: Mask<W>,
    /// The registers that the plan of the code around it has given away at its header.
    pub held_outside: Mask<W>,
}

/// What a choice reads.
#[derive(Clone, Copy)]
pub struct Scene<'a, const W: usize> {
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

/// The calls and clobbers that a piece crosses.
#[derive(Clone, Copy)]
pub struct Crossing<const W: usize> {
    pub frequency: f32,
    /// The starts that survive them.
    pub surviving: Mask<W>,
}

#[derive(Default)]
pub struct RegisterChooser<const W: usize> {
    /// For each point, how many clobbers precede it.
    clobbers_before: Table<Point, ClobberId>,
    /// For each clobber, the summed frequency of those before it.
    frequency_before: Table<ClobberId, f64>,
    /// For each 64 points, the registers that some value would like there.
    claims: Vec<Mask<W>>,
    /// For the latest choice: the free starts, and the wishes, the heaviest first.
    free: Mask<W>,
    wishes: Vec<Preference<W>>,
}

impl<const W: usize> RegisterChooser<W> {
    pub fn prepare(&mut self, facts: &Facts) {
        let (lir, pins) = (&facts.lir, facts.uses.pins());
        self.clobbers_before.clear();
        self.frequency_before.refill(1, 0.0);
        for (id, clobber) in lir.clobbers.entries() {
            self.clobbers_before.grow(clobber.point.index() + 1, id);
            self.frequency_before.push(self.frequency_before[id] + f64::from(clobber.frequency));
        }
        self.clobbers_before.grow(lir.ops.len() + 1, lir.clobbers.next_key());

        refill(&mut self.claims, lir.ops.len().div_ceil(64), Mask::EMPTY);
        for pin in pins {
            self.claims[pin.point.index() / 64] |= facts.run(lir.ops[pin.op].value, pin.start);
        }
    }

    #[inline(always)]
    pub fn crossing(&self, facts: &Facts, pieces: &Pieces, id: PieceId) -> Crossing<W> {
        let ty = facts.lir.values[pieces.all()[id].value].ty;
        let mut crossing = Crossing { frequency: 0.0, surviving: facts.file.set(facts.file.ty(ty).starts) };
        for segment in pieces.segments(id) {
            let (first, end) = (self.clobbers_before[segment.start], self.clobbers_before[segment.end]);
            if first < end {
                crossing.frequency += (self.frequency_before[end] - self.frequency_before[first]) as f32;
                // Calls are mostly alike, so the two at the ends stand for those between.
                crossing.surviving = facts.lir.surviving(&facts.file, first, ty, crossing.surviving);
                crossing.surviving = facts.lir.surviving(&facts.file, end.minus(1), ty, crossing.surviving);
            }
        }
        crossing
    }

    /// The best free start, unless the piece would do better without an assigned register.
    pub fn choose(&mut self, scene: &Scene<'_, W>, id: PieceId, crossing: Crossing<W>) -> Option<Rank> {
        let (facts, piece) = (scene.facts, &scene.pieces.all()[id]);
        let (ty, prices, reload) =
            (facts.lir.values[piece.value].ty, facts.prices(piece.value), facts.reload_price(piece.value));
        // A register that calls destroy is worth having only if the value is used more often than they come.
        let is_call_bound = crossing.frequency * reload > piece.use_benefit || scene.region.is_promised;
        let starts = facts.acceptable::<W>(piece.value)
            & if is_call_bound { crossing.surviving } else { !Mask::EMPTY };
        let room = free_throughout(scene, id, facts.file.cover(ty, starts));
        self.free = facts.file.fitting(ty, starts, room);
        self.wishes.clear();
        if self.free.is_empty() {
            return None;
        }

        let around_calls = around_calls(facts, piece, crossing);
        let (paid, save) =
            (facts.file.fitting(ty, self.free, !scene.unpaid), scene.region.saves * prices.save());
        let gain = if is_call_bound && crossing.frequency > 0.0 { around_calls } else { piece.benefit() };
        if gain <= save && !scene.region.is_promised {
            self.free = paid;
        }
        self.wish(crossing.surviving, around_calls, Reason::Survives);
        self.wish(paid, save, Reason::NoSave);
        self.wish_for_demands(scene, id);
        // Where calls take arguments in callee-saved registers, even those are in the way.
        if crossing.frequency == 0.0 || !is_call_bound || scene.region.demanded.meets(self.free) {
            self.wish_to_avoid_others(scene, id, ty);
        }
        if let Some(outer) = scene.outer.of(piece.web).reg.expand() {
            self.wish(Mask::of(outer), 2.0 * scene.region.entries * prices.copy, Reason::Home);
        }
        let unheld = facts.file.fitting(ty, self.free, !scene.region.held_outside);
        self.wish(unheld, scene.region.entries * prices.copy, Reason::Unwanted);
        if Mask::<W>::HAS_RUNS {
            let sparing = facts.file.sparing_runs(&facts.lir.types, ty, self.free, room);
            self.wish(sparing, scene.region.entries * prices.copy * TIE_BREAK * 2.0, Reason::KeepsRuns);
        }
        self.wishes.sort_unstable_by(|a, b| b.cost.total_cmp(&a.cost));
        self.wishes.iter().fold(self.free, |best, wish| best.prefer(wish.starts)).first()
    }

    /// A spare register in which a piece that has no assigned register can wait, if that saves anything. It is the last in the
    /// order, since the locals of its bank take the first.
    pub fn choose_spare(
        &self,
        scene: &Scene<'_, W>,
        id: PieceId,
        crossing: Crossing<W>,
        open: Mask<W>,
    ) -> Option<Rank> {
        let (facts, piece) = (scene.facts, &scene.pieces.all()[id]);
        let (ty, prices) = (facts.lir.values[piece.value].ty, facts.prices(piece.value));
        let gain = piece.benefit() - (piece.accesses + scene.region.entries) * prices.spare_copy;
        let open = if gain > scene.region.saves * prices.save() { open } else { open - scene.unpaid };
        let starts =
            facts.file.fitting(ty, facts.file.set(facts.file.ty(ty).spare) & crossing.surviving, open);
        if gain <= 0.0 || starts.is_empty() {
            return None;
        }
        let free = facts.file.fitting(ty, starts, free_throughout(scene, id, facts.file.cover(ty, starts)));
        let outer = free.member(scene.outer.of(piece.web).reg);
        outer.or(free
            .prefer(!scene.unpaid)
            .prefer(!facts.file.needing_save())
            .prefer(!scene.region.held_outside)
            .last())
    }

    /// Lets the others know which register a piece would like, before it has had its turn.
    pub fn claim(&mut self, facts: &Facts, pieces: &Pieces, id: PieceId) {
        if let Some(start) = favourite::<W>(facts, pieces, id) {
            let run = facts.run(pieces.all()[id].value, start);
            let touched = pieces.segments(id).iter().flat_map(|segment| words(*segment)).take(MAX_PINS);
            touched.for_each(|(word, _)| self.claims[word] |= run);
        }
    }

    /// The first few ops that name registers for other values while a piece is live, as those registers and the
    /// cost of making way.
    pub fn rival_pins(facts: &Facts, pieces: &Pieces, id: PieceId) -> impl Iterator<Item = (Mask<W>, f32)> {
        let pins = pieces
            .segments(id)
            .iter()
            .flat_map(|segment| {
                facts.uses.pins_from(segment.start).iter().take_while(|pin| pin.point < segment.end)
            })
            .take(MAX_PINS);
        let round_trip = 2.0 * facts.prices(pieces.all()[id].value).copy;
        pins.filter_map(move |pin| {
            let value = facts.lir.ops[pin.op].value;
            (facts.webs.bound_for(value) != Some(pieces.all()[id].web))
                .then(|| (facts.run(value, pin.start), round_trip * facts.frequency_at(pin.op)))
        })
    }

    /// The registers that operands name at these points.
    pub fn demanded(facts: &Facts, points: Span<Point>) -> Mask<W> {
        facts
            .uses
            .pins_in(points)
            .iter()
            .fold(Mask::EMPTY, |all, pin| all | facts.run(facts.lir.ops[pin.op].value, pin.start))
    }

    /// What a piece pays for the assigned register that it has, or for having none, while the others stay where they are.
    pub fn cost(&self, facts: &Facts, pieces: &Pieces, id: PieceId) -> f32 {
        let (piece, crossing) = (&pieces.all()[id], self.crossing(facts, pieces, id));
        let Some(assigned) = piece.assigned.expand() else { return piece.benefit() };
        let is_met =
            |wanted: Wanted| wanted.starts::<W>(facts, |other| pieces.all()[other].assigned).has(assigned);
        let unmet: f32 = pieces
            .demands(id)
            .take(MAX_DEMANDS)
            .filter(|demand| !is_met(demand.wanted))
            .map(|demand| demand.cost)
            .sum();
        let in_the_way = Self::rival_pins(facts, pieces, id)
            .filter(|(pinned, _)| pinned.meets(facts.run(piece.value, assigned)));
        unmet
            + in_the_way.map(|(_, cost)| cost).sum::<f32>()
            + if crossing.surviving.has(assigned) { 0.0 } else { around_calls(facts, piece, crossing) }
    }

    /// The latest choice, for the log.
    pub fn decision(
        &self,
        scene: &Scene<'_, W>,
        id: PieceId,
        assigned: Option<Rank>,
        is_subject: bool,
    ) -> Decision {
        let (facts, piece) = (scene.facts, &scene.pieces.all()[id]);
        let regs = |starts: Mask<W>| starts.into_iter().map(|start| facts.file.reg(start)).collect();
        let logged =
            |wish: &Preference<W>| Wish { reason: wish.reason, met_by: regs(wish.starts), cost: wish.cost };
        let considered = if is_subject { facts.acceptable::<W>(piece.value) } else { Mask::EMPTY };
        let candidate =
            |start| Some(Candidate { reg: facts.file.reg(start), verdict: self.verdict(scene, id, start)? });
        Decision::Home {
            value: facts.client(piece.value),
            benefit: piece.benefit(),
            candidates: considered.into_iter().filter_map(candidate).collect(),
            wishes: self.wishes.iter().map(logged).collect(),
            home: assigned.map(|assigned| facts.file.reg(assigned)),
        }
    }

    fn verdict(&self, scene: &Scene<'_, W>, id: PieceId, start: Rank) -> Option<Verdict> {
        let (facts, lir, pieces, value) =
            (scene.facts, &scene.facts.lir, scene.pieces, scene.pieces.all()[id].value);
        let (own, run, crossing) =
            (pieces.segments(id), facts.run::<W>(value, start), self.crossing(facts, pieces, id));

        let is_rival = |&(other, piece): &(PieceId, &Piece)| {
            piece.assigned.expand().is_some_and(|assigned| facts.run(piece.value, assigned).meets(run))
                && pieces.meet(id, other)
        };
        if let Some((_, rival)) = pieces.all().entries().find(is_rival) {
            return Some(Verdict::HeldBy(facts.client(rival.value)));
        }
        if !crossing.surviving.has(start) {
            let mut crossed = own.iter().flat_map(|it| {
                Span::new(self.clobbers_before[it.start], self.clobbers_before[it.end]).iter()
            });
            let point = lir.clobbers[crossed.find(|&it| {
                lir.surviving(&facts.file, it, lir.values[value].ty, Mask::<W>::of(start)).is_empty()
            })?]
            .point;
            let by = lir.inst_at(facts.lir.ops[point].block, point).client;
            return Some(Verdict::Destroyed { by, cost: around_calls(facts, &pieces.all()[id], crossing) });
        }
        Some(if self.free.has(start) {
            Verdict::Free {
                cost: self
                    .wishes
                    .iter()
                    .filter(|wish| !wish.starts.has(start))
                    .fold(0.0, |sum, wish| sum + wish.cost),
            }
        } else {
            Verdict::NotWorthASave { cost: scene.region.saves * facts.prices(value).save() }
        })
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

    #[inline(always)]
    fn wish_for_demands(&mut self, scene: &Scene<'_, W>, id: PieceId) {
        let (facts, pieces) = (scene.facts, scene.pieces);
        for demand in pieces.demands(id).take(MAX_DEMANDS) {
            match demand.wanted {
                Wanted::Starts(starts) => self.wish(facts.file.set(starts), demand.cost, Reason::Operand),
                Wanted::Beside(other) => {
                    // A piece that has yet to choose passes on where it would like to be.
                    let expected = || {
                        scene
                            .outer
                            .of(pieces.all()[other].web)
                            .reg
                            .expand()
                            .or_else(|| favourite::<W>(facts, pieces, other))
                    };
                    match pieces.all()[other].assigned.expand() {
                        Some(assigned) => self.wish(Mask::of(assigned), demand.cost, Reason::Copy),
                        None => expected()
                            .into_iter()
                            .for_each(|start| self.wish(Mask::of(start), demand.cost / 2.0, Reason::Copy)),
                    }
                }
            }
        }
        let piece = &pieces.all()[id];
        if facts.lir.is_constant(piece.value) {
            let cost = scene.region.entries * facts.prices(piece.value).copy;
            self.wish(facts.file.set(facts.lir.detail(piece.value).remat), cost, Reason::Operand);
        }
    }

    /// An operand that names a register costs each other value that has it a move out of the way and a move back.
    #[inline(always)]
    fn wish_to_avoid_others(&mut self, scene: &Scene<'_, W>, id: PieceId, ty: TypeId) {
        let (facts, piece) = (scene.facts, &scene.pieces.all()[id]);
        let (copy, mut claimed, mut length) = (facts.prices(piece.value).copy, Mask::EMPTY, 0);
        if scene.region.priced.meets(self.free) {
            for (pinned, cost) in Self::rival_pins(facts, scene.pieces, id) {
                self.wish(facts.file.fitting(ty, self.free, !pinned), cost, Reason::Unwanted);
            }
        }
        for segment in scene.pieces.segments(id) {
            length += segment.len();
            claimed = words(*segment).fold(claimed, |all, (word, _)| all | self.claims[word]);
        }
        self.wish(
            facts.file.fitting(ty, self.free, !claimed),
            scene.region.entries * copy * TIE_BREAK,
            Reason::Unwanted,
        );
        // The fewer registers a class has, the likelier that taking one forces an operand out of it.
        let share = length as f32 / scene.region.points.len() as f32;
        for &(of, starts, frequency) in scene.pieces.narrow_classes() {
            let (class, starts) =
                (facts.file.cover(of, facts.file.set::<W>(starts)), facts.file.set::<W>(starts).len() as f32);
            self.wish(
                facts.file.fitting(ty, self.free, !class),
                frequency * share * copy / (starts * starts),
                Reason::Unwanted,
            );
        }
    }
}

/// What it costs a piece to go to memory round the calls that it crosses.
#[inline(always)]
fn around_calls<const W: usize>(facts: &Facts, piece: &Piece, crossing: Crossing<W>) -> f32 {
    piece.use_benefit.min(crossing.frequency * facts.reload_price(piece.value))
        + piece.def_benefit.min(crossing.frequency * facts.prices(piece.value).store)
}

#[inline(always)]
fn free_throughout<const W: usize>(scene: &Scene<'_, W>, id: PieceId, mut room: Mask<W>) -> Mask<W> {
    let segments = scene.pieces.segments(id);
    // Whole words rule out many registers at once, and leave few to be tested at the segments' ends.
    for segment in segments {
        room = scene.occupancy.free_in_whole_words(room, *segment);
        if room.is_empty() {
            return room;
        }
    }
    for segment in segments {
        room = scene.occupancy.free_at_ends(room, *segment);
    }
    room
}

/// The one register that a piece's operands name most often.
#[inline(always)]
fn favourite<const W: usize>(facts: &Facts, pieces: &Pieces, id: PieceId) -> Option<Rank> {
    let named = pieces.demands(id).take(MAX_DEMANDS).filter_map(|demand| match demand.wanted {
        Wanted::Starts(starts) => {
            Some((facts.file.set::<W>(starts), demand.cost)).filter(|(starts, _)| starts.is_single())
        }
        Wanted::Beside(_) => None,
    });
    named.max_by(|a, b| a.1.total_cmp(&b.1))?.0.first()
}
