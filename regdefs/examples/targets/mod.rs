//! Reads the name of a bundled target from the command line, for the examples that take one.

use regdefs::{Convention, Machine, Mode, Target};
use regdefs_machines::assembly::{self, Syntax};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

pub const USAGE: &str = "\
TARGET is a machine, then any mode, convention, features and registers to reserve: x86,win64,avx,reserve=r15
The machines are aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86 and z80";

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Work for a target of any size.
pub trait Job {
    fn run<const W: usize>(&self, target: &Target<W>, syntax: &dyn Syntax<W>) -> Result<String>;
}

/// Does a job on the target that a list such as `riscv,rv64,lp64d,v` names.
pub fn run(list: &str, job: &impl Job) -> Result<String> {
    let names = Vec::from_iter(list.split([',', ' ']));
    let changes = &names[1..];
    match names[0] {
        "aarch64" => job.run(&choose(aarch64::MACHINE, "aapcs64", changes)?, assembly::AARCH64),
        "arm" => job.run(&choose(arm::MACHINE, "aapcs_vfp", changes)?, assembly::ARM),
        "avr" => job.run(&choose(avr::MACHINE, "gcc", changes)?, assembly::AVR),
        "i386" => job.run(&choose(i386::MACHINE, "c", changes)?, assembly::I386),
        "loongarch" => job.run(&choose(loongarch::MACHINE, "lp64d", changes)?, assembly::LOONGARCH),
        "m68k" => job.run(&choose(m68k::MACHINE, "linux", changes)?, assembly::M68K),
        "mips" => job.run(&choose(mips::MACHINE, "n64", changes)?, assembly::MIPS),
        "powerpc" => job.run(&choose(powerpc::MACHINE, "elfv2", changes)?, assembly::POWERPC),
        "riscv" => job.run(&choose(riscv::MACHINE, "lp64d", changes)?, assembly::RISCV),
        "s390x" => job.run(&choose(s390x::MACHINE, "elf", changes)?, assembly::S390X),
        "x86" => job.run(&choose(x86::MACHINE, "sysv", changes)?, assembly::X86),
        "z80" => job.run(&choose(z80::MACHINE, "sdcc", changes)?, assembly::Z80),
        other => Err(format!("unknown machine `{other}`\n\n{USAGE}").into()),
    }
}

/// A mode or convention that is not named is the first that suits, with the `usual` convention before the others.
fn choose<const W: usize>(machine: Machine<W>, usual: &str, names: &[&str]) -> Result<Target<W>> {
    let mut modes: Vec<Mode> = machine.modes().collect();
    let mut conventions: Vec<Convention> =
        machine.convention(usual).into_iter().chain(machine.conventions()).collect();
    let mut features = Vec::new();
    let mut reserved = Vec::new();
    for &name in names {
        if let Some(register) = name.strip_prefix("reserve=") {
            reserved
                .push(machine.register(register).ok_or(format!("the machine has no register `{register}`"))?);
        } else if let Some(mode) = machine.mode(name) {
            modes = vec![mode];
        } else if let Some(convention) = machine.convention(name) {
            conventions = vec![convention];
        } else {
            let unknown = || format!("the machine has no mode, convention or feature `{name}`");
            features.push(machine.feature(name).ok_or_else(unknown)?);
        }
    }
    let mut targets =
        conventions.iter().flat_map(|&it| modes.iter().filter_map(move |&mode| machine.target(mode, it)));
    let target = targets.next().ok_or_else(|| {
        format!(
            "mode `{}` has no convention `{}`",
            machine.mode_name(modes[0]),
            machine.convention_name(conventions[0])
        )
    })?;
    Ok(features.into_iter().fold(target, Target::with).reserve_all(reserved.into_iter().collect()))
}
