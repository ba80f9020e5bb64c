//! Allocates a function in text form, checks the result, and answers questions about it.

use regdefs::text::{self, Parsed};
use regdefs::{Allocation, Allocator, Edit, Place, Reg, RegSet, Strategy, Target, Value};

pub struct Case {
    pub parsed: Parsed,
    pub allocation: Allocation,
}

/// The case under each strategy.
pub fn allocate<const W: usize>(target: &Target<W>, source: &str) -> impl Iterator<Item = Case> {
    Strategy::ALL.into_iter().map(move |strategy| Case::new(strategy, target, source))
}

pub const PLANNERS: [Strategy; 2] = [Strategy::Priority, Strategy::Coloring];

/// The case under each strategy that plans ahead.
pub fn plan<const W: usize>(target: &Target<W>, source: &str) -> impl Iterator<Item = Case> {
    PLANNERS.into_iter().map(move |strategy| Case::new(strategy, target, source))
}

pub fn parse<const W: usize>(target: &Target<W>, source: &str) -> Parsed {
    text::parse(target, source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

/// A copy of `pattern` for each number below `count`, which replaces `#`.
pub fn lines(count: usize, pattern: &str) -> String {
    (0..count).map(|number| pattern.replace('#', &number.to_string()) + "\n").collect()
}

/// Lines that define `count` values, the lines `between`, and lines that use each value.
pub fn live_across(count: usize, ty: &str, between: &str) -> String {
    format!(
        "{}{between}\n{}",
        lines(count, &format!("%{ty}_#:{ty} = make")),
        lines(count, &format!("take %{ty}_#"))
    )
}

/// The target with only these registers allocatable.
pub fn only<const W: usize>(target: Target<W>, names: &[&str]) -> Target<W> {
    let kept: RegSet<W> = names.iter().map(|name| target.machine().register(name).unwrap()).collect();
    target.reserve_all(target.allocatable() - kept)
}

impl Case {
    pub fn new<const W: usize>(strategy: Strategy, target: &Target<W>, source: &str) -> Self {
        let parsed = parse(target, source);
        let allocation = Allocator::new(strategy).run(target, &parsed.function).cloned();
        Self::checked(
            target,
            parsed,
            allocation.unwrap_or_else(|error| panic!("{strategy:?}: {error}\n{source}")),
            strategy,
        )
    }

    pub fn checked<const W: usize>(
        target: &Target<W>,
        parsed: Parsed,
        allocation: Allocation,
        strategy: Strategy,
    ) -> Self {
        let listing = text::print(target, &parsed.function, Some(&allocation)).to_string();
        // The test runner shows this only if the test fails.
        println!("{strategy:?}:\n{listing}");
        regdefs::check(target, &parsed.function, &allocation).unwrap();
        assert_eq!(parse(target, &listing).allocation.as_ref(), Some(&allocation));
        Self { parsed, allocation }
    }

    pub fn value(&self, name: &str) -> Value {
        self.parsed.value(name).unwrap()
    }

    /// The place of an operand of the first instruction with this name.
    pub fn place(&self, inst: &str, operand: usize) -> Place {
        self.allocation.place(self.parsed.inst(inst).unwrap(), operand).unwrap()
    }

    pub fn reg(&self, inst: &str, operand: usize) -> Reg {
        self.allocation.reg(self.parsed.inst(inst).unwrap(), operand).unwrap()
    }

    /// How many moves, loads, stores and rematerialisations there are.
    pub fn edits(&self) -> [usize; 4] {
        let mut counts = [0; 4];
        for edit in self.allocation.edits() {
            counts[match edit {
                Edit::Move { .. } => 0,
                Edit::Load { .. } => 1,
                Edit::Store { .. } => 2,
                Edit::Remat { .. } => 3,
            }] += 1;
        }
        counts
    }

    /// The edits of a block, on its instructions and on the edges that lead back to it.
    pub fn edits_in_loop(&self, block: u32) -> Vec<Edit> {
        use regdefs::{Block, Function};
        let (function, all, block) = (&self.parsed.function, &self.allocation, Block(block));
        let back = function.successors(block).enumerate().filter(|edge| edge.1 == block);
        let around = function.insts(block).flat_map(|inst| [all.before(inst), all.after(inst)]);
        around.chain(back.map(|(edge, _)| all.on_edge(block, edge))).flatten().copied().collect()
    }

    pub fn spills(&self) -> bool {
        !self.allocation.slots().is_empty()
    }

    pub fn saves(&self) -> Vec<(Reg, u32)> {
        self.allocation.saves().iter().map(|save| (save.reg, save.bits)).collect()
    }

    /// Every register at which an operand starts or that an edit writes.
    pub fn touched(&self) -> Vec<Reg> {
        let parts = regdefs::AllocationParts::from(&self.allocation);
        let places = parts.insts.iter().flat_map(|inst| &inst.places);
        let placed = places.filter_map(|place| if let Place::Reg(reg) = place { Some(*reg) } else { None });
        placed.chain(self.written()).collect()
    }

    /// Every register that an edit writes.
    pub fn written(&self) -> impl Iterator<Item = Reg> {
        self.allocation.edits().iter().filter_map(|edit| match *edit {
            Edit::Move { to, .. } | Edit::Load { to, .. } | Edit::Remat { to, .. } => Some(to),
            Edit::Store { .. } => None,
        })
    }
}
