//! Reads what emulators and virtual machines ask for: homes in the client's memory, defs on one edge, and wished ties.

use alloc::vec::Vec;

use super::{Reader, require};
use crate::allocator::lir::{
    BlockId, Detail, InstFlags, Instruction, Op, OpFlags, Outside, Point, ValueFlags, WishedTie,
};

use crate::allocator::table::{EntityRef, Position};
use crate::function::validate;
use crate::{Constraint, Error, Function, Inst, Operand, Reg, RegSet, Site};

impl<F: Function, const M: usize> Reader<'_, F, M> {
    /// Checks the homes against the operands that name client slots, and gives stack arguments theirs.
    #[inline(always)]
    pub(super) fn settle_client_slots(&mut self) -> Result<(), Error> {
        if self.lir.is_self_contained() { Ok(()) } else { self.settle_some_client_slots() }
    }

    #[inline(never)]
    fn settle_some_client_slots(&mut self) -> Result<(), Error> {
        let lir = &mut self.lir;
        let mut homes = Vec::new();
        for (value, info) in lir.values.entries().filter(|(_, info)| info.is(ValueFlags::EXPOSED)) {
            lir.has_exposed_values = true;
            homes.extend(lir.detail(value).client_slot.map(|slot| (slot, value)));
            // The collector changes a reference without a def.
            if self.has_home_accesses && info.is(ValueFlags::REDEFINED | ValueFlags::REFERENCE) {
                lir.watched_values.push(value);
            }
        }
        homes.sort_unstable();
        require(
            homes.windows(2).all(|pair| pair[0].0 != pair[1].0),
            Site::Function,
            "two values have the same home",
        )?;

        let (named, mut has_tail_call) = (&mut self.buffers.client_slots, false);
        named.clear();
        for inst in lir.insts.iter().filter(|inst| inst.is(InstFlags::INTRICATE)) {
            for (point, op) in
                inst.points().iter().zip(&lir.ops[inst.points()]).filter(|(_, op)| op.is(OpFlags::OUTSIDE))
            {
                let user = if op.flags.contains(OpFlags::DEF | OpFlags::TIED) {
                    &lir.ops[point.minus(op.tie_distance.into())]
                } else {
                    op
                };
                let Outside::ClientSlot(slot) = lir.outsides[lir.outside_of(inst, user)].1 else { continue };
                let owner = homes.binary_search_by_key(&slot, |home| home.0).map(|at| homes[at].1);
                let site = Site::Operand(inst.client, op.operand.into());
                require(
                    owner.is_err() || owner == Ok(op.value),
                    site,
                    "the client slot is another value's home",
                )?;
                has_tail_call |= inst.is(InstFlags::TERMINATOR);
                let is_argument =
                    inst.is(InstFlags::RECEIVES) && op.flags & (OpFlags::DEF | OpFlags::TIED) == OpFlags::DEF;
                named.push((slot, is_argument.then_some(op.value)));
            }
        }
        // A tail call's arguments may overwrite the function's own.
        if has_tail_call || !lir.preds_of(BlockId::ENTRY).is_empty() {
            return Ok(());
        }
        named.sort_unstable();
        for uses in named.chunk_by(|a, b| a.0 == b.0) {
            if let &[(slot, Some(value))] = uses
                && !lir.values[value]
                    .is(ValueFlags::REDEFINED | ValueFlags::IN_CLIENT_SLOT | ValueFlags::CONSTANT)
            {
                lir.values[value].detail =
                    lir.details.push(Detail { client_slot: Some(slot), ..Detail::default() });
                lir.values[value].flags |= ValueFlags::IN_CLIENT_SLOT;
            }
        }
        Ok(())
    }

    pub(super) fn def_on_edge(
        &mut self,
        op: Op,
        operand: &Operand,
        successor: u16,
        inst: Inst,
        place: Point,
    ) -> Result<Op, Error> {
        let (site, value) = (Site::Operand(inst, op.operand.into()), self.lir.client_value(op.value));
        let exists =
            self.function.is_terminator(inst) && usize::from(successor) < self.lir.edges_of(self.block).len();
        require(
            exists,
            site,
            "only a terminator's def can be on a successor, and only on one that its block has",
        )?;
        let is_plain = op.flags.is_empty()
            && operand.part_offset().is_none()
            && operand.wished_tie().is_none()
            && !self.lir.is_constant(op.value);
        let (Constraint::Reg(start), true) = (operand.constraint, is_plain) else {
            let reason = "a def on one successor names its register, and is whole, late and no constant";
            return Err(Error::Malformed { site, reason });
        };
        let starts = self.file.ty(self.lir.values[op.value].ty).starts;
        if !self.file.rank(start).is_some_and(|rank| self.file.contains(starts, rank)) {
            super::in_range(site, "register", start.index(), self.file.machine_registers())?;
            return Err(validate::does_not_fit(self.target, site, value, operand.constraint, None));
        }
        self.extras.on_edges |= self.target.run(value.ty, start);
        self.buffers.bare_places.push((place, start));
        self.lir.values[op.value].flags |= ValueFlags::GLOBAL;
        self.lir.has_edge_defs = true;
        Ok(self.outside(op, place, Outside::OnEdge { successor, start }))
    }

    /// Completes an instruction that wishes for a tie or defines a value on one edge.
    #[inline(never)]
    pub(super) fn read_extras(&mut self, inst: Instruction) -> Result<(), Error> {
        for (position, input, price) in core::mem::take(&mut self.extras.wishes) {
            let def = inst.defs().iter().find(|&def| self.lir.ops[def].operand == position);
            let pair = self.use_at(&inst, input).zip(def).filter(|&(input, def)| {
                let [a, b] = [input, def].map(|point| self.lir.ops[point]);
                self.lir.values[a.value].ty == self.lir.values[b.value].ty
                    && !(a.flags | b.flags)
                        .intersects(OpFlags::PART | OpFlags::THROUGHOUT | OpFlags::ANYWHERE)
                    && !b.is(OpFlags::TIED)
            });
            let reason = "only a whole, late def that is not tied can prefer a place, that of a whole, early use of its type";
            let (input, def) =
                pair.ok_or(Error::Malformed { site: Site::Operand(inst.client, position.into()), reason })?;
            let own = self.lir.ops[def];
            let is_bound = own.is(OpFlags::OUTSIDE)
                || self.lir.ops[inst.defs()].iter().filter(|op| op.value == own.value).count() > 1;
            let wanted = &mut self.lir.ops[input];
            // Only a def that names its register may lie in what the instruction destroys.
            let may_be_lost =
                inst.is(InstFlags::CLOBBERS) && wanted.is(OpFlags::FIXED) && !own.is(OpFlags::FIXED);
            // A wish that cannot come true is no mistake.
            if let Ok(distance) = u16::try_from(def.index() - input.index())
                && !wanted.is(OpFlags::TIED | OpFlags::FEEDS | OpFlags::OUTSIDE | OpFlags::IMMEDIATE)
                && !is_bound
                && !may_be_lost
            {
                (wanted.flags, wanted.tie_distance) = (wanted.flags | OpFlags::FEEDS, distance);
                self.lir.wished_ties.push(WishedTie { def, input, price: price.into() });
                self.lir.ties.push([input, def]);
            }
        }
        if inst.is(InstFlags::DEFINES_ON_EDGE) { self.check_defs_on_edges(&inst) } else { Ok(()) }
    }

    /// Two defs may have one value or one register only if they are on different edges.
    fn check_defs_on_edges(&self, inst: &Instruction) -> Result<(), Error> {
        let (lir, mut defs) = (&self.lir, Vec::new());
        for op in &lir.ops[inst.defs()] {
            let (successor, start) =
                match lir.outsides.get(lir.outside_of(inst, op)).filter(|_| lir.is_on_edge(inst, op)) {
                    Some(&(_, Outside::OnEdge { successor, start })) => (Some(successor), Some(start)),
                    _ => (
                        None,
                        self.file
                            .members(op.starts)
                            .next()
                            .filter(|_| op.is(OpFlags::FIXED))
                            .map(|rank| self.file.reg(rank)),
                    ),
                };
            let run = start
                .map_or(RegSet::<M>::EMPTY, |start: Reg| self.target.run(lir.values[op.value].handle, start));
            defs.push((successor, op, run));
        }
        // Those on every edge sort first, and then each edge's are together.
        defs.sort_by_key(|def| def.0);
        let (everywhere, on_edges) = defs.split_at(defs.partition_point(|def| def.0.is_none()));
        for on_edge in on_edges.chunk_by(|a, b| a.0 == b.0) {
            for (index, (_, op, run)) in on_edge.iter().enumerate() {
                let mut others = everywhere.iter().chain(&on_edge[..index]);
                if let Some((_, other, _)) =
                    others.find(|(_, other, theirs)| other.value == op.value || !theirs.is_disjoint(*run))
                {
                    let [a, b] = [other.operand, op.operand].map(usize::from);
                    return Err(Error::Unplaceable {
                        inst: inst.client,
                        operands: [a.min(b), a.max(b)].into(),
                    });
                }
            }
        }
        Ok(())
    }
}
