//! Follows each read backwards, along every path, to the defs that must supply it.
//!
//! Needs do not affect each other, so a block is visited again only with those that are new to it. No path is
//! merged with another, so nothing is rejected for lack of proof. A need that a block leaves alone costs nothing
//! there, since the sets before and after the block share it.
//!
//! Needs: only the program. Promises: on every path, each read finds the latest def of its value, or there is none.

use alloc::{collections::BinaryHeap, format, vec, vec::Vec};
use core::{cell::OnceCell, cmp::Reverse, mem};

use hashbrown::HashSet;

use super::error::{CheckError, require};
use super::needs::{ExtraNeeds, Need, Position, Tracer, Unmet};
use super::order::Order;
use super::program::{Action, DEFINED, Program, Span};
use super::sets::Set;

/// What a right program needs where.
pub(super) struct Solution<'a> {
    /// It has the needs and their sets.
    pub tracer: Tracer<'a, ()>,
    /// By block, the needs at its end.
    pub at_end: Vec<Set>,
    /// The needs where paths start: at the entry, and in each block that the entry does not reach.
    at_roots: Set,
}

impl Solution<'_> {
    /// The values that some path reads before it defines them. One may come several times.
    pub fn maybe_undefined(&mut self, program: &Program) -> Vec<u32> {
        let mut items = Vec::new();
        self.tracer.sets().list_items(self.at_roots, &mut items);
        let values = items.into_iter().map(|item| self.tracer.needs().get(item).value);
        values.filter(|&it| program.values.home(it).is_none() && !program.values.is_constant(it)).collect()
    }
}

pub(super) fn follow(program: &Program) -> Result<Solution<'_>, CheckError> {
    let order = Order::successors_first(&program.listing);
    let all = 0..program.listing.next_action();
    let mut extra = vec![Vec::new(); program.second_returns.len()];
    let flow = loop {
        let flow = Flow::solve(program, Tracer::new(program, extra.clone()), &order, &all)
            .map_err(|unmet| blame(program, &order, &extra, unmet))?;
        if !retrace_second_returns(&flow, &order, &mut extra) {
            break flow;
        }
    };
    // Such a load has a reason only if some value is read while it is still undefined.
    if let Some(site) = program.blind_load {
        require!(flow.any_undefined, site, "an edit loads from a slot that is never written");
    }
    Ok(Solution { tracer: flow.tracer, at_end: flow.at_end, at_roots: flow.at_roots })
}

/// Finds what later calls need of each instruction that returns twice. Returns whether any of that is new.
fn retrace_second_returns(flow: &Flow<'_>, order: &Order, extra: &mut ExtraNeeds) -> bool {
    let mut has_grown = false;
    for (index, known, retrace) in retraces(flow.program, &flow.tracer, order) {
        let known = HashSet::<_>::from_iter(known.iter().map(Need::key));
        for need in retrace.tracer.arrived(index).into_iter().filter(|need| !known.contains(&need.key())) {
            extra[index as usize].push(need);
            has_grown = true;
        }
    }
    has_grown
}

/// For each instruction that returns twice and can be reached: its position among those, the needs that have come to
/// it, and the way of those back from each later call.
pub(super) fn retraces<'a>(
    program: &'a Program,
    solved: &Tracer<'a, ()>,
    order: &Order,
) -> impl Iterator<Item = (u32, Vec<Need>, Solution<'a>)> {
    let entry_rank = order.ranks[program.listing.entry() as usize];
    let is_reached = move |&(_, &block): &(u32, &u32)| order.ranks[block as usize] <= entry_rank;
    (0..).zip(&program.second_returns).filter(is_reached).map(move |(index, _)| {
        let known = solved.arrived(index);
        let mut tracer = Tracer::new(program, vec![Vec::new(); program.second_returns.len()]);
        let started = tracer.start_retrace(index, &known);
        let Ok(Flow { tracer, at_end, at_roots, .. }) =
            started.and_then(|()| Flow::solve(program, tracer, order, &(0..0)))
        else {
            unreachable!("no need of a retrace is unmet")
        };
        (index, known, Solution { tracer, at_end, at_roots })
    })
}

/// Needs do not record the reads that made them, so this finds the first read that fails, by bisection.
#[cold]
fn blame(program: &Program, order: &Order, extra: &ExtraNeeds, unmet: Unmet) -> CheckError {
    let solve = |reads: &Span| Flow::solve(program, Tracer::new(program, extra.clone()), order, reads);
    let mut reads = 0..program.listing.next_action();
    while reads.len() > 1 {
        let first_half = reads.start..reads.start.midpoint(reads.end);
        let fails = solve(&first_half).is_err();
        reads = if fails { first_half } else { first_half.end..reads.end };
    }
    let place = match program.listing.actions()[reads.start as usize] {
        Action::ReadHomes => "its home",
        Action::ReadRoot { .. } => "its place in the stack map",
        Action::SecondReturn(_) => "its place for a second return",
        _ => "this place",
    };
    let site = |at: Position| program.listing.site(at.as_u32());
    let fate = |need: Need| {
        let cause = need.lost_at.map(|at| format!(", which is overwritten at or beside {}", site(at)));
        format!("does not reach {place}{}", cause.unwrap_or_default())
    };
    let reason = match solve(&reads).err().unwrap_or(unmet) {
        Unmet::AtDef(need, at) => format!("%{} from {} {}", need.value, site(at), fate(need)),
        Unmet::Constant(need) => format!("constant %{} {}", need.value, fate(need)),
        Unmet::Unloaded(need) => format!("%{} from its home on entry {}", need.value, fate(need)),
        Unmet::Undefined(need) => format!("%{} may be undefined, but its stack map lists it", need.value),
        Unmet::Unmade(need) => format!("constant %{} is never put here", need.value),
    };
    CheckError::new(program.listing.site(reads.start), format_args!("{reason}"))
}

struct Flow<'a> {
    program: &'a Program,
    tracer: Tracer<'a, ()>,
    /// By block: the needs that have been taken through it, and those that have yet to be.
    at_end: Vec<Set>,
    waiting: Vec<Set>,
    /// The blocks for which needs have begun to wait.
    woken: Vec<u32>,
    at_roots: Set,
    /// Whether a need has reached the start of the entry unmet, or that of a block that the entry does not reach.
    any_undefined: bool,
}

impl<'a> Flow<'a> {
    /// Follows the reads at these positions.
    fn solve(
        program: &'a Program,
        tracer: Tracer<'a, ()>,
        order: &Order,
        reads: &Span,
    ) -> Result<Self, Unmet> {
        let empty = vec![Set::EMPTY; program.listing.block_count()];
        let mut flow = Self {
            program,
            tracer,
            at_end: empty.clone(),
            waiting: empty,
            woken: Vec::new(),
            at_roots: Set::EMPTY,
            any_undefined: false,
        };
        let entry_rank = order.ranks[program.listing.entry() as usize];
        for (rank, &block) in (0..).zip(&order.blocks) {
            flow.visit(block, reads, rank >= entry_rank)?;
        }

        // Whole sweeps, so that what several back edges carry goes round together. Most loops need one.
        let against_edges = OnceCell::new();
        let mut queue = BinaryHeap::new();
        let mut later = mem::take(&mut flow.woken);
        for turn in [false, true].into_iter().cycle() {
            later.retain(|&block| flow.waiting[block as usize] != Set::EMPTY);
            if later.is_empty() {
                break;
            }
            let sweep = if turn {
                against_edges.get_or_init(|| Order::against_edges(&program.listing, order))
            } else {
                order
            };
            queue.extend(later.drain(..).map(|block| Reverse(sweep.ranks[block as usize])));
            while let Some(Reverse(rank)) = queue.pop() {
                let block = sweep.blocks[rank as usize];
                if flow.waiting[block as usize] == Set::EMPTY {
                    continue;
                }
                flow.visit(block, &(0..0), order.ranks[block as usize] >= entry_rank)?;
                for source in flow.woken.drain(..) {
                    match sweep.ranks[source as usize] {
                        ahead if ahead > rank => queue.push(Reverse(ahead)),
                        _ => later.push(source),
                    }
                }
            }
        }
        Ok(flow)
    }

    /// Takes the waiting needs through a block and its edges. `is_root` if the entry is not before it.
    fn visit(&mut self, block: u32, reads: &Span, is_root: bool) -> Result<(), Unmet> {
        let program = self.program;
        let index = block as usize;
        let new = mem::replace(&mut self.waiting[index], Set::EMPTY);
        self.at_end[index] = self.tracer.sets().union(self.at_end[index], new);
        let at_start = self.tracer.run(program.listing.actions_of(block), new, reads)?;
        if at_start == Set::EMPTY {
            return Ok(());
        }
        if is_root {
            self.at_roots = self.tracer.sets().union(self.at_roots, at_start);
        }
        if block == program.listing.entry() && !self.tracer.is_retracing() {
            self.enter(at_start)?;
        } else {
            self.any_undefined |= is_root;
        }
        for edge in program.listing.edges_into(block) {
            let source = edge.from as usize;
            let carried = self.tracer.run(&edge.actions, at_start, reads)?;
            let sets = self.tracer.sets();
            let new = sets.difference(carried, self.at_end[source]);
            if new != Set::EMPTY && self.waiting[source] == Set::EMPTY {
                self.woken.push(edge.from);
            }
            self.waiting[source] = sets.union(self.waiting[source], new);
        }
        Ok(())
    }

    /// A constant is defined everywhere, and a value with a home starts there. Any other is undefined.
    fn enter(&mut self, at_entry: Set) -> Result<(), Unmet> {
        let mut items = Vec::new();
        self.tracer.sets().list_items(at_entry, &mut items);
        for need in items.into_iter().map(|item| self.tracer.needs().get(item)) {
            match self.program.values.home(need.value) {
                Some(home) if need.is_met_by(home) => {}
                Some(_) => return Err(Unmet::Unloaded(need)),
                None if self.program.values.is_constant(need.value) => return Err(Unmet::Unmade(need)),
                None if need.cell == DEFINED && self.program.values.is_reference(need.value) => {
                    return Err(Unmet::Undefined(need));
                }
                None => self.any_undefined = true,
            }
        }
        Ok(())
    }
}
