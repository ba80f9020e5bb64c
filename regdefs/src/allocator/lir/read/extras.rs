//! Reads what few instructions have: wished ties, defs on one edge, and edges that restrict what crosses them.

use alloc::vec::Vec;

use super::{Reader, define, in_range, require};
use crate::allocator::lir::InstFlags;
use crate::allocator::lir::{BlockId, EdgeDef, Instruction, Op, OpFlags, Point, ValueFlags, WishedTie};
use crate::allocator::table::{EntityRef, Position};
use crate::function::validate;
use crate::{Block, Constraint, Error, Function, Inst, Operand, Reg, RegSet, Site};

/// A def on one edge of the instruction in hand.
pub(super) struct PendingEdgeDef<const M: usize> {
    successor: u16,
    position: u16,
    def: EdgeDef,
    /// The registers that it names.
    run: RegSet<M>,
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    /// Notes the registers that each of a block's edges destroys.
    #[inline]
    pub(super) fn edge_clobbers(&mut self, id: BlockId, block: Block) -> Result<(), Error> {
        for successor in 0..self.lir.edges_of(id).len() {
            let words = self.function.edge_clobbers(block, successor);
            if words.as_ref().iter().any(|&word| word != 0) {
                self.add_edge_clobbers(id, successor, words.as_ref())?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn add_edge_clobbers(&mut self, id: BlockId, successor: usize, words: &[u64]) -> Result<(), Error> {
        self.destroy(Site::Edge(self.lir.blocks[id].client, successor), words)?;
        self.lir.clobbering_edges.push(self.lir.edges_of(id).start.plus(successor));
        self.lir.edge_masks.extend_from_slice(self.file.ranked::<M>(words));
        self.lir.blocks[id].has_fixed_exit = true;
        self.lir.has_restricted_exits = true;
        Ok(())
    }

    /// Gives the def a stand-in. Returns its op, unless it names its register and so needs none.
    pub(super) fn def_on_edge(
        &mut self,
        op: Op,
        operand: &Operand,
        inst: Inst,
        place: Point,
    ) -> Result<Option<Op>, Error> {
        let site = Site::Operand(inst, op.operand.into());
        let successor = operand.successor().unwrap_or_default();
        let edges = self.lir.edges_of(self.block);
        let exists = self.function.is_terminator(inst) && usize::from(successor) < edges.len();
        require(
            exists,
            site,
            "only a terminator's def can be on a successor, and only on one that its block has",
        )?;
        let is_plain = op.flags.is_empty()
            && matches!(operand.constraint, Constraint::Default | Constraint::Class(_) | Constraint::Reg(_))
            && operand.part_offset().is_none()
            && operand.wished_tie().is_none()
            && !self.lir.is_constant(op.value);
        require(
            is_plain,
            site,
            "a def on one successor is whole, late, in a register, not tied and no constant",
        )?;

        define(&mut self.lir.values[op.value]);
        self.lir.values[op.value].flags |= ValueFlags::GLOBAL;
        let stand_in = self.lir.stand_in_for(op.value);
        let def = EdgeDef { edge: edges.start.plus(successor.into()), value: op.value, stand_in };
        let mut pending = PendingEdgeDef { successor, position: op.operand, def, run: RegSet::EMPTY };
        self.lir.edge_defs.push(def);
        let Constraint::Reg(start) = operand.constraint else {
            self.extras.edge_defs.push(pending);
            self.lir.values[stand_in].flags ^= ValueFlags::DEFINED | ValueFlags::GLOBAL;
            return self.constrain(Op { value: stand_in, ..op }, operand, inst, place).map(Some);
        };
        let value = self.lir.client_value(op.value);
        let starts = self.file.ty(self.lir.values[op.value].ty).starts;
        let Some(rank) = self.file.rank(start).filter(|&rank| self.file.contains(starts, rank)) else {
            in_range(site, "register", start.index(), self.file.machine_registers())?;
            return Err(validate::does_not_fit(self.target, site, value, operand.constraint, None));
        };
        self.lir.detail_mut(stand_in).arrives_in = rank.into();
        self.buffers.bare_places.push((place, start));
        pending.run = self.target.run(value.ty, start);
        self.extras.on_edges |= pending.run;
        self.extras.edge_defs.push(pending);
        Ok(None)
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
                wanted.flags |= OpFlags::FEEDS;
                wanted.tie_distance = distance;
                self.lir.wished_ties.push(WishedTie { def, input, price: price.into() });
                self.lir.ties.push([input, def]);
            }
        }
        if inst.is(InstFlags::DEFINES_ON_EDGE) { self.check_defs_on_edges(&inst) } else { Ok(()) }
    }

    /// Two defs may have one value or one register only if they are on different edges.
    fn check_defs_on_edges(&mut self, inst: &Instruction) -> Result<(), Error> {
        let mut on_edges = core::mem::take(&mut self.extras.edge_defs);
        on_edges.sort_by_key(|def| def.successor);
        let lir = &self.lir;
        let everywhere = Vec::from_iter(lir.ops[inst.defs()].iter().map(|op| {
            let start = self.file.members(op.starts).next().filter(|_| op.is(OpFlags::FIXED));
            let run = |start: Reg| self.target.run(lir.values[op.value].handle, start);
            (op.operand, op.value, start.map_or(RegSet::EMPTY, |rank| run(self.file.reg(rank))))
        }));
        for on_edge in on_edges.chunk_by(|a, b| a.successor == b.successor) {
            for (index, own) in on_edge.iter().enumerate() {
                let earlier = on_edge[..index].iter().map(|it| (it.position, it.def.value, it.run));
                let mut others = everywhere.iter().copied().chain(earlier);
                if let Some((other, ..)) =
                    others.find(|it| it.1 == own.def.value || !it.2.is_disjoint(own.run))
                {
                    let operands = [other.min(own.position), other.max(own.position)].map(usize::from).into();
                    return Err(Error::Unplaceable { inst: inst.client, operands });
                }
            }
        }
        Ok(())
    }
}
