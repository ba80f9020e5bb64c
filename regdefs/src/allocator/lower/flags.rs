//! Where edits destroy the flags, the operands of a whole stretch are put in place before its setter.
//!
//! One synthetic instruction asks for all of them at once, and the solver places it like any other. It has one operand
//! for each *track*: a register that the stretch keeps for itself, and that ties hand on from value to value.
//!
//! ```text
//!                                         %t tied to %c, %u = gather %a, %b, %c, %d
//! add mod %a, %b, def @flags              add mod %a, %b
//! %e tied 1 = adc %c, %d, mod @flags      %e tied to %t = adc %t, %d
//! %f = setc @flags                        %f tied to %u = setc %u
//! ```
//!
//! Each instruction then finds its inputs in place, and each result takes the register of an input that dies. So none
//! needs an edit. That is only the likely outcome: any edit that is still needed takes a route that spares the flags.

use alloc::{vec, vec::Vec};

use super::Lowered;
use crate::allocator::analysis::Facts;
use crate::allocator::flags::{Anchor, FlagFacts};
use crate::allocator::lir::{
    BlockId, ClobberId, Effects, InstFlags, InstId, Lir, Op, OpFlags, Point, ValueFlags, ValueId, Where, just,
};
use crate::allocator::regfile::{Mask, SetId};
use crate::allocator::search::{Read, Request, Search, Write};
use crate::allocator::table::{Position, Span};
use crate::{Error, Inst};

/// A stretch is gathered up to so many ops, which keeps the time linear. Few machines have the registers for more.
const MAX_OPS: usize = 512;

/// How much is gathered. Each asks for fewer registers than the one before.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Everything,
    /// An operand that may be in memory is, and a result may take the register of an input that is needed later.
    LeastInRegisters,
    /// For the machines on which nothing but a constant harms the flags.
    Constants,
}

struct Track<const W: usize> {
    starts: Mask<W>,
    /// The value that it has before the setter. If that is not `is_input`, the track only waits for its def.
    first: ValueId,
    is_input: bool,
    /// Whether it needs a copy of that input, because it is overwritten while the input may be needed still.
    is_copy: bool,
    /// Whether it has been freed although that input lives on.
    outlives: bool,
    /// The uses that read the input.
    reads: Vec<Point>,
    /// The value that it has now, and where it got that. None once the value has been defined elsewhere.
    latest: Option<ValueId>,
    written_in: Option<BlockId>,
    /// The op after which that value is no longer needed.
    free_after: Option<Point>,
    /// The defs that take it over with no tie of their own, each with the value that was there.
    takeovers: Vec<(InstId, Point, Option<ValueId>)>,
}

#[derive(Default)]
struct Gathering<const W: usize> {
    tracks: Vec<Track<W>>,
    /// The ops that are left in memory, each with whether it reads a value from before the setter.
    in_memory: Vec<(Point, bool)>,
    /// The values that the stretch has changed so far: by defs, and by these flags in their backing stores.
    defined: Vec<ValueId>,
    changed: Option<ValueFlags>,
}

pub fn lower<const W: usize>(function: &mut Lowered<'_>) -> Result<(), Error> {
    let mut search = Search::<W>::default();
    for (setter, members) in stretches(function.facts) {
        let facts = &*function.facts;
        let lir = &facts.lir;
        let at = Where::BeforeClient(members[0], setter);
        // What a side exit reads from memory is stored before the setter too.
        let followers = members.iter().map(|&id| &lir.insts[id]).filter(|inst| inst.client != setter);
        for clobber in followers.filter_map(|inst| lir.clobber_of(inst)).map(|id| &lir.clobbers[id]) {
            if !(clobber.reads | clobber.changes).is_empty() {
                function.rewrite.anticipate(lir, at, clobber);
            }
        }
        let extents = [Extent::Everything, Extent::LeastInRegisters, Extent::Constants].into_iter();
        let mut gatherings = extents.map(|extent| Gathering::of(facts, setter, &members, extent));
        if let Some(gathering) =
            gatherings.find(|it| search.try_to_place(&facts.file, &it.requests(facts)).is_some())
        {
            gathering.insert(function, at);
        }
    }
    function.apply()
}

/// Each stretch that has operands after its setter, as that setter and the instructions that have operands.
fn stretches(facts: &Facts) -> Vec<(Inst, Vec<InstId>)> {
    let (lir, Some(flags)) = (&facts.lir, facts.flags()) else { return Vec::new() };
    let mut all = Vec::new();
    for block in lir.all_blocks().iter() {
        let insts = lir.insts_in(just(block));
        let mut latest = None;
        for first in insts.iter().filter(|&id| !lir.insts[id].points().is_empty()) {
            let setter = flags.setter(lir.insts[first].client);
            if let Some(setter) = setter.filter(|_| setter != latest) {
                let members = members(lir, flags, setter, block, Span::new(first, insts.end));
                all.extend(
                    members.iter().any(|&id| lir.insts[id].client != setter).then_some((setter, members)),
                );
            }
            latest = setter;
        }
    }
    all
}

/// A stretch goes on into the successors that just take over the state. On any other edge a value may be defined that
/// could not be there before the setter.
fn members(
    lir: &Lir,
    flags: &dyn FlagFacts,
    setter: Inst,
    block: BlockId,
    insts: Span<InstId>,
) -> Vec<InstId> {
    let mut members = Vec::new();
    let mut room = MAX_OPS;
    let mut waiting = vec![(block, insts, Some(setter))];
    while let Some((block, insts, setter)) = waiting.pop() {
        let is_inside =
            |inst| flags.setter(inst) == setter && (setter.is_some() || flags.are_live(Anchor::Before(inst)));
        let with_ops = insts.iter().filter(|&id| !lir.insts[id].points().is_empty());
        for id in with_ops.take_while(|&id| is_inside(lir.insts[id].client)) {
            let inst = &lir.insts[id];
            let returns_twice =
                |clobber: ClobberId| lir.clobbers[clobber].effects.contains(Effects::RETURNS_TWICE);
            if inst.is(InstFlags::REGROUPS)
                || inst.points().len() > room
                || lir.clobber_of(inst).is_some_and(returns_twice)
            {
                return members;
            }
            room -= inst.points().len();
            members.push(id);
        }
        if is_inside(lir.blocks[block].last) && !lir.blocks[block].has_fixed_exit {
            let goes_on = |&to: &BlockId| {
                lir.continues_block(to) && flags.are_live(Anchor::Before(lir.blocks[to].first))
            };
            waiting
                .extend(lir.successors(block).filter(goes_on).map(|to| (to, lir.insts_in(just(to)), None)));
        }
    }
    members
}

impl<const W: usize> Gathering<W> {
    fn of(facts: &Facts, setter: Inst, members: &[InstId], extent: Extent) -> Self {
        let lir = &facts.lir;
        let mut gathering = Self::default();
        for (position, &id) in members.iter().enumerate() {
            let inst = &lir.insts[id];
            let has_register = |point: &Point| {
                !lir.ops[*point].is(OpFlags::IMMEDIATE | OpFlags::ANYWHERE | OpFlags::OUTSIDE)
            };
            // Plain reads go first, so that a tie finds the track that they share with it.
            let (ties, reads) = inst
                .uses()
                .iter()
                .filter(has_register)
                .partition::<Vec<_>, _>(|&at| lir.ops[at].is(OpFlags::TIED));
            let mut results = Vec::new();
            for point in reads.into_iter().chain(ties) {
                let track = gathering.read(facts, point, extent, inst.client == setter);
                if lir.ops[point].is(OpFlags::TIED) {
                    results.push((point.plus(lir.ops[point].tie_distance.into()), track));
                    track.into_iter().for_each(|track| gathering.tracks[track].latest = None);
                }
            }
            if extent == Extent::LeastInRegisters {
                gathering.release_inputs(lir, inst.uses(), &members[position + 1..]);
            }
            if let Some(clobber) = lir.clobber_of(inst) {
                let changes = lir.clobbers[clobber].changes;
                gathering.changed = Some(gathering.changed.map_or(changes, |earlier| earlier | changes));
                for track in &mut gathering.tracks {
                    // A dead reference that held its register for a later def would become a root.
                    let updates =
                        track.free_after.map_or(ValueFlags::empty(), |_| lir.clobbers[clobber].updates);
                    track.latest.take_if(|latest| lir.values[*latest].is(changes | updates));
                }
                for track in gathering.tracks.iter_mut().filter(|track| track.free_after.is_none()) {
                    let lasting =
                        lir.surviving(&facts.file, clobber, lir.values[track.first].ty, track.starts);
                    track.starts = track.starts.prefer(lasting);
                }
            }
            for def in inst.defs().iter().filter(has_register).filter(|&def| !lir.ops[def].is(OpFlags::TIED))
            {
                results.push((
                    def,
                    (extent != Extent::Constants).then(|| gathering.reserve(facts, id, def)).flatten(),
                ));
            }
            let elsewhere = inst.defs().iter().filter(|def| !has_register(def));
            results.extend(elsewhere.map(|def| (def, None)));
            results.into_iter().for_each(|(def, track)| gathering.write(lir, def, track));
        }
        gathering
    }

    /// Returns the track that a use reads, if it has one.
    fn read(&mut self, facts: &Facts, point: Point, extent: Extent, is_setter: bool) -> Option<usize> {
        let lir = &facts.lir;
        let op = &facts.lir.ops[point];
        let mut starts = facts.file.set::<W>(op.starts);
        if op.is(OpFlags::COPIES) {
            // A copy leaves its value wherever that is, which is no request for such a register.
            starts = starts.prefer(facts.file.set(facts.type_of(op.value).unasked));
        }
        let is_input = !self.defined.contains(&op.value)
            && !self.changed.is_some_and(|flags| lir.values[op.value].is(flags));
        let result = op.is(OpFlags::TIED).then(|| lir.ops[point.plus(op.tie_distance.into())].value);
        let is_overwritten = result.is_some_and(|result| result != op.value);
        let known =
            self.tracks.iter().position(|track| track.latest == Some(op.value) && track.starts.meets(starts));
        let may_wait = op.flags & (OpFlags::OR_MEMORY | OpFlags::ALONE) == OpFlags::OR_MEMORY
            && !is_overwritten
            && !lir.is_constant(op.value);
        let index = match known {
            Some(known) => known,
            None if extent == Extent::Constants && !lir.is_constant(op.value) => return None,
            // The setter's own edits precede it anyway.
            None if may_wait && is_setter => return None,
            None if starts.is_empty() || (may_wait && (extent == Extent::LeastInRegisters || !is_input)) => {
                self.in_memory.extend(may_wait.then_some((point, is_input)));
                return None;
            }
            None if !is_input => return None,
            None => self.add_track(op.value, starts, true),
        };
        let track = &mut self.tracks[index];
        track.starts &= starts;
        if track.written_in.is_none() {
            track.reads.push(point);
            // An edge carries a value's register, but no second one that has it too.
            let is_far = op.block != lir.ops[track.reads[0]].block && op.is(OpFlags::NARROW);
            track.is_copy |= is_overwritten || is_far;
        }
        track.free_after =
            (op.dies() && !lir.values[op.value].is(ValueFlags::GLOBAL) && result.is_none()).then_some(point);
        Some(index)
    }

    /// Frees the tracks that these uses are the last in the stretch to read, even if their inputs live on after it.
    fn release_inputs(&mut self, lir: &Lir, uses: Span<Point>, rest: &[InstId]) {
        let is_read =
            |value| rest.iter().flat_map(|&id| &lir.ops[lir.insts[id].uses()]).any(|op| op.value == value);
        for track in self.tracks.iter_mut().filter(|it| it.free_after.is_none() && it.written_in.is_none()) {
            let last = track.reads.last().copied().filter(|&read| uses.contains(read));
            if last.is_some() && track.latest.is_some_and(|value| !is_read(value)) {
                track.free_after = last;
                track.outlives = true;
            }
        }
    }

    /// Finds a def that has no tie a track: one whose value has died, or else a new one.
    fn reserve(&mut self, facts: &Facts, id: InstId, def: Point) -> Option<usize> {
        let lir = &facts.lir;
        let op = &facts.lir.ops[def];
        let inst = &lir.insts[id];
        let starts = facts.file.set::<W>(op.starts);
        let is_shared = lir.ops[inst.defs()].iter().filter(|other| other.value == op.value).count() > 1;
        if starts.is_empty() || is_shared || inst.is(InstFlags::WISHES_TIE | InstFlags::CLOBBERS) {
            return None;
        }
        let is_free = |track: &Track<W>| {
            let is_spent = |at: Point| {
                lir.ops[at].block == op.block
                    && (at < inst.first_op || !(op.flags | lir.ops[at].flags).contains(OpFlags::THROUGHOUT))
            };
            track.free_after.is_some_and(is_spent)
                && track.starts.meets(starts)
                && track.latest.is_some_and(|latest| lir.values[latest].ty == lir.values[op.value].ty)
        };
        let index =
            self.tracks.iter().position(is_free).unwrap_or_else(|| self.add_track(op.value, starts, false));
        let track = &mut self.tracks[index];
        track.starts &= starts;
        track.free_after = None;
        track.is_copy |= track.outlives;
        let latest =
            track.latest.take().filter(|_| track.written_in.is_some() || (track.is_input && !track.is_copy));
        track.takeovers.push((id, def, latest));
        Some(index)
    }

    fn write(&mut self, lir: &Lir, def: Point, track: Option<usize>) {
        let op = &lir.ops[def];
        self.defined.push(op.value);
        for stale in self.tracks.iter_mut().filter(|track| track.latest == Some(op.value)) {
            stale.latest = None;
        }
        if let Some(track) = track.map(|index| &mut self.tracks[index]) {
            track.latest = Some(op.value);
            track.written_in = Some(op.block);
            track.free_after = (op.dies() && !lir.values[op.value].is(ValueFlags::GLOBAL)).then_some(def);
        }
    }

    fn add_track(&mut self, first: ValueId, starts: Mask<W>, is_input: bool) -> usize {
        self.tracks.push(Track {
            starts,
            first,
            is_input,
            is_copy: false,
            outlives: false,
            reads: Vec::new(),
            latest: is_input.then_some(first),
            written_in: None,
            free_after: None,
            takeovers: Vec::new(),
        });
        self.tracks.len() - 1
    }

    /// What the solver will be asked.
    fn requests(&self, facts: &Facts) -> Vec<Request<W>> {
        let request = |track: &Track<W>| {
            let ty = facts.lir.values[track.first].ty;
            let is_defined = track.is_copy || !track.is_input;
            Request {
                starts: track.starts,
                read: track.is_input.then_some(Read {
                    value: track.first.as_u32(),
                    ty,
                    is_late: !is_defined,
                }),
                write: is_defined.then_some(Write { ty, is_early: false }),
                current: None,
            }
        };
        self.tracks.iter().map(request).collect()
    }

    fn insert(self, function: &mut Lowered<'_>, at: Where) {
        let Lowered { facts, rewrite, .. } = function;
        let Facts { file, lir, .. } = &mut **facts;
        let mut uses = Vec::new();
        let mut defs = Vec::new();
        for track in &self.tracks {
            let starts = file.intern(track.starts);
            let narrow =
                if starts == lir.values[track.first].default { OpFlags::empty() } else { OpFlags::NARROW };
            let mut first = track.first;
            if track.is_input {
                let timing = if track.is_copy { OpFlags::TIED } else { OpFlags::THROUGHOUT };
                uses.push(Op::synthetic(first, starts, narrow | timing));
            }
            if track.is_copy || !track.is_input {
                first = lir.stand_in_for(first);
                // What only holds a register for a def is no root.
                if !track.is_input {
                    lir.values[first].flags -= ValueFlags::REFERENCE;
                }
                defs.push((
                    track.is_input.then(|| uses.len() - 1),
                    Op::synthetic(first, starts, narrow | OpFlags::DEF),
                ));
                track.reads.iter().for_each(|&point| rewrite.rename(lir, point, first));
            }
            for &(inst, def, previous) in &track.takeovers {
                rewrite.restrict(lir, def, starts);
                let flags = lir.ops[def].flags & (OpFlags::FIXED | OpFlags::NARROW | OpFlags::PART);
                let mut held = lir.ops[def];
                held.value = previous.unwrap_or(first);
                held.flags = flags;
                lir.ops[def].flags -= OpFlags::OR_MEMORY | OpFlags::ALONE;
                rewrite.add_use(inst, held, Some(def));
            }
        }
        for (point, is_input) in self.in_memory {
            rewrite.restrict(lir, point, SetId::EMPTY);
            uses.extend(is_input.then(|| Op::in_memory(lir.ops[point].value)));
        }
        for (position, (input, def)) in defs.iter_mut().enumerate() {
            let Some(input) = *input else { continue };
            def.flags |= OpFlags::TIED;
            def.tie_distance = (uses.len() + position - input) as u16;
            uses[input].tie_distance = def.tie_distance;
        }
        if !(uses.is_empty() && defs.is_empty()) {
            let ops = uses.into_iter().chain(defs.into_iter().map(|def| def.1));
            rewrite.insert(lir, at, InstFlags::GATHERS | InstFlags::INTRICATE, ops);
        }
    }
}
