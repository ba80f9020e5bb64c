//! Compiles the cases, and runs their code.
//!
//! All that the two sides share is one block of memory, which holds an image of the registers, the values and the
//! stack. A CPU loads the registers from it, runs from `PC` until it reaches the trap's address, and stores them back.

mod avr;
pub mod images;
mod isa;
mod qemu;
mod z80;

use std::{path::Path, process::Command};

use regdefs::{Reg, Target};

pub use self::isa::Isa;
use crate::case::MOST_VALUES;
use crate::platforms::Platform;

/// The room for a value, and for a register.
pub const STRIDE: usize = 128;
const REGISTER_STRIDE: usize = 32;

pub const PC: usize = 128 * REGISTER_STRIDE;
/// The x87 and MMX registers, as `fxsave` lays them out.
const FXSAVE: usize = PC + 512;
const FXSAVE_TAGS: usize = FXSAVE + 4;
const FXSAVE_REGISTERS: usize = FXSAVE + 32;
/// The values that compiled code is to pass or return, those that it got, and those that we pass by reference.
pub const SENT: usize = FXSAVE + 512;
pub const RECEIVED: usize = SENT + STRIDE * MOST_VALUES;
pub const REFERENCED: usize = RECEIVED + STRIDE * MOST_VALUES;
/// The rest is the stack.
pub const BLOCK_BYTES: usize = 0x9000;

/// Far more instructions than any case runs.
const MOST_STEPS: usize = 100_000;

pub trait Cpu {
    /// The address of a compiled function.
    fn symbol(&self, name: &str) -> usize;

    fn run(&mut self, block: &mut [u8]) -> Result<(), String>;
}

pub enum Toolchain {
    /// The CPU's own compiler for Linux, with these options.
    Gcc(&'static Isa, &'static str),
    /// clang with these options, and the name of the section that holds its code. That code then runs on Linux.
    Clang(&'static Isa, &'static str, &'static str),
    /// GCC or clang, as a command.
    Avr(&'static str),
    Z80,
}

#[derive(Clone, Copy)]
pub struct Addresses {
    pub block: usize,
    pub trap: usize,
}

impl Toolchain {
    pub fn addresses(&self) -> Addresses {
        match self {
            Self::Gcc(..) | Self::Clang(..) => Addresses { block: 0x1000_0000, trap: 0x2000_0000 },
            Self::Avr(_) | Self::Z80 => Addresses { block: 0x6ff0, trap: 0x80 },
        }
    }
}

/// Compiles `cases.c` in the folder.
pub fn start<const W: usize>(platform: &Platform<W>, folder: &Path) -> Box<dyn Cpu> {
    let target = &platform.target;
    let addresses = platform.toolchain.addresses();
    match platform.toolchain {
        Toolchain::Gcc(isa, options) => Box::new(qemu::with_gcc(target, isa, options, addresses, folder)),
        Toolchain::Clang(isa, options, section) => {
            Box::new(qemu::with_clang(target, isa, options, section, addresses, folder))
        }
        Toolchain::Avr(compiler) => Box::new(avr::Avr::compile(compiler, addresses, folder)),
        Toolchain::Z80 => Box::new(z80::Z80::compile(addresses, folder)),
    }
}

/// Where in the block a register's image is.
pub fn register<const W: usize>(target: &Target<W>, reg: Reg) -> usize {
    match is_in_fxsave(target, reg) {
        true => FXSAVE_REGISTERS + 16 * usize::from(target.encoding(reg).unwrap()),
        false => REGISTER_STRIDE * reg.index(),
    }
}

fn is_in_fxsave<const W: usize>(target: &Target<W>, reg: Reg) -> bool {
    let machine = target.machine();
    ["st1", "mm1"].iter().filter_map(|name| machine.register(name)).any(|other| machine.same_bank(reg, other))
}

/// Fills the result registers, and empties the x87's stack.
pub fn clear_results<const W: usize>(target: &Target<W>, block: &mut [u8], filler: u8) {
    for &reg in target.returns().iter().filter(|&&reg| !is_in_fxsave(target, reg)) {
        block[register(target, reg)..][..REGISTER_STRIDE].fill(filler);
    }
    // The control word and MXCSR as after a reset.
    block[FXSAVE..FXSAVE_REGISTERS].fill(0);
    block[FXSAVE..][..2].copy_from_slice(&0x37f_u16.to_le_bytes());
    block[FXSAVE + 24..][..2].copy_from_slice(&0x1f80_u16.to_le_bytes());
}

/// Notes that these bytes have been written to the block, in case they are an x87 register.
pub fn mark_x87_in_use(block: &mut [u8], at: usize, bytes: &[u8]) {
    if (FXSAVE_REGISTERS..FXSAVE_REGISTERS + 128).contains(&at) && bytes.len() == 10 {
        block[FXSAVE_TAGS] |= 1 << ((at - FXSAVE_REGISTERS) / 16);
    }
}

pub fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn execute(folder: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "`{command}` in {}: {}\n{stderr}", folder.display(), output.status);
    stdout.into()
}
