//! Prints a target as readable tables, in the machine's own names.

use core::fmt::{self, Formatter};

use crate::{Reg, RegSet, Target};

/// Everything that an allocator learns from the target: its sets, then each type, then each class.
impl<const W: usize> fmt::Display for Target<W> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let machine = self.machine;
        self.heading(f)?;
        writeln!(f)?;
        self.row(f, "order", self.alloc_order().iter().copied().filter(|&reg| self.exists(reg)))?;
        self.row(f, "absent", machine.registers() - self.present)?;
        self.row(f, "fixed", self.fixed() & self.present)?;
        self.row(f, "global", self.global())?;
        self.row(f, "call-used", self.call_used() & self.present)?;
        self.row(f, "callee-saved", self.callee_saved() - self.partly_kept())?;
        let mut partly_kept = self.partly_kept() & self.present;
        while let Some(first) = partly_kept.first() {
            let bits = self.kept_bits(first);
            let alike: RegSet<W> = partly_kept.iter().filter(|&reg| self.kept_bits(reg) == bits).collect();
            self.row(f, format_args!("low {bits} bits kept"), alike)?;
            partly_kept -= alike;
        }
        self.row(f, "args", self.args().iter().copied())?;
        self.row(f, "returns", self.returns().iter().copied())?;

        for ty in machine.types().filter(|&ty| !self.fits(ty).is_empty()) {
            let scalable = if self.slot_shape(ty).scalable { " or more" } else { "" };
            writeln!(f, "\ntype {}: {} bits{scalable}", machine.type_name(ty), self.type_bits(ty))?;
            self.row(f, "goes in", self.default_starts(ty))?;
            self.row(
                f,
                "survives a call in",
                self.starts_within(self.allocatable(), ty) - self.clobbered(ty),
            )?;
        }
        for class in machine.classes() {
            writeln!(f, "\nclass {}", machine.class_name(class))?;
            self.row(f, "members", machine.members(class))?;
            self.row(f, "order", self.ordered(class))?;
            for ty in machine.types() {
                self.row(f, format_args!("{} starts", machine.type_name(ty)), self.starts(class, ty))?;
            }
        }
        Ok(())
    }
}

impl<const W: usize> fmt::Debug for Target<W> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Target(")?;
        self.heading(f)?;
        write!(f, ", fixed {:?}, call-used {:?})", self.fixed(), self.call_used())
    }
}

impl<const W: usize> Target<W> {
    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let machine = self.machine;
        let (mode, convention) = (machine.mode_name(self.mode), machine.convention_name(self.convention()));
        write!(f, "mode {mode}, convention {convention}")?;
        let mut features = machine.features().filter(|&feature| self.has_feature(feature));
        features.try_for_each(|feature| write!(f, ", with {}", machine.feature_name(feature)))
    }

    /// Writes nothing if there are no registers.
    fn row(
        &self,
        f: &mut Formatter<'_>,
        label: impl fmt::Display,
        regs: impl IntoIterator<Item = Reg>,
    ) -> fmt::Result {
        let mut regs = regs.into_iter().peekable();
        if regs.peek().is_none() {
            return Ok(());
        }
        write!(f, "  {label}:")?;
        regs.try_for_each(|reg| write!(f, " {}", self.machine.name(reg)))?;
        writeln!(f)
    }
}
