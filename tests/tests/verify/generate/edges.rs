//! Defs and clobbers on one edge, and edges that cannot be split.

use regdefs::{Constraint, Function, HomeAccess, Operand};

use super::{Feature, Generator};

impl<const W: usize> Generator<'_, W> {
    pub(super) fn add_edge_defs(&mut self) {
        let variables = self.variables();
        for block in 0..self.case.program.blocks.len() {
            let data = &self.case.program.blocks[block];
            let edge_count = data.edges.len();
            let terminator = *data.insts.last().expect("a block has a terminator");
            let is_in_the_way = |it: &Operand| {
                it.writes() || it.is_throughout() || matches!(it.constraint, Constraint::Reg(_))
            };
            let has_room =
                edge_count > 0 && !self.case.program[terminator].operands.iter().any(is_in_the_way);
            let Some(first) = self.rng.choose(variables.iter().copied()) else { return };
            if !has_room || !self.takes(Feature::EdgeDefs) {
                continue;
            }
            let reg = self.start_for(first);
            let use_count = self.case.program[terminator].operands.len();
            let mut names_register = self.rng.one_in(2);
            for edge in 0..edge_count {
                let alike = variables.iter().copied().filter(|value| value.ty == first.ty);
                let Some(mut value) = self.rng.choose(alike).filter(|_| !self.rng.one_in(3)) else {
                    continue;
                };
                let args = &self.case.program.blocks[block].edges[edge].1;
                let passed = self.rng.choose((0..args.len()).filter(|&at| args[at].ty == first.ty));
                if let Some(at) = passed.filter(|_| self.rng.one_in(2)) {
                    value = if self.rng.one_in(2) { self.fresh(Some(first.ty)) } else { value };
                    self.case.program.blocks[block].edges[edge].1[at] = value;
                }
                self.case.program[terminator].operands.push(Operand::write(value).on_successor(edge as u16));
            }
            // Brute force would give two defs of one value one register.
            let defs = &self.case.program[terminator].operands[use_count..];
            names_register |=
                (1..defs.len()).any(|at| defs[..at].iter().any(|other| other.value == defs[at].value));
            names_register |= !self.is_placeable(&self.case.program[terminator]);
            let terminator = &mut self.case.program[terminator];
            if !names_register {
                continue;
            }
            terminator.operands[use_count..].iter_mut().for_each(|def| *def = def.at(reg));
            if use_count == 0 && self.rng.one_in(2) {
                terminator.call = Some(self.target.convention());
            }
        }
    }

    /// Unless it is risky, such an edge carries no def of the terminator but its own.
    pub(super) fn add_edge_clobbers(&mut self) {
        for block in 0..self.case.program.blocks.len() {
            let data = &self.case.program.blocks[block];
            let terminator = &self.case.program[*data.insts.last().expect("a block has a terminator")];
            let has_def = terminator.operands.iter().any(|it| it.writes() && it.successor().is_none());
            for edge in 0..data.edges.len() {
                if (!has_def || self.has(Feature::RiskyEdges)) && self.takes(Feature::EdgeClobbers) {
                    let clobbers = self.clobbers();
                    self.case.program.blocks[block].edge_clobbers.insert(edge, clobbers);
                }
            }
        }
    }

    /// Unless it is risky, an edge along which its terminator gives a value is the only such way into its block,
    /// since the others might need that register for themselves.
    pub(super) fn add_unsplittable_edges(&mut self) {
        let is_risky = self.has(Feature::RiskyEdges);
        let odds = self.odds.of(if is_risky { Feature::RiskyEdges } else { Feature::UnsplittableEdges });
        let program = &mut self.case.program;
        let mut is_reached = vec![false; program.blocks.len()];
        let mut is_closed = is_reached.clone();
        let mut ways_in = vec![0; program.blocks.len()];
        program.blocks.iter().flat_map(|block| &block.edges).for_each(|edge| ways_in[edge.0.0 as usize] += 1);
        for block in 0..program.blocks.len() {
            let edges = program.blocks[block].edges.clone();
            let terminator =
                program[*program.blocks[block].insts.last().expect("a block has a terminator")].clone();
            let defs = || terminator.operands.iter().filter(|it| it.writes() && it.value.is_some());
            if defs().any(|def| def.successor().is_none()) && !(is_risky && self.rng.one_in(8)) {
                continue;
            }
            for (edge, (to, args)) in edges.iter().enumerate() {
                let to = to.0 as usize;
                let gives = defs().any(|def| def.successor() == Some(edge as u16));
                let is_repeated = edges[..edge].iter().any(|it| it.0.0 as usize == to && *it != edges[edge]);
                let passes_homed = args.iter().any(|&arg| program.home(arg).is_some());
                let is_stale = passes_homed && terminator.home_access == HomeAccess::Writes;
                // A def that is passed may be needed under two names, which would then share its register.
                let is_shared =
                    defs().any(|def| args.iter().any(|&arg| def.value == Some(arg))) && ways_in[to] > 1;
                let is_taken = is_closed[to] || (gives && is_reached[to]);
                let is_unnamed =
                    gives && ways_in[to] > 1 && defs().any(|def| def.constraint == Constraint::Default);
                let may_need_code =
                    is_shared || is_taken || is_unnamed || (terminator.returns_twice && ways_in[to] > 1);
                let needs_code = is_stale || is_repeated || to == program.entry as usize;
                let is_allowed =
                    if is_risky { !needs_code || self.rng.one_in(16) } else { !needs_code && !may_need_code };
                if is_allowed && self.rng.one_in(odds) {
                    program.blocks[block].unsplittable.insert(edge);
                    is_reached[to] = true;
                    is_closed[to] = gives;
                }
            }
        }
    }
}
