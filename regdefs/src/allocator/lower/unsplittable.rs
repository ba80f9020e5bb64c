//! An edge that cannot be split has no room to move its arguments, so each must be where its parameter is.
//!
//! That holds if the two are in one web, since they then share a slot and `assign/bundles` gives a web one register. It
//! also holds if the parameter has to be in a certain register, because a def arrives there. Any other parameter gets
//! stand-ins, whose live ranges are so short that they always join:
//!
//! ```text
//!     goto -> next(%a)!                  %s = copy %a
//! next(%x):                     =>       goto -> next(%s)!
//!                                    next(%t):
//!                                        %x = copy %t
//! ```
//!
//! None of this is needed for a target with no other way in, which takes the edge's edits at its head.

use alloc::{collections::BTreeMap, vec::Vec};

use super::Lowered;
use crate::Error;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, EdgeId, Effects, Lir, ParamId, ValueFlags, ValueId, Where, just};
use crate::allocator::regfile::{MAX_WORDS, Rank};
use crate::allocator::table::Position;

pub const UNNAMED_DEF: &str = "a def that is needed along an edge that cannot be split names its register, the same on \
    each edge into the block";
const TWO_VALUES: &str = "edges that cannot be split need two values in one place";

/// What each source passes to a parameter, and how many earlier parameters of its block get just the same. Targets that
/// agree in this share their sources' stand-ins, as the handlers of a threaded interpreter do.
type Channel = (Vec<(BlockId, ValueId)>, usize);

/// Needs: the function is analysed. Leaves it so.
pub fn lower<const W: usize>(function: &mut Lowered<'_>) -> Result<(), Error> {
    // Coalescing may choose differently the second time. The third time it has no choice.
    for spares_joined in [true, false] {
        let params = unsettled_params(function.facts, spares_joined);
        if params.is_empty() {
            break;
        }
        let mut channels = BTreeMap::new();
        for own in params.chunk_by(|a, b| a.0 == b.0) {
            let mut repeats = BTreeMap::new();
            for &(block, param) in own {
                let passed = passed_to(&function.facts.lir, block, param)?;
                let earlier = repeats.entry(passed.clone()).and_modify(|count| *count += 1).or_insert(0);
                add_stand_ins(function, (block, param), (passed, *earlier), &mut channels)?;
            }
        }
        function.apply()?;
        function.facts.analyse::<W>()?;
    }
    if check_arrivals(function)? {
        function.apply()?;
        function.facts.analyse::<W>()?;
    }
    Ok(())
}

fn fixed_edges_into(lir: &Lir, block: BlockId) -> impl Iterator<Item = EdgeId> {
    lir.preds_of(block).iter().map(|pred| pred.edge).filter(|&edge| lir.edges[edge].is_fixed)
}

fn read_params(facts: &Facts) -> impl Iterator<Item = (BlockId, ParamId)> {
    let lir = &facts.lir;
    let targets = lir.all_blocks().iter().filter(|&block| lir.blocks[block].has_fixed_entry);
    let params = targets.flat_map(|block| lir.params_of(block).iter().map(move |param| (block, param)));
    params.filter(|&(_, param)| facts.segments.is_read(param))
}

/// The parameters that need stand-ins. Unless `spares_joined`, that is all of them as soon as one does.
fn unsettled_params(facts: &Facts, spares_joined: bool) -> Vec<(BlockId, ParamId)> {
    let lir = &facts.lir;
    let is_joined = |&(block, param): &(BlockId, ParamId)| {
        let mut args = fixed_edges_into(lir, block).map(|edge| lir.arg_for(&lir.edges[edge], param));
        args.all(|arg| facts.webs.are_joined(arg, lir.params[param]))
    };
    let mut params =
        Vec::from_iter(read_params(facts).filter(|&(block, param)| lir.arrival_of(block, param).is_none()));
    if spares_joined || params.iter().all(is_joined) {
        params.retain(|param| !is_joined(param));
    }
    params
}

/// What each source passes to a parameter.
fn passed_to(lir: &Lir, block: BlockId, param: ParamId) -> Result<Vec<(BlockId, ValueId)>, Error> {
    let mut passed: Vec<(BlockId, ValueId)> = Vec::new();
    for edge in fixed_edges_into(lir, block) {
        let source = lir.edges[edge].from;
        let arg = lir.arg_for(&lir.edges[edge], param);
        match passed.last() {
            Some(&known) if known == (source, arg) => {}
            Some(known) if known.0 == source => return Err(lir.malformed_edge(edge, TWO_VALUES)),
            _ => passed.push((source, arg)),
        }
    }
    Ok(passed)
}

fn add_stand_ins(
    function: &mut Lowered<'_>,
    (block, param): (BlockId, ParamId),
    channel: Channel,
    channels: &mut BTreeMap<Channel, BTreeMap<BlockId, ValueId>>,
) -> Result<(), Error> {
    let Facts { file, lir, .. } = &mut *function.facts;
    let received = receive_stand_in(lir, param);
    function.rewrite.copy(file, lir, Where::Head(block), lir.params[param], received);
    // Coalescing keeps references apart from other values, so stand-ins of both kinds join nothing else.
    let is_reference = |value: ValueId| lir.values[value].is(ValueFlags::REFERENCE);
    let is_mixed = channel.0.iter().any(|&(_, arg)| is_reference(arg) != is_reference(received));
    let flags = ValueFlags::GLOBAL
        | ValueFlags::CROSSES
        | if is_mixed { ValueFlags::OWNS_SLOT } else { ValueFlags::empty() };
    let own = lir.params[param];
    lir.values[own].flags |= flags;
    let stand_ins = channels.entry(channel).or_default();
    for id in Vec::from_iter(fixed_edges_into(lir, block)) {
        let edge = lir.edges[id];
        let arg = lir.arg_for(&edge, param);
        let terminator = lir.insts_in(just(edge.from)).end.minus(1);
        let clobber = lir.clobber_of(&lir.insts[terminator]).map(|clobber| lir.clobbers[clobber]);
        if clobber.is_some_and(|clobber| clobber.effects.contains(Effects::RETURNS_TWICE)) {
            return Err(lir.malformed_edge(
                id,
                "a second return cannot move an argument on an edge that cannot be split",
            ));
        }
        let changes = clobber.map(|clobber| clobber.changes);
        // The collector finds the copy of a reference, but nothing updates the copy of a home.
        if changes.is_some_and(|changes| changes.intersects(lir.values[arg].flags & ValueFlags::HOMED)) {
            let reason =
                "the terminator may change a value that must be moved on an edge that cannot be split";
            return Err(lir.malformed_edge(id, reason));
        }
        let stand_in = *stand_ins.entry(edge.from).or_insert_with(|| {
            let copy = lir.stand_in_for(arg);
            lir.values[copy].flags |= flags;
            function.rewrite.copy(file, lir, Where::Before(terminator), arg, copy);
            copy
        });
        *lir.arg_for_mut(&edge, param) = stand_in;
    }
    Ok(())
}

/// Replaces a parameter with a stand-in, and returns the value that it was.
fn receive_stand_in(lir: &mut Lir, param: ParamId) -> ValueId {
    let value = lir.params[param];
    let stand_in = lir.stand_in_for(value);
    lir.values[stand_in].flags |= ValueFlags::GLOBAL;
    lir.params[param] = stand_in;
    value
}

/// Checks the parameters that arrive in named registers. Of two that are one def, the second becomes a copy of the
/// first. Returns whether that changed the function.
fn check_arrivals(function: &mut Lowered<'_>) -> Result<bool, Error> {
    let params = Vec::from_iter(read_params(function.facts));
    let Facts { file, lir, .. } = &mut *function.facts;
    let mut has_changed = false;
    for own in params.chunk_by(|a, b| a.0 == b.0) {
        let mut earlier: Vec<(ParamId, Rank)> = Vec::new();
        for &(block, param) in own {
            let Some(start) = lir.arrival_of(block, param) else { continue };
            let arg_on = |edge: EdgeId, param| lir.arg_for(&lir.edges[edge], param);
            let run = |(param, start): (ParamId, Rank)| lir.registers_of(file, lir.params[param], start);
            passed_to(lir, block, param)?;
            let strays = |&edge: &EdgeId| {
                lir.detail(arg_on(edge, param)).arrives_in.expand().is_some_and(|at| at != start)
            };
            if let Some(edge) = fixed_edges_into(lir, block).find(strays) {
                return Err(lir.malformed_edge(edge, UNNAMED_DEF));
            }
            let is_lost = |&edge: &EdgeId| {
                lir.detail(arg_on(edge, param)).arrives_in.is_none()
                    && lir.destroyed_on::<MAX_WORDS>(file, edge).meets(run((param, start)))
            };
            if let Some(edge) = fixed_edges_into(lir, block).find(is_lost) {
                return Err(lir.malformed_edge(
                    edge,
                    "it destroys the register in which a def on another edge arrives",
                ));
            }
            let Some(&(first, _)) = earlier.iter().find(|&&other| run(other).meets(run((param, start))))
            else {
                earlier.push((param, start));
                continue;
            };
            let differs = |edge: &EdgeId| arg_on(*edge, param) != arg_on(*edge, first);
            if let Some(edge) = lir.preds_of(block).iter().map(|pred| pred.edge).find(differs) {
                return Err(lir.malformed_edge(edge, TWO_VALUES));
            }
            let value = receive_stand_in(lir, param);
            function.rewrite.copy(file, lir, Where::Head(block), lir.params[first], value);
            has_changed = true;
        }
    }
    Ok(has_changed)
}
