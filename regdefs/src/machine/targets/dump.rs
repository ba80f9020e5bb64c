//! Prints a target as readable tables, in the machine's own names.

use core::fmt::{self, Formatter};

use super::Target;
use crate::{Machine, Reg, RegSet};

/// Everything that an allocator learns from the target: its sets, then each type, then each class.
impl<const W: usize> fmt::Display for Target<W> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let machine = self.machine();
        heading(f, self)?;
        writeln!(f)?;
        row(f, machine, "order", self.alloc_order().iter().copied().filter(|&reg| self.exists(reg)))?;
        row(f, machine, "absent", machine.registers() - self.present())?;
        row(f, machine, "fixed", self.fixed() & self.present())?;
        row(f, machine, "global", self.global())?;
        row(f, machine, "call-used", self.call_used() & self.present())?;
        row(f, machine, "callee-saved", self.callee_saved() - self.partly_kept())?;
        let mut partly_kept = self.partly_kept() & self.present();
        while let Some(first) = partly_kept.first() {
            let bits = self.kept_bits(first);
            let alike: RegSet<W> = partly_kept.iter().filter(|&reg| self.kept_bits(reg) == bits).collect();
            row(f, machine, format_args!("low {bits} bits kept"), alike)?;
            partly_kept -= alike;
        }
        row(f, machine, "args", self.args().iter().copied())?;
        row(f, machine, "returns", self.returns().iter().copied())?;

        for ty in machine.types().filter(|&ty| !self.fits(ty).is_empty()) {
            let scalable = if self.slot_shape(ty).scalable { " or more" } else { "" };
            writeln!(f, "\ntype {}: {} bits{scalable}", machine.type_name(ty), self.type_bits(ty))?;
            row(f, machine, "goes in", self.default_starts(ty))?;
            row(
                f,
                machine,
                "survives a call in",
                self.starts_within(self.allocatable(), ty) - self.clobbered(ty),
            )?;
        }
        for class in machine.classes() {
            writeln!(f, "\nclass {}", machine.class_name(class))?;
            row(f, machine, "members", machine.members(class))?;
            row(f, machine, "order", self.ordered(class))?;
            for ty in machine.types() {
                row(f, machine, format_args!("{} starts", machine.type_name(ty)), self.starts(class, ty))?;
            }
        }
        Ok(())
    }
}

impl<const W: usize> fmt::Debug for Target<W> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Target(")?;
        heading(f, self)?;
        write!(f, ", fixed {:?}, call-used {:?})", self.fixed(), self.call_used())
    }
}

fn heading<const W: usize>(f: &mut Formatter<'_>, target: &Target<W>) -> fmt::Result {
    let machine = target.machine();
    let mode = machine.mode_name(target.mode());
    let convention = machine.convention_name(target.convention());
    write!(f, "mode {mode}, convention {convention}")?;
    let mut features = machine.features().filter(|&feature| target.has_feature(feature));
    features.try_for_each(|feature| write!(f, ", with {}", machine.feature_name(feature)))
}

/// Writes nothing if there are no registers.
fn row<const W: usize>(
    f: &mut Formatter<'_>,
    machine: Machine<W>,
    label: impl fmt::Display,
    regs: impl IntoIterator<Item = Reg>,
) -> fmt::Result {
    let mut regs = regs.into_iter().peekable();
    if regs.peek().is_none() {
        return Ok(());
    }
    write!(f, "  {label}:")?;
    regs.try_for_each(|reg| write!(f, " {}", machine.name(reg)))?;
    writeln!(f)
}
