//! A terminator's def on one edge becomes a parameter of that edge's target.
//!
//! ```text
//! %x on 0 = load -> next, pad                 %t = load -> next(%t), pad
//! next:                              =>       next(%x):
//! ```
//!
//! The reader has made the stand-in `%t`. If the def names its register, the stand-in has no op: the terminator counts
//! as destroying that register, and the stand-in *arrives* in it along its edge. So two edges may use one register.
//! Any other edge into the target passes the value itself.
//!
//! No edit may fetch a terminator's ordinary def along an edge that cannot be split, so that arrives in the same way.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::Lowered;
use crate::Error;
use crate::allocator::analysis::{Facts, LiveIn};
use crate::allocator::lir::{BlockId, EdgeDef, EdgeId, Lir, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::regfile::{MAX_WORDS, Rank};

/// For each block and value, the edges into the block that define the value, with its stand-in on each.
type Defs = BTreeMap<(BlockId, ValueId), BTreeMap<EdgeId, ValueId>>;

/// Defs that only some edges into their blocks make. Each becomes a parameter only where its value is live.
#[derive(Default)]
pub struct PartialDefs(Defs);

impl PartialDefs {
    /// Lowers those whose values are live now, and keeps the others.
    pub fn lower(&mut self, function: &mut Lowered<'_>) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut live_in = find_live(function.facts, self.0.keys().map(|key| key.1))?;
        let all = core::mem::take(&mut self.0).into_iter();
        let (live, dead) =
            all.partition(|&((block, value), _)| is_live(function.facts, &mut live_in, block, value));
        self.0 = dead;
        add_params(function, live)
    }
}

/// Returns those whose values are dead, since the lowering of another feature may yet add uses of them.
pub fn lower(function: &mut Lowered<'_>) -> Result<PartialDefs, Error> {
    if function.facts.lir.edge_defs.is_empty() {
        return Ok(PartialDefs::default());
    }
    let lir = &mut function.facts.lir;
    let mut defs = Defs::new();
    for index in 0..lir.edge_defs.len() {
        let def = lir.edge_defs[index];
        pass_stand_in(lir, def);
        if !lir.params[lir.params_of(lir.edges[def.edge].to)].contains(&def.value) {
            defs.entry((lir.edges[def.edge].to, def.value)).or_default().insert(def.edge, def.stand_in);
        }
    }
    // Where every edge defines the value, it need not be known whether the block needs it.
    let (everywhere, elsewhere): (Defs, Defs) = defs.into_iter().partition(|((block, _), edges)| {
        *block != BlockId::ENTRY && edges.len() == lir.preds_of(*block).len()
    });
    add_params(function, everywhere)?;
    let mut partial = PartialDefs(elsewhere);
    partial.lower(function)?;
    Ok(partial)
}

pub fn lower_restricted_results(function: &mut Lowered<'_>) -> Result<(), Error> {
    let results = restricted_results(&function.facts.lir);
    if results.is_empty() {
        return Ok(());
    }
    let values = Vec::from_iter(results.iter().map(|&(_, point)| function.facts.lir.ops[point].value));
    let mut live_in = find_live(function.facts, values.iter().copied())?;
    let mut defs = Defs::new();
    for ((edge, point), value) in results.into_iter().zip(values) {
        let facts = &*function.facts;
        let own = function.facts.lir.edges[edge];
        let mut receivers =
            facts.lir.params_of(own.to).iter().filter(|&param| facts.lir.arg_for(&own, param) == value);
        let lives_on = is_live(facts, &mut live_in, own.to, value);
        if (lives_on || receivers.any(|param| facts.segments.is_read(param)))
            && let Some(stand_in) = deliver(function, edge, point)?
        {
            pass_stand_in(&mut function.facts.lir, EdgeDef { edge, value, stand_in });
            if lives_on {
                defs.entry((own.to, value)).or_default().insert(edge, stand_in);
            }
        }
    }
    add_params(function, defs)
}

/// Solves liveness, exactly for these values.
fn find_live(facts: &mut Facts, values: impl Iterator<Item = ValueId>) -> Result<LiveIn, Error> {
    values.for_each(|value| facts.lir.values[value].flags |= ValueFlags::EXACT);
    facts.find_live_ranges()?;
    let mut live_in = LiveIn::default();
    live_in.reset(&facts.liveness);
    Ok(live_in)
}

fn is_live(facts: &Facts, live_in: &mut LiveIn, block: BlockId, value: ValueId) -> bool {
    live_in.focus(&facts.liveness, block);
    live_in.contains(&facts.liveness, value)
}

/// Makes the def's edge pass the stand-in wherever it passes the value.
fn pass_stand_in(lir: &mut Lir, EdgeDef { edge, value, stand_in }: EdgeDef) {
    let own = lir.edges[edge];
    lir.args_on_mut(&own).iter_mut().filter(|arg| **arg == value).for_each(|arg| *arg = stand_in);
}

fn add_params(function: &mut Lowered<'_>, defs: Defs) -> Result<(), Error> {
    let lir = &mut function.facts.lir;
    for ((block, value), edges) in defs {
        let args = lir.preds_of(block).iter().map(|pred| edges.get(&pred.edge).copied().unwrap_or(value));
        function.rewrite.add_param(block, value, args);
        if lir.preds_of(block).len() > 1 {
            lir.values[value].flags |= ValueFlags::REDEFINED;
        }
    }
    function.apply()
}

/// The ordinary defs of terminators, each with every edge of theirs that destroys registers or has no room for edits.
fn restricted_results(lir: &Lir) -> Vec<(EdgeId, Point)> {
    // A def on one edge may arrive in a register that this edge destroys.
    let on_one_edge = BTreeSet::from_iter(lir.edge_defs.iter().map(|def| def.stand_in));
    let mut results = Vec::new();
    for block in lir.all_blocks().iter().filter(|&block| lir.blocks[block].has_fixed_exit) {
        let defs = lir.terminator(block).map(|inst| inst.defs()).unwrap_or_default();
        for edge in lir.edges_of(block).iter().filter(|&edge| lir.is_restricted(edge)) {
            let is_at_risk =
                |&def: &Point| lir.is_bundled(edge) || !on_one_edge.contains(&lir.ops[def].value);
            results.extend(defs.iter().filter(is_at_risk).map(|point| (edge, point)));
        }
    }
    results
}

/// Sees to it that a def is there after an edge that needs it. Returns its stand-in, if it must arrive as one.
fn deliver(function: &mut Lowered<'_>, edge: EdgeId, def: Point) -> Result<Option<ValueId>, Error> {
    let Facts { file, lir, .. } = &mut *function.facts;
    let op = lir.ops[def];
    let destroyed = lir.destroyed_on::<MAX_WORDS>(file, edge);
    let survives = |&start: &Rank| !lir.registers_of(file, op.value, start).meets(destroyed);
    let starts = Vec::from_iter(file.members(op.starts).filter(survives));
    if starts.is_empty() && !op.is(OpFlags::OR_MEMORY | OpFlags::OUTSIDE) {
        return Err(lir.malformed_edge(edge, "it destroys every register of a def that is needed along it"));
    }
    if starts.len() < file.members(op.starts).count() {
        function.rewrite.restrict(lir, def, file.intern(starts.iter().copied()));
    }
    if !lir.is_bundled(edge) || lir.is_constant(op.value) {
        return Ok(None);
    }
    if op.flags & (OpFlags::FIXED | OpFlags::OUTSIDE | OpFlags::OR_MEMORY) != OpFlags::FIXED {
        return Err(lir.malformed_edge(edge, super::unsplittable::UNNAMED_DEF));
    }
    let stand_in = lir.stand_in_for(op.value);
    lir.detail_mut(stand_in).arrives_in = starts[0].into();
    Ok(Some(stand_in))
}
