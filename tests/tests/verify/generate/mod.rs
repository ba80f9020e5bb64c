//! The one generator of seeded random functions, which mixes every feature of the input.
//!
//! Each function draws its own [`Feature`]s, so that some are plain and some are thick with several. `blocks` lays
//! out the code, from `instructions` that brute force can place and the entries and exits of `stack`. `marks` and
//! `edges` then add what emulators and virtual machines use. Unless a risky feature was drawn, the result must allocate.

mod alternatives;
mod blocks;
mod edges;
mod features;
mod instructions;
mod marks;
mod stack;

use regdefs::{Operand, Reg, RegSet, Target, Type, Value};

pub use self::features::Feature;
use self::features::Odds;
pub use self::marks::may_be_read_undefined;
use self::stack::Stack;
use crate::brute::placeable;
use crate::case::Case;
use crate::program::{BlockData, InstData, Program};
use crate::rng::Rng;

pub struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    rng: Rng,
    odds: Odds,
    /// The types that the target can load and store.
    usable: &'a [Type],
    /// The few of them that this function has.
    pub types: Vec<Type>,
    /// The few registers that fixed operands favour, so that they meet.
    favourites: RegSet<W>,
    stack: Stack<W>,
    /// Whether the current block needs no frame, so that the prologue may come after it.
    is_calm: bool,
    case: Case,
    values: Vec<Value>,
    /// The values that are defined on every path to here.
    available: Vec<Value>,
}

/// The types that have an allocatable start, and a way from each such start to memory and back: through
/// other starts, if `by_detour`.
pub fn usable_types<const W: usize>(target: &Target<W>, by_detour: bool) -> Vec<Type> {
    let is_usable = |&ty: &Type| {
        let starts = target.starts_within(target.allocatable(), ty);
        let moves = |from: Reg, to: Reg| {
            let apart = |a: Reg, b: Reg| a.index() + target.span(ty, a) <= b.index();
            by_detour && (apart(from, to) || apart(to, from)) && target.move_cost(ty, from, to).is_some()
        };
        let all_reached = |is_direct: &dyn Fn(Reg) -> bool, is_step: &dyn Fn(Reg, Reg) -> bool| {
            let mut reached = RegSet::<W>::from_iter(starts.iter().filter(|&start| is_direct(start)));
            let is_next = |reached: RegSet<W>, start| reached.iter().any(|known| is_step(known, start));
            while let Some(start) = starts.difference(reached).iter().find(|&start| is_next(reached, start)) {
                reached.insert(start);
            }
            reached == starts
        };
        !starts.is_empty()
            && all_reached(&|start| target.load_cost(ty, start).is_some(), &moves)
            && all_reached(&|start| target.store_cost(ty, start).is_some(), &|known, start| {
                moves(start, known)
            })
    };
    target.machine().types().filter(|&ty| !target.default_starts(ty).is_empty()).filter(is_usable).collect()
}

impl<'a, const W: usize> Generator<'a, W> {
    pub fn new(target: &'a Target<W>, usable: &'a [Type], seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let odds = Odds::draw(&mut rng);
        let is_single = |&ty: &Type| target.default_starts(ty).iter().all(|it| target.span(ty, it) == 1);
        let types = Vec::from_iter((0..1 + rng.below(4)).map(|_| {
            let drawn =
                (0..4).map(|_| rng.pick(usable)).find(|ty| odds.of(Feature::Runs) > 0 || is_single(ty));
            drawn.unwrap_or(usable[0])
        }));
        Self {
            favourites: target.allocatable().iter().filter(|_| rng.one_in(4)).collect(),
            stack: Stack::draw(target, &odds, &mut rng),
            target,
            rng,
            odds,
            usable,
            types,
            is_calm: false,
            case: Case::default(),
            values: Vec::new(),
            available: Vec::new(),
        }
    }

    /// Makes the function have a feature, at one in so many chances, or lack it if that is 0.
    pub fn with(mut self, feature: Feature, odds: usize) -> Self {
        self.odds.set(feature, odds);
        self
    }

    /// Makes it a function that must allocate.
    pub fn sound(mut self) -> Self {
        if self.has(Feature::References) {
            self.odds.set(Feature::ReturnsTwice, 0);
        }
        Odds::RISKY.into_iter().fold(self.with(Feature::Flags, 0), |it, feature| it.with(feature, 0))
    }

    pub fn case(mut self) -> Case {
        self.case.may_be_refused = Odds::RISKY.into_iter().any(|feature| self.has(feature));
        // A reference that a second return needs is live at later calls, where it may be undefined.
        self.case.may_be_refused |= self.has(Feature::References) && self.has(Feature::ReturnsTwice);
        self.add_blocks();
        self.define_the_rest();
        self.add_homes();
        self.add_edge_defs();
        self.add_references();
        self.add_second_returns();
        self.add_unsplittable_edges();
        self.add_edge_clobbers();
        self.add_alternatives();
        self.add_flags();
        self.finish_frame();
        if self.rng.one_in(2) {
            self.renumber();
        }
        self.case
    }

    /// One instruction that may or may not be placeable, among live values, and what brute force says.
    pub fn single_inst(mut self) -> (Program, Option<bool>) {
        self.case.program.blocks.push(BlockData::default());
        self.odds.set(Feature::Undefined, 0);
        for feature in [Feature::FixedRegisters, Feature::Moments, Feature::Parts, Feature::Reassignment] {
            self.odds.set(feature, self.rng.pick(&[2, 4, 0]));
        }
        for _ in 0..1 + self.rng.below(6) {
            let value = self.fresh(None);
            self.push(0, InstData::new([Operand::write(value)]));
        }
        let inst = self.inst();
        let verdict = placeable(self.target, &self.case.program, &inst);
        self.push(0, inst);
        for value in self.available.clone() {
            if self.rng.one_in(2) {
                self.push(0, InstData::new([Operand::read(value)]));
            }
        }
        self.push(0, InstData { is_terminator: true, ..InstData::default() });
        self.define_the_rest();
        (self.case.program, verdict)
    }

    fn has(&self, feature: Feature) -> bool {
        self.odds.of(feature) > 0
    }

    /// Whether a feature takes this chance.
    fn takes(&mut self, feature: Feature) -> bool {
        let needs_frame = matches!(
            feature,
            Feature::Calls
                | Feature::Clobbers
                | Feature::FixedRegisters
                | Feature::Memory
                | Feature::Borrowing
        );
        !(self.is_calm && needs_frame) && self.rng.one_in(self.odds.of(feature))
    }

    fn is_placeable(&self, inst: &InstData) -> bool {
        placeable(self.target, &self.case.program, inst) == Some(true)
    }

    /// A value to read, which now and then may be undefined here.
    fn used(&mut self, ty: Option<Type>) -> Value {
        let pool = if self.takes(Feature::Undefined) { &self.values } else { &self.available };
        let mut pool =
            Vec::from_iter(pool.iter().copied().filter(|value| ty.is_none_or(|ty| ty == value.ty)));
        if self.rng.one_in(2) {
            pool.drain(..pool.len().saturating_sub(4));
        }
        self.rng.choose(pool).unwrap_or_else(|| self.fresh(ty))
    }

    fn defined(&mut self, ty: Option<Type>) -> Value {
        let old = self.takes(Feature::Reassignment).then(|| self.used(ty));
        old.filter(|&value| !self.is_constant(value)).unwrap_or_else(|| self.fresh(ty))
    }

    fn fresh(&mut self, ty: Option<Type>) -> Value {
        let value = Value::new(self.values.len() as u32, ty.unwrap_or_else(|| self.rng.pick(&self.types)));
        self.values.push(value);
        self.case.program.constants.push(None);
        value
    }

    fn is_constant(&self, value: Value) -> bool {
        self.case.program.is_constant(value)
    }

    /// The values that the function mentions and may change.
    fn variables(&self) -> Vec<Value> {
        let program = &self.case.program;
        program.mentioned().into_iter().filter(|&it| !program.is_constant(it)).collect()
    }

    fn push(&mut self, block: usize, inst: InstData) {
        for value in inst.operands.iter().filter(|it| it.writes()).filter_map(|it| it.value) {
            if !self.available.contains(&value) {
                self.available.push(value);
            }
        }
        self.case.program.push(block, inst);
    }
}
