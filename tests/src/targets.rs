//! The bundled machines' targets, chosen by name at run time.

use crate::llvm::Cost;
use anyhow::{Context, Result, bail};
use regdefs::text::{self, ParseError, Parsed};
use regdefs::{Allocation, Allocator, Builder, CheckError, Error, Machine, Target};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

/// A [`Target`] of any size.
pub trait AnyTarget: Sync {
    /// [`text::parse`].
    fn parse(&self, text: &str) -> Result<Parsed, ParseError>;
    /// [`text::print`].
    fn print(&self, function: &Builder, allocation: &Allocation) -> String;
    /// [`Allocator::run`].
    fn allocate<'a>(&self, allocator: &'a mut Allocator, function: &Builder)
    -> Result<&'a Allocation, Error>;
    /// [`regdefs::check`].
    fn check(&self, function: &Builder, allocation: &Allocation) -> Result<(), CheckError>;
    /// [`Cost::of`].
    fn cost(&self, function: &Builder, allocation: &Allocation) -> Cost;
}

impl<const W: usize> AnyTarget for Target<W> {
    fn parse(&self, text: &str) -> Result<Parsed, ParseError> {
        text::parse(self, text)
    }

    fn print(&self, function: &Builder, allocation: &Allocation) -> String {
        text::print(self, function, Some(allocation)).to_string()
    }

    fn allocate<'a>(
        &self,
        allocator: &'a mut Allocator,
        function: &Builder,
    ) -> Result<&'a Allocation, Error> {
        allocator.run(self, function)
    }

    fn check(&self, function: &Builder, allocation: &Allocation) -> Result<(), CheckError> {
        regdefs::check(self, function, allocation)
    }

    fn cost(&self, function: &Builder, allocation: &Allocation) -> Cost {
        Cost::of(self, function, allocation)
    }
}

/// The target that a list such as `riscv,rv64,lp64d,v` names: a machine, mode and convention, then features
/// to add and registers to reserve.
#[inline] // So that only the tests that call it pay for compiling the allocator.
pub fn named(list: &str) -> Result<Box<dyn AnyTarget>> {
    let names: Vec<_> = list.split(',').collect();
    let target = match names[0] {
        "aarch64" => choose(aarch64::MACHINE, &names),
        "arm" => choose(arm::MACHINE, &names),
        "avr" => choose(avr::MACHINE, &names),
        "i386" => choose(i386::MACHINE, &names),
        "loongarch" => choose(loongarch::MACHINE, &names),
        "m68k" => choose(m68k::MACHINE, &names),
        "mips" => choose(mips::MACHINE, &names),
        "powerpc" => choose(powerpc::MACHINE, &names),
        "riscv" => choose(riscv::MACHINE, &names),
        "s390x" => choose(s390x::MACHINE, &names),
        "x86" => choose(x86::MACHINE, &names),
        "z80" => choose(z80::MACHINE, &names),
        other => bail!("no bundled machine is called `{other}`"),
    };
    target.with_context(|| format!("`{list}` is not a target"))
}

fn choose<const W: usize>(machine: Machine<W>, names: &[&str]) -> Result<Box<dyn AnyTarget>> {
    let [_, mode, convention, changes @ ..] = names else { bail!("it lacks a mode or a convention") };
    let mode = machine.mode(mode).with_context(|| format!("no mode `{mode}`"))?;
    let convention =
        machine.convention(convention).with_context(|| format!("no convention `{convention}`"))?;
    let mut target = machine.target(mode, convention).context("the mode lacks the convention")?;
    for name in changes {
        target = match (machine.feature(name), machine.register(name)) {
            (Some(feature), _) => target.with(feature),
            (None, Some(reg)) => target.reserve(reg),
            (None, None) => bail!("no feature or register `{name}`"),
        };
    }
    Ok(Box::new(target))
}
