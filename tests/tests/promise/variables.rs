//! The long-lived variables of a random function, and the few that one stretch of its code may use.

use fastrand::Rng;
use regdefs::{Builder, RegSet, Target, Type, Value};

/// A variable is known by its position among the function's.
#[derive(Clone, Copy)]
pub struct Variable {
    /// What holds it at the point being generated. Only in SSA form does that change.
    pub value: Value,
    pub is_constant: bool,
}

/// Twice as many variables as would fill the registers of each type.
pub fn declare<const W: usize>(
    target: &Target<W>,
    types: &[Type],
    function: &mut Builder,
    rng: &mut Rng,
) -> Vec<Variable> {
    let mut variables = Vec::new();
    for _ in 0..2 {
        let mut free = Free { target, regs: target.allocatable(), must_survive: false };
        while let Some(&ty) = rng.choice(Vec::from_iter(types.iter().filter(|&&ty| free.has_room(ty)))) {
            free.take(ty, rng);
            let value = function.value(ty);
            let is_constant = rng.u8(..6) == 0;
            if is_constant {
                function.set_constant(value, target.default_class(ty));
            }
            variables.push(Variable { value, is_constant });
        }
    }
    variables
}

/// What the code in hand may use.
#[derive(Clone)]
pub struct Scope {
    pub readable: Vec<usize>,
    /// In SSA form, each of these has a parameter at the header of every loop around the code.
    pub writable: Vec<usize>,
    /// The types of which one short-lived value may exist beside the variables.
    pub temporaries: Vec<Type>,
}

/// What a hot path does, beside using values.
#[derive(Clone, Copy)]
pub struct Asks {
    pub calls: bool,
    pub names_registers: bool,
}

/// What it means that values fit. The two differ only where values of several widths share registers.
#[derive(Clone, Copy, PartialEq)]
pub enum Terms {
    /// Each finds a run, wherever the others lie.
    Certain,
    /// There is some way to give each a run.
    Possible,
}

impl Scope {
    /// A random part of the scope that fits in registers, together with a temporary. Half the time, nothing more would
    /// fit. Also gives what is left of `asks`, if no variable would fit beside them.
    pub fn fitting<const W: usize>(
        &self,
        target: &Target<W>,
        variables: &[Variable],
        terms: Terms,
        asks: Asks,
        rng: &mut Rng,
    ) -> (Scope, Asks) {
        let mut free = Free { target, regs: target.allocatable(), must_survive: asks.calls };
        let span = |ty: Type| target.default_starts(ty).first().map_or(0, |start| target.span(ty, start));
        let mut types = Vec::from_iter(variables.iter().map(|variable| variable.value.ty));
        types.extend(&self.temporaries);
        types.sort_by_key(|&ty| (std::cmp::Reverse(span(ty)), ty));
        types.dedup();
        let mut overlaps = Overlaps::new(&free, &types);
        let mut take = |ty, rng: &mut Rng| match terms {
            Terms::Certain => overlaps.add(ty),
            Terms::Possible => free.take(ty, rng),
        };
        // No edit swaps, or overlaps its source, so values can make way for a wider one, or for an operand that names
        // their register, only through a spare run.
        let names_kept = target.args().iter().any(|&reg| !target.call_used().contains(reg));
        let names_registers = asks.names_registers || (asks.calls && names_kept);
        let meet = |a: Type, b: Type| !target.default_starts(a).is_disjoint(target.default_starts(b));
        let mut has_spares = true;
        for &ty in &types {
            let mut neighbours = types.iter().filter(|&&other| meet(ty, other));
            let is_widest = neighbours.next() == Some(&ty);
            if is_widest && (names_registers || neighbours.any(|&other| span(other) < span(ty))) {
                has_spares &= take(ty, rng);
            }
        }
        let temporaries = rng.choice(&self.temporaries).copied().filter(|&ty| rng.bool() && take(ty, rng));
        let mut readable = self.readable.clone();
        rng.shuffle(&mut readable);
        readable.retain(|&variable| take(variables[variable].value.ty, rng));
        if (readable.is_empty() || (!has_spares && names_registers)) && (asks.calls || asks.names_registers) {
            return self.fitting(
                target,
                variables,
                terms,
                Asks { calls: false, names_registers: false },
                rng,
            );
        }
        if readable.is_empty() {
            readable.push(self.readable[0]);
            return (Scope { readable, writable: Vec::new(), temporaries: Vec::new() }, asks);
        }
        if rng.bool() {
            readable.truncate(rng.usize(1..=readable.len()));
        }
        let writable = readable.iter().copied().filter(|variable| self.writable.contains(variable)).collect();
        (Scope { readable, writable, temporaries: Vec::from_iter(temporaries) }, asks)
    }
}

/// Counts how many starts of each type some values can overlap, at worst.
struct Overlaps {
    types: Vec<Type>,
    starts: Vec<usize>,
    /// By two types: the most starts of the first that one value of the second overlaps.
    most: Vec<Vec<usize>>,
    /// The positions in `types` of the values so far.
    values: Vec<usize>,
}

impl Overlaps {
    fn new<const W: usize>(free: &Free<'_, W>, types: &[Type]) -> Self {
        let target = free.target;
        let most = |ty: Type, other: Type| {
            let starts = free.starts(ty);
            let left = |at| starts & target.starts_within(free.regs - target.run(other, at), ty);
            target.default_starts(other).iter().map(|at| starts.len() - left(at).len()).max().unwrap_or(0)
        };
        Self {
            types: types.into(),
            starts: types.iter().map(|&ty| free.starts(ty).len()).collect(),
            most: types.iter().map(|&ty| types.iter().map(|&other| most(ty, other)).collect()).collect(),
            values: Vec::new(),
        }
    }

    /// Adds a value, if each is then still sure of a run.
    fn add(&mut self, ty: Type) -> bool {
        self.values.extend(self.types.iter().position(|&it| it == ty));
        let by_all = |own: usize| self.values.iter().map(|&other| self.most[own][other]).sum::<usize>();
        let fits = self.values.iter().all(|&own| by_all(own) - self.most[own][own] < self.starts[own]);
        self.values.truncate(self.values.len() - usize::from(!fits));
        fits
    }
}

/// The registers that are not yet given out.
struct Free<'a, const W: usize> {
    target: &'a Target<W>,
    regs: RegSet<W>,
    /// Whether only those count that a call keeps.
    must_survive: bool,
}

impl<const W: usize> Free<'_, W> {
    fn starts(&self, ty: Type) -> RegSet<W> {
        let lost = if self.must_survive { self.target.clobbered(ty) } else { RegSet::EMPTY };
        (self.target.default_starts(ty) & self.target.starts_within(self.regs, ty)) - lost
    }

    fn has_room(&self, ty: Type) -> bool {
        !self.starts(ty).is_empty()
    }

    /// Gives out a run for the type, if there is one.
    fn take(&mut self, ty: Type, rng: &mut Rng) -> bool {
        let Some(start) = rng.choice(self.starts(ty).iter()) else { return false };
        self.regs -= self.target.run(ty, start);
        true
    }
}
