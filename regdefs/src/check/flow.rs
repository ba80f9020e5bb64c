//! Follows each read backwards to the defs that must supply it.
//!
//! A *need* says that some bits of a value must be in a cell: a register or a slot. Going backwards, a
//! move sends it to the move's source, a copy or block argument renames its value, and a def of that
//! value must have put it there. A need whose cell is overwritten is *lost*, which is a fault only once
//! it meets a def: one that reaches the entry has found a path on which its value is undefined.
//!
//! Needs do not affect each other, so each passes through each block once, and the work is in
//! proportion to what is live. No path is merged with another, so nothing is rejected for lack of proof.

use alloc::{collections::BTreeSet, format, string::String, vec, vec::Vec};
use core::mem;

use super::program::{CONSTANT, Piece, Program, Span, Step};
use super::{CheckError, require};

const LOST: u32 = CONSTANT - 1;
/// For a need that any def meets, and that so shows only whether its value is defined.
const ANYWHERE: u32 = CONSTANT - 2;
const END: u32 = u32::MAX;

/// Bits `low..high` of a value must be in a cell, at whose low end the value's bit `base` would be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    pub value: u32,
    pub cell: u32,
    pub base: i32,
    pub low: i32,
    pub high: i32,
}

/// A need, the step that made it, and the step at which it was lost.
#[derive(Clone, Copy)]
struct Trace {
    need: Need,
    read: u32,
    lost: u32,
}

/// Calls `held` with each need and a span of instructions at whose starts it holds.
pub(super) fn follow(program: &Program, held: impl FnMut(Need, Span)) -> Result<(), CheckError> {
    let (order, count) = (postorder(program), program.blocks.len());
    let mut rank = vec![0; count];
    order.iter().enumerate().for_each(|(position, &block)| rank[block] = position);
    let mut flow = Flow {
        program,
        held,
        nodes: Vec::new(),
        by_cell: vec![END; program.cell_count],
        by_value: vec![END; program.is_constant.len()],
        arriving: Vec::new(),
        taken: Vec::new(),
        cursor: 0,
    };
    let (mut waiting, mut seen) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let (mut visited, mut dirty, mut next) = (vec![false; count], BTreeSet::from_iter(0..count), 0);
    // Whole sweeps, so that what several back edges carry goes round together.
    while let Some(&position) = dirty.range(next..).next().or(dirty.first()) {
        dirty.remove(&position);
        next = position + 1;
        let (index, block) = (order[position], &program.blocks[order[position]]);
        let is_first_visit = !mem::replace(&mut visited[index], true);
        flow.cursor = block.insts.end;
        let mut traces = flow.run(&block.steps, mem::take(&mut waiting[index]), is_first_visit)?;
        traces.retain(|trace| seen[index].binary_search(&trace.need).is_err());
        if traces.is_empty() {
            continue;
        }
        seen[index].extend(traces.iter().map(|trace| trace.need));
        seen[index].sort();
        for trace in traces.iter().filter(|_| index == program.entry) {
            let unmade = program.is_constant[trace.need.value as usize];
            require!(!unmade, program.site(trace.read), "constant %{} is never put here", trace.need.value);
        }
        for (source, steps) in &block.arrivals {
            let carried =
                if steps.is_empty() { traces.clone() } else { flow.run(steps, traces.clone(), false)? };
            waiting[*source].extend(carried);
            dirty.insert(rank[*source]);
        }
    }
    // Such a load has a reason only if some value is read while it is still undefined.
    if let Some(site) = program.blind_load {
        let any_undefined = order[rank[program.entry]..].iter().any(|&block| !seen[block].is_empty());
        require!(any_undefined, site, "an edit loads from a slot that is never written");
    }
    Ok(())
}

fn postorder(program: &Program) -> Vec<usize> {
    let (mut order, mut stack, mut found) = (Vec::new(), Vec::new(), vec![false; program.blocks.len()]);
    for root in [program.entry].into_iter().chain(0..found.len()) {
        let mut next = Some(root);
        loop {
            if let Some(block) = next.filter(|&block| !mem::replace(&mut found[block], true)) {
                stack.push((block, program.blocks[block].successors.iter()));
            }
            let Some((block, successors)) = stack.last_mut() else { break };
            next = successors.next().copied();
            if next.is_none() {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order
}

/// The needs at one point, chained by cell and by value. A node that has ended stays in its chains
/// until they are next walked.
struct Flow<'a, F> {
    program: &'a Program,
    held: F,
    nodes: Vec<Node>,
    by_cell: Vec<u32>,
    by_value: Vec<u32>,
    /// The needs that begin before the current step, and those that it has just ended.
    arriving: Vec<Trace>,
    taken: Vec<Trace>,
    /// The last instruction whose start was passed.
    cursor: u32,
}

struct Node {
    trace: Trace,
    /// The cursor when it began; `END` once it has ended.
    since: u32,
    next_in_cell: u32,
    next_of_value: u32,
}

impl<F: FnMut(Need, Span)> Flow<'_, F> {
    /// Turns the needs after some steps into those before them.
    fn run(
        &mut self,
        steps: &Span,
        mut traces: Vec<Trace>,
        with_reads: bool,
    ) -> Result<Vec<Trace>, CheckError> {
        traces.drain(..).try_for_each(|trace| self.add(trace))?;
        for at in steps.clone().rev() {
            self.step(at, with_reads)?;
            while let Some(trace) = self.arriving.pop() {
                self.add(trace)?;
            }
        }
        for index in 0..self.nodes.len() {
            let Need { value, cell, .. } = self.nodes[index].trace.need;
            self.by_value[value as usize] = END;
            if let Some(first) = self.by_cell.get_mut(cell as usize) {
                *first = END;
            }
            self.end(index as u32);
        }
        self.nodes.clear();
        traces.append(&mut self.taken);
        Ok(traces)
    }

    #[inline(always)]
    fn step(&mut self, at: u32, with_reads: bool) -> Result<(), CheckError> {
        let program = self.program;
        let read = |value, Piece { cell, base, len }| {
            let need = Need { value, cell, base, low: base, high: base + len };
            Trace { need, read: at, lost: END }
        };
        match &program.steps[at as usize] {
            Step::Start => self.cursor -= 1,
            Step::Read(value, from) if with_reads => {
                program.pieces(from).iter().try_for_each(|&piece| self.add(read(*value, piece)))?;
            }
            Step::Mention(value) if with_reads && program.blind_load.is_some() => {
                self.arriving.push(read(*value, Piece { cell: ANYWHERE, base: 0, len: 1 }));
            }
            Step::Read(..) | Step::Mention(_) | Step::At(_) => {}
            Step::Write(value, to) => {
                let written = program.bits(to);
                self.take_value(*value);
                let mut rest = Vec::new();
                while let Some(whole) = self.taken.pop() {
                    rest.extend(
                        whole.within(0, written.start).into_iter().chain(whole.within(written.end, i32::MAX)),
                    );
                    let Some(trace @ Trace { need, .. }) = whole.within(written.start, written.end) else {
                        continue;
                    };
                    let holds = |to: &Piece| {
                        (to.cell, to.base) == (need.cell, need.base) && need.high <= to.base + to.len
                    };
                    let met = need.cell == ANYWHERE || program.pieces(to).iter().any(holds);
                    require!(
                        met,
                        program.site(trace.read),
                        "%{value} from {} {}",
                        program.site(at),
                        self.fate(trace)
                    );
                }
                rest.into_iter().try_for_each(|trace| self.add(trace))?;
                program.pieces(to).iter().for_each(|to| self.overwrite(to.cell, 0, at));
            }
            Step::Destroy(kept) => {
                for kept in program.pieces(kept) {
                    self.overwrite(kept.cell, kept.len, at);
                    self.arriving.append(&mut self.taken);
                }
            }
            Step::Move(to, from) => {
                // The pieces of a copy may overlap, so all leave before any arrives.
                let (source, first) = (program.bits(from), program.bits(to).start);
                let (from, moved) = (program.pieces(from), source.end);
                for &to in program.pieces(to) {
                    let to = Piece { base: to.base - first + source.start, ..to };
                    self.overwrite(to.cell, to.len.min(moved - to.base), at);
                    for trace in self.taken.drain(..) {
                        self.arriving.extend(from.iter().filter_map(|&from| trace.moved(to, from)));
                    }
                }
            }
            Step::Rename(renames) => {
                for rename in &program.renames[renames.start as usize..renames.end as usize] {
                    self.take_value(rename.to);
                    for trace in self.taken.drain(..) {
                        self.arriving.extend(trace.within(0, rename.written.start));
                        self.arriving.extend(trace.within(rename.written.end, i32::MAX));
                        let Some(mut trace) = trace.within(rename.copied.start, rename.copied.end) else {
                            continue;
                        };
                        let (need, shift) = (&mut trace.need, rename.shift);
                        (need.value, need.low, need.high) =
                            (rename.from, need.low + shift, need.high + shift);
                        need.base += if matches!(need.cell, LOST | ANYWHERE) { 0 } else { shift };
                        self.arriving.push(trace);
                    }
                }
            }
        }
        Ok(())
    }

    /// Ends the needs in a cell. What they want of its low `kept` bits stays in `taken`, and the rest is lost.
    fn overwrite(&mut self, cell: u32, kept: i32, at: u32) {
        let mut index = mem::replace(&mut self.by_cell[cell as usize], END);
        while index != END {
            self.end(index);
            index = self.nodes[index as usize].next_in_cell;
        }
        self.taken.retain_mut(|trace| {
            let limit = trace.need.base.saturating_add(kept.max(0));
            if let Some(above) = trace.within(limit, i32::MAX) {
                self.arriving.push(Trace {
                    need: Need { cell: LOST, base: 0, ..above.need },
                    lost: at,
                    ..above
                });
            }
            trace.within(0, limit).map(|below| *trace = below).is_some()
        });
    }

    fn add(&mut self, trace: Trace) -> Result<(), CheckError> {
        let Need { value, cell, base, .. } = trace.need;
        if cell >= ANYWHERE && self.program.is_constant[value as usize] {
            let met = cell == ANYWHERE || (cell == CONSTANT + value && base == 0);
            require!(met, self.program.site(trace.read), "constant %{value} {}", self.fate(trace));
            return Ok(());
        }
        // Chains by value are short: nodes that have ended are cut out here.
        let mut index = mem::replace(&mut self.by_value[value as usize], END);
        let mut is_new = true;
        while let Some(node) = self.nodes.get_mut(index as usize) {
            let next = node.next_of_value;
            if node.since != END {
                is_new &= node.trace.need != trace.need;
                node.next_of_value = mem::replace(&mut self.by_value[value as usize], index);
            }
            index = next;
        }
        if is_new {
            let index = self.nodes.len() as u32;
            let next_in_cell =
                self.by_cell.get_mut(cell as usize).map_or(END, |first| mem::replace(first, index));
            let next_of_value = mem::replace(&mut self.by_value[value as usize], index);
            self.nodes.push(Node { trace, since: self.cursor, next_in_cell, next_of_value });
        }
        Ok(())
    }

    fn take_value(&mut self, value: u32) {
        let mut index = mem::replace(&mut self.by_value[value as usize], END);
        while index != END {
            self.end(index);
            index = self.nodes[index as usize].next_of_value;
        }
    }

    /// Moves a node's trace to `taken`, unless it has ended already.
    fn end(&mut self, index: u32) {
        let node = &mut self.nodes[index as usize];
        let since = mem::replace(&mut node.since, END);
        if since != END {
            self.taken.push(node.trace);
            if self.cursor < since && node.trace.need.cell < ANYWHERE {
                (self.held)(node.trace.need, self.cursor..since);
            }
        }
    }

    fn fate(&self, trace: Trace) -> String {
        let site = (trace.lost != END).then(|| self.program.site(trace.lost));
        let cause = site.map(|site| format!(", which is overwritten at or beside {site}"));
        format!("does not reach this place{}", cause.unwrap_or_default())
    }
}

impl Trace {
    /// The part of the need that concerns these bits of its value.
    fn within(mut self, low: i32, high: i32) -> Option<Self> {
        (self.need.low, self.need.high) = (self.need.low.max(low), self.need.high.min(high));
        (self.need.low < self.need.high).then_some(self)
    }

    /// The part of a need in `to` that a move takes from `from`.
    fn moved(mut self, to: Piece, from: Piece) -> Option<Self> {
        (self.need.cell, self.need.base) = (from.cell, self.need.base - to.base + from.base);
        self.within(self.need.base, self.need.base + from.len)
    }
}
