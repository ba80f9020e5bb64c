//! Lowers each optional feature to what the walk knows: uses, defs, ties, clobbers, backing stores and edges.
//!
//! | file | feature | becomes |
//! |---|---|---|
//! | `homes` | Homes and stack arguments | Backing stores, which some clobbers read or change |
//! | `edge_defs` | Defs on one edge | Parameters of the successor |
//! | `returns_twice` | `setjmp` | A clobber that leaves every value in a slot of its own |
//! | `stack_maps` | References and derived pointers | Clobbers that change them; the roots are read back |
//! | `addresses` | Addresses of slots | Constants, and blocks that need the frame |
//! | `flags` | Flags that edits destroy | One instruction that gathers the operands of all that need them |
//! | `unsplittable` | Edges that cannot be split | Edges whose arguments share their parameters' slots |
//!
//! A function that has none of them pays one test. Several ask what is live, and each of those solves liveness anew,
//! since the one before may have changed it.

mod addresses;
mod edge_defs;
mod flags;
mod homes;
mod returns_twice;
mod stack_maps;
mod unsplittable;

use alloc::vec::Vec;

pub use self::stack_maps::list_roots;
use super::analysis::Facts;
use super::flags::FlagCare;
use super::lir::{Effects, Rewrite};
use crate::{Allocation, Error};

#[derive(Default)]
pub struct LowerBuffers {
    named_slots: Vec<homes::NamedSlot>,
}

/// What each lowering changes.
struct Lowered<'a> {
    buffers: &'a mut LowerBuffers,
    facts: &'a mut Facts,
    allocation: &'a mut Allocation,
    rewrite: Rewrite,
}

impl Lowered<'_> {
    fn apply(&mut self) -> Result<(), Error> {
        self.rewrite.apply(&mut self.facts.lir, self.allocation)
    }
}

/// Lowers the features that say what a value is, and where it is defined.
pub fn values(
    buffers: &mut LowerBuffers,
    facts: &mut Facts,
    allocation: &mut Allocation,
) -> Result<(), Error> {
    let lir = &facts.lir;
    if lir.is_self_contained()
        && lir.effects.is_empty()
        && !lir.has_restricted_exits
        && lir.edge_defs.is_empty()
    {
        return Ok(());
    }
    let function = &mut Lowered { buffers, facts, allocation, rewrite: Rewrite::default() };
    homes::lower(function)?;
    let has_safepoints = function.facts.lir.effects.contains(Effects::SAFEPOINT);
    if has_safepoints {
        stack_maps::mark_references(&mut function.facts.lir);
    }
    let mut dead_defs = edge_defs::lower(function)?;
    let has_bases = has_safepoints && function.facts.lir.has_derived_pointers;
    if has_bases {
        stack_maps::keep_bases_alive(function)?;
        dead_defs.lower(function)?;
    }
    if function.facts.lir.effects.contains(Effects::RETURNS_TWICE) {
        returns_twice::lower(function)?;
        dead_defs.lower(function)?;
        // That has made derived pointers live at more safepoints.
        if has_bases {
            stack_maps::keep_bases_alive(function)?;
            dead_defs.lower(function)?;
        }
    }
    if function.facts.lir.has_restricted_exits {
        edge_defs::lower_restricted_results(function)?;
    }
    if has_safepoints {
        stack_maps::lower(function)?;
    }
    addresses::lower(&mut function.facts.lir);
    Ok(())
}

/// Lowers the rest, and leaves the function analysed.
pub fn and_analyse<const W: usize>(
    care: FlagCare,
    facts: &mut Facts,
    allocation: &mut Allocation,
) -> Result<(), Error> {
    let buffers = &mut LowerBuffers::default();
    if facts.flags.is_some() && care == FlagCare::Gather {
        flags::lower::<W>(&mut Lowered { buffers, facts, allocation, rewrite: Rewrite::default() })?;
    }
    facts.analyse::<W>()?;
    if facts.lir.has_restricted_exits {
        unsplittable::lower::<W>(&mut Lowered { buffers, facts, allocation, rewrite: Rewrite::default() })?;
    }
    if facts.lir.effects.contains(Effects::SAFEPOINT) {
        stack_maps::check_defined(facts)?;
    }
    if facts.lir.has_anywhere_ops {
        facts.lir.skip_anywhere_ops();
    }
    Ok(())
}
