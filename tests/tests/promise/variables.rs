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
        let mut free = Free { target, regs: target.allocatable() };
        while let Some(&ty) = rng.choice(Vec::from_iter(types.iter().filter(|&&ty| free.has_room(ty)))) {
            free.take(ty, rng);
            let (value, is_constant) = (function.value(ty), rng.u8(..6) == 0);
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

impl Scope {
    /// A random part of the scope that fits in registers: each variable, and a temporary, gets a run of its own.
    /// Half the time, nothing more would fit.
    pub fn fitting<const W: usize>(
        &self,
        target: &Target<W>,
        variables: &[Variable],
        rng: &mut Rng,
    ) -> Scope {
        let mut free = Free { target, regs: target.allocatable() };
        // No edit swaps, or overlaps its source, so values of several widths can be rearranged only through a spare
        // run.
        let span = |ty: Type| target.default_starts(ty).first().map_or(0, |start| target.span(ty, start));
        let mut types = Vec::from_iter(variables.iter().map(|variable| variable.value.ty));
        types.sort_by_key(|&ty| (std::cmp::Reverse(span(ty)), ty));
        types.dedup();
        let meet = |a: Type, b: Type| !target.default_starts(a).is_disjoint(target.default_starts(b));
        for &ty in &types {
            let mut neighbours = types.iter().filter(|&&other| meet(ty, other));
            if neighbours.next() == Some(&ty) && neighbours.any(|&other| span(other) < span(ty)) {
                free.take(ty, rng);
            }
        }
        let temporaries =
            rng.choice(&self.temporaries).copied().filter(|&ty| rng.bool() && free.take(ty, rng));
        let mut readable = self.readable.clone();
        rng.shuffle(&mut readable);
        readable.retain(|&variable| free.take(variables[variable].value.ty, rng));
        if rng.bool() {
            readable.truncate(rng.usize(1..=readable.len().max(1)));
        }
        let writable = readable.iter().copied().filter(|variable| self.writable.contains(variable)).collect();
        Scope { readable, writable, temporaries: Vec::from_iter(temporaries) }
    }
}

/// The registers that are not yet given out.
struct Free<'a, const W: usize> {
    target: &'a Target<W>,
    regs: RegSet<W>,
}

impl<const W: usize> Free<'_, W> {
    fn starts(&self, ty: Type) -> RegSet<W> {
        self.target.default_starts(ty) & self.target.starts_within(self.regs, ty)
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
