//! The checks of a client's input that need the target, but nothing else of the function.

use alloc::{format, string::String, vec::Vec};

use super::doubt::{Doubt, Misuse};
use crate::{
    Class, Constraint, Convention, Error, Function, Machine, Operand, Reg, RegSet, Site, Target, Type, Value,
};

/// How many registers a message lists.
const LISTED_REGISTERS: usize = 8;

/// Refuses a misused refinement, an upper view, and a class or register of another machine.
/// It does not check that numbers are in range.
#[inline(always)]
pub(crate) fn operand<const W: usize>(
    machine: Machine<W>,
    operand: &Operand,
    site: impl FnOnce() -> Site,
) -> Result<(), Error> {
    operand_fault(machine, operand).map_or(Ok(()), |reason| Err(Error::Malformed { site: site(), reason }))
}

/// Why [`operand`] refuses an operand, if it does.
#[inline(always)]
pub(crate) fn operand_fault<const W: usize>(machine: Machine<W>, operand: &Operand) -> Option<&'static str> {
    if is_ordinary(machine, operand) { None } else { fault(machine, *operand) }
}

/// Whether an operand has no refinement but its constraint, and nothing that [`operand`] might refuse.
#[inline(always)]
pub(crate) fn is_ordinary<const W: usize>(machine: Machine<W>, operand: &Operand) -> bool {
    let is_own = || match operand.doubt {
        Doubt::None => true,
        Doubt::Machine(fingerprint) => fingerprint == machine.fingerprint(),
        _ => false,
    };
    operand.is_plain()
        && match operand.constraint {
            Constraint::Class(_) => is_own(),
            // `at` takes a view apart, but the field is public.
            Constraint::Reg(reg) => is_own() && !reg.is_view(),
            _ => true,
        }
}

#[inline(never)]
fn fault<const W: usize>(machine: Machine<W>, operand: Operand) -> Option<&'static str> {
    const FOREIGN_REGISTER: &str = "the register belongs to another machine";
    if let Some(misuse) = operand.unsuitable_refinement() {
        return Some(misuse.reason());
    }
    let doubt = match operand.constraint {
        Constraint::Reg(reg) if reg.is_view() => Doubt::View(reg.view() as u16),
        _ => operand.doubt,
    };
    match (doubt, operand.constraint) {
        (Doubt::None, _) => None,
        (Doubt::Machine(fingerprint), _) if fingerprint == machine.fingerprint() => None,
        (Doubt::Misuse(misuse), _) => Some(misuse.reason()),
        (_, Constraint::Class(class)) => class.is_foreign_to(machine.fingerprint()).then_some(FOREIGN_CLASS),
        (Doubt::Machine(_), Constraint::Reg(_)) => Some(FOREIGN_REGISTER),
        (Doubt::View(number), Constraint::Reg(start)) => match machine.views().nth(usize::from(number) - 1) {
            Some(view) if view.index() == start.index() => {
                machine.is_upper(view).then_some(Misuse::UpperView.reason())
            }
            _ => Some(FOREIGN_REGISTER),
        },
        _ => None,
    }
}

const FOREIGN_CLASS: &str = "the class belongs to another machine";

/// The machine's own handle for a type, which differs from the one given if `from_index` made that.
#[inline]
pub(crate) fn value_type<const W: usize>(machine: Machine<W>, ty: Type, site: Site) -> Result<Type, Error> {
    if ty.is_foreign_to(machine.fingerprint()) {
        return Err(Error::Malformed { site, reason: "the value's type belongs to another machine" });
    }
    let index = ty.index();
    let count = machine.type_count();
    machine.type_at(index).ok_or(Error::OutOfRange { site, what: "type", index, count })
}

pub(crate) fn class<const W: usize>(machine: Machine<W>, class: Class, site: Site) -> Result<Class, Error> {
    if class.is_foreign_to(machine.fingerprint()) {
        return Err(Error::Malformed { site, reason: FOREIGN_CLASS });
    }
    let index = class.index();
    let count = machine.class_count();
    machine.class_at(index).ok_or(Error::OutOfRange { site, what: "class", index, count })
}

/// The convention of a call, which must exist in the target's mode. Returns the one that is meant.
#[inline]
pub(crate) fn call<const W: usize>(
    target: &Target<W>,
    convention: Convention,
    site: Site,
) -> Result<Convention, Error> {
    let machine = target.machine();
    let index = convention.index();
    let count = machine.convention_count();
    if target.supports(convention) {
        Ok(target.resolve(convention))
    } else if convention.is_foreign_to(machine.fingerprint()) {
        Err(Error::Malformed { site, reason: "the convention belongs to another machine" })
    } else if index >= count {
        Err(Error::OutOfRange { site, what: "convention", index, count })
    } else {
        Err(Error::Malformed { site, reason: "the convention does not exist in this mode" })
    }
}

/// A register that always holds a constant, if the operand's constraint allows one. Needs: any class is the machine's.
pub(crate) fn constant_register<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    value: Value,
    operand: &Operand,
) -> Option<Reg> {
    let bits =
        function.constant_bits(value).filter(|_| !operand.writes() && operand.part_offset().is_none())?;
    let allowed = match operand.constraint {
        Constraint::Class(class) => target.machine().members(class) & target.fixed(),
        Constraint::Reg(reg) if reg.index() < target.machine().register_count() => RegSet::of(&[reg]),
        _ => return None,
    };
    allowed.iter().find(|&reg| target.constant(reg) == Some(bits) && target.span(value.ty, reg) == 1)
}

/// The error for a value that no register allowed by `constraint` can take, which says what could.
/// A part is an offset and a span. Needs: the type, and any class or register, are the machine's.
#[cold]
pub(crate) fn does_not_fit<const W: usize>(
    target: &Target<W>,
    site: Site,
    value: Value,
    constraint: Constraint,
    part: Option<(u8, u8)>,
) -> Error {
    let machine = target.machine();
    let allowed = match constraint {
        Constraint::Class(class) => {
            format!("class `{}` ({})", machine.class_name(class), listed(machine, machine.members(class)))
        }
        Constraint::Reg(reg) if !target.exists(reg) => {
            format!("`{}`, which this mode or these features lack", machine.name(reg))
        }
        Constraint::Reg(reg) => format!("`{}`", machine.name(reg)),
        _ => "any allocatable register".into(),
    };
    let what = match part {
        None => String::new(),
        Some((offset, 1)) => format!("part {offset} of "),
        Some((offset, span)) => format!("the {span} registers from part {offset} of "),
    };
    let starts = target.starts_within(target.allocatable(), value.ty);
    let instead = match (starts.is_empty(), target.fits(value.ty).is_empty()) {
        (false, _) => format!("the type can start at {}", listed(machine, starts)),
        (true, false) => {
            format!("its only runs, from {}, are not allocatable", listed(machine, target.fits(value.ty)))
        }
        (true, true) => "the type needs another mode or a feature".into(),
    };
    let ty = machine.type_name(value.ty);
    let reason = format!("{what}{value}, of type `{ty}`, does not fit {allowed}; {instead}");
    Error::DoesNotFit { site, value, reason: reason.into() }
}

fn listed<const W: usize>(machine: Machine<W>, regs: RegSet<W>) -> String {
    let names: Vec<_> = regs.iter().take(LISTED_REGISTERS).map(|reg: Reg| machine.name(reg)).collect();
    match regs.len() - names.len() {
        _ if names.is_empty() => "no register".into(),
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
