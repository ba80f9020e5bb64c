//! Describes a target to regalloc2, for those who keep that allocator and want only the descriptions.
//!
//! regalloc2 knows three disjoint classes, numbers registers by encoding, and assumes that every move
//! within a class exists. One type for each class decides the rest. A run counts as one register if
//! a view names it and no other run overlaps it: Arm's doubles qualify, but not beside its singles.

use core::fmt;

use ::regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use crate::{Reg, RegSet, Target, Type};

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

/// A target as regalloc2 sees it: a [`MachineEnv`], and the way between [`Reg`] and [`PReg`].
#[derive(Clone, Debug)]
pub struct Env<const W: usize> {
    machine_env: MachineEnv,
    types: [Option<Type>; 3],
    /// Per register, the `PReg` that holds it.
    pregs: [[Option<PReg>; 64]; W],
    regs: [Option<Reg>; PReg::NUM_INDEX],
}

impl<const W: usize> Env<W> {
    /// Fills regalloc2's `Int`, `Float` and `Vector` classes, in that order, each with the
    /// [default starts](Target::default_starts) of a type. Those that need no saving are preferred.
    ///
    /// Give the widest type that the class will hold, since it decides what survives a call.
    pub fn new(target: &Target<W>, types: [Option<Type>; 3]) -> Result<Self, EnvError> {
        let machine_env = MachineEnv {
            preferred_regs_by_class: [PRegSet::empty(); 3],
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Default::default(),
        };
        let mut env = Self { machine_env, types, pregs: [[None; 64]; W], regs: [None; PReg::NUM_INDEX] };
        for (class, ty) in used(types) {
            env.add_allocatable(target, class, ty)?;
        }
        for (class, ty) in used(types) {
            env.add_rest_of_bank(target, class, ty);
        }
        Ok(env)
    }

    /// What to pass to `regalloc2::run`.
    pub const fn machine_env(&self) -> &MachineEnv {
        &self.machine_env
    }

    /// The `PReg` that holds all of a register or view. Fixed registers of the same banks have one
    /// too, for `Operand::fixed_nonallocatable`.
    pub fn preg<K>(&self, reg: Reg<K>) -> Option<PReg> {
        let holder = |part: Reg| *self.pregs.as_flattened().get(part.index())?;
        let preg = holder(Reg::from_index(reg.index()))?;
        reg.registers().all(|part| holder(part) == Some(preg)).then_some(preg)
    }

    /// The register, or view of a run, that a `PReg` stands for. Of fixed registers that share an
    /// encoding, the first.
    pub const fn reg(&self, preg: PReg) -> Option<Reg> {
        self.regs[preg.index()]
    }

    /// The allocatable registers that a call to `callee` destroys: this target, perhaps
    /// [`under`](Target::under) another convention. regalloc2 wants the call's results taken out of it.
    pub fn clobbers(&self, callee: &Target<W>) -> PRegSet {
        let clobbered = self.types.map(|ty| ty.map_or(RegSet::EMPTY, |ty| callee.clobbered(ty)));
        let destroyed = |preg: &PReg| {
            self.reg(*preg).is_some_and(|reg| clobbered[preg.class() as usize].has(reg.index()))
        };
        PRegSet::from(&self.machine_env).into_iter().filter(destroyed).collect()
    }

    fn add_allocatable(&mut self, target: &Target<W>, class: RegClass, ty: Type) -> Result<(), EnvError> {
        let machine = target.machine();
        let starts = target.default_starts(ty);
        let type_name = machine.type_name(ty);
        if starts.is_empty() {
            return Err(EnvError { ty: type_name, reg: None, reason: "no allocatable register holds it" });
        }
        let needs_saving = target.return_address().into_iter().fold(target.callee_saved(), RegSet::with);
        for start in starts {
            let fault = |reason| EnvError { ty: type_name, reg: Some(machine.name(start)), reason };
            let (reg, preg) = self.number(target, class, ty, start).map_err(fault)?;
            if self.reg(preg).is_some() {
                return Err(fault("another register has its encoding; reserve one of them"));
            }
            let moves = starts.iter().filter(|&to| to != start).map(|to| target.move_cost(ty, start, to));
            if moves.chain([target.load_cost(ty, start), target.store_cost(ty, start)]).any(|c| c.is_none()) {
                return Err(fault("it lacks a direct load, store or move; reserve it to leave it out"));
            }
            self.record(reg, preg);
            let sets = match needs_saving.touches(reg) {
                true => &mut self.machine_env.non_preferred_regs_by_class,
                false => &mut self.machine_env.preferred_regs_by_class,
            };
            sets[class as usize].add(preg);
        }
        Ok(())
    }

    /// These are never allocated, so one that regalloc2 cannot number is simply left out.
    fn add_rest_of_bank(&mut self, target: &Target<W>, class: RegClass, ty: Type) {
        let starts = target.default_starts(ty);
        let allocatable = PRegSet::from(&self.machine_env);
        for start in target.fits(ty) - starts {
            if starts.iter().any(|other| target.machine().same_bank(start, other))
                && let Ok((reg, preg)) = self.number(target, class, ty, start)
                && !allocatable.contains(preg)
            {
                self.record(reg, preg);
            }
        }
    }

    /// The name and the `PReg` for the run at `start`, if no part of it is taken.
    fn number(
        &self,
        target: &Target<W>,
        class: RegClass,
        ty: Type,
        start: Reg,
    ) -> Result<(Reg, PReg), &'static str> {
        let reg = match target.span(ty, start) {
            1 => Some(start),
            span => target.machine().views().find(|it| (it.index(), it.count()) == (start.index(), span)),
        };
        let reg = reg.ok_or("it takes several registers, and no view names them as one")?;
        if reg.registers().any(|part| self.preg(part).is_some()) {
            return Err("it overlaps a register that is already taken; give one type for each bank");
        }
        let encoding = target.encoding(reg).map(usize::from).filter(|&encoding| encoding <= PReg::MAX);
        let preg = encoding.and_then(|encoding| PReg::new(encoding, class).as_valid());
        Ok((reg, preg.ok_or("it needs an encoding below 64 (63 for `Int`); reserve it to leave it out")?))
    }

    fn record(&mut self, reg: Reg, preg: PReg) {
        self.regs[preg.index()].get_or_insert(reg);
        self.pregs.as_flattened_mut()[reg.index()..][..reg.count()].fill(Some(preg));
    }
}

fn used(types: [Option<Type>; 3]) -> impl Iterator<Item = (RegClass, Type)> {
    CLASSES.into_iter().zip(types).filter_map(|(class, ty)| Some((class, ty?)))
}

/// Why regalloc2 cannot describe a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EnvError {
    ty: &'static str,
    reg: Option<&'static str>,
    reason: &'static str,
}

impl fmt::Display for EnvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "regalloc2 cannot describe `{}`", self.ty)?;
        self.reg.map_or(Ok(()), |reg| write!(f, " in `{reg}`"))?;
        write!(f, ": {}", self.reason)
    }
}

impl core::error::Error for EnvError {}
