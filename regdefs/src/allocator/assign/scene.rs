//! What the walk has in hand, both within a block and between blocks.

use super::choice::Chooser;
use super::editor::Editor;
use super::state::State;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{Edge, InstFlags, Instruction, ValueId};
use crate::allocator::moves::{Anchor, Moment};
use crate::allocator::plan::Plan;
use crate::allocator::prologue::Framing;
use crate::allocator::regfile::Mask;
use crate::allocator::table::{Position, Span};
use crate::{Error, Place, Site};

pub struct Scene<'a, const W: usize> {
    pub facts: &'a Facts,
    pub plan: &'a Plan<W>,
    pub framing: &'a Framing,
    pub state: State<W>,
    pub editor: Editor<'a>,
    /// Those of the operands that have been passed are final.
    pub places: &'a mut [Place],
}

impl<const W: usize> Scene<'_, W> {
    #[inline]
    pub fn chooser(&self) -> Chooser<'_, W> {
        Chooser { facts: self.facts, plan: self.plan, state: &self.state }
    }

    /// When an instruction's operands are put in place.
    #[inline]
    pub fn moment_before(&self, inst: &Instruction) -> Moment {
        let anchor = if inst.is(InstFlags::FOLLOWS) {
            Anchor::After(inst.client)
        } else {
            Anchor::Before(inst.client)
        };
        Moment { anchor, points: inst.points(), frequency: self.state.cursor.block().frequency }
    }

    /// Makes the moves that have been requested, before an instruction.
    #[inline]
    pub fn flush_before(&mut self, inst: &Instruction, staying: Mask<W>) -> Result<(), Error> {
        let moment = self.moment_before(inst);
        let result = self.editor.flush(moment, staying, &mut self.state);
        result.map_err(|value| self.no_route(Site::Inst(inst.client), value))
    }

    /// Brings the backing stores of the values at these starts up to date, at once. Needs: they are dirty.
    #[inline(never)]
    pub fn write_back_before(&mut self, inst: &Instruction, starts: Mask<W>) -> Result<(), Error> {
        let moment = self.moment_before(inst);
        for start in starts {
            if let Some(store) = self.editor.store(self.state.registers.holder(start), start) {
                let made = self.editor.make(store, moment, &mut self.state);
                made.map_err(|value| self.no_route(Site::Inst(inst.client), value))?;
            }
            self.state.registers.mark_clean(start);
        }
        Ok(())
    }

    pub fn moment_on(&self, edge: &Edge) -> Moment {
        let lir = &self.facts.lir;
        let end = lir.points_of(edge.from).end;
        let anchor = if edge.is_fixed {
            Anchor::Head(lir.blocks[edge.to].first)
        } else {
            Anchor::Edge(edge.client.0, edge.client.1)
        };
        Moment { anchor, points: Span::new(end.minus(1), end), frequency: edge.frequency }
    }

    #[cold]
    pub fn no_route(&self, site: Site, value: ValueId) -> Error {
        Error::NoRoute { site, value: self.facts.client(value) }
    }

    #[cold]
    pub fn no_route_on(&self, edge: &Edge, value: ValueId) -> Error {
        self.no_route(Site::Edge(edge.client.0, edge.client.1 as usize), value)
    }
}
