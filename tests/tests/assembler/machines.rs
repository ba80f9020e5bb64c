//! Each bundled machine's syntax, and the assemblers that must accept what it writes.

use regdefs::{Allocator, Block, Frame, FrameOptions, Function, Target, text};
use regdefs_machines::assembly::{self, Output, Syntax, Writer};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

pub struct Isa<const W: usize> {
    pub syntax: &'static dyn Syntax<W>,
    /// The command of each assembler, with options that allow no more than the target has.
    pub assemblers: fn(&Target<W>) -> Vec<String>,
    /// One for dynamic frames that are realigned.
    pub base_pointer: &'static str,
}

pub const X86: Isa<{ x86::WORDS }> = Isa {
    syntax: assembly::X86,
    assemblers: |target| {
        use x86::features::*;
        let mut commands = x86_assemblers(target.mode() == x86::modes::M64);
        for (feature, extensions) in [(AVX, "+avx"), (AVX512, "+avx512f+avx512vl+avx512bw")] {
            commands[1] += if target.has_feature(feature) { extensions } else { "" };
        }
        // GNU as 2.40 is older than APX.
        commands.truncate(if target.has_feature(APX) { 1 } else { 2 });
        commands
    },
    base_pointer: "rbx",
};

pub const I386: Isa<{ i386::WORDS }> = Isa {
    syntax: assembly::I386,
    assemblers: |target| x86_assemblers(target.mode() == i386::modes::M64),
    base_pointer: "bx",
};

pub const AARCH64: Isa<{ aarch64::WORDS }> = Isa {
    syntax: assembly::AARCH64,
    assemblers: |_| vec![llvm("aarch64"), "aarch64-linux-gnu-as -march=armv8-a".into()],
    base_pointer: "x20",
};

pub const ARM: Isa<{ arm::WORDS }> = Isa {
    syntax: assembly::ARM,
    assemblers: |target| {
        let (triple, architecture) = match target.mode() {
            arm::modes::ARM => ("armv5te", "armv5te"),
            arm::modes::THUMB => ("thumbv7", "armv7-a"),
            _ => ("thumbv6m", "armv6-m"),
        };
        vec![
            llvm(&format!("{triple}-linux-gnueabi -mattr=-neon,-fpregs")),
            format!("arm-linux-gnueabihf-as -mno-warn-deprecated -mfpu=softvfp -march={architecture}"),
        ]
    },
    base_pointer: "r6",
};

pub const RISCV: Isa<{ riscv::WORDS }> = Isa {
    syntax: assembly::RISCV,
    assemblers: |target| {
        let bits = if target.mode() == riscv::modes::RV64 { 64 } else { 32 };
        // No ABI allows E with floating-point registers, and the assemblers refuse that.
        let is_embedded = target.mode() == riscv::modes::RV32E && !target.has_feature(riscv::features::F);
        let base = if is_embedded { 'e' } else { 'i' };
        vec![
            llvm(&format!("riscv{bits} -mattr=+{base}")),
            format!("riscv64-linux-gnu-as -march=rv{bits}{base}"),
        ]
    },
    base_pointer: "s1",
};

pub const AVR: Isa<{ avr::WORDS }> = Isa {
    syntax: assembly::AVR,
    assemblers: |_| vec!["avr-as -mmcu=atmega328p".into()],
    base_pointer: "r3r2",
};

pub const Z80: Isa<{ z80::WORDS }> = Isa {
    syntax: assembly::Z80,
    assemblers: |_| vec!["z80-unknown-coff-as -march=z80".into()],
    base_pointer: "iy",
};

pub const M68K: Isa<{ m68k::WORDS }> = Isa {
    syntax: assembly::M68K,
    assemblers: |target| {
        let unit = if target.has_feature(m68k::features::FPU) { "" } else { " -mno-float" };
        vec![format!("m68k-linux-gnu-as -mcpu=68020{unit}")]
    },
    base_pointer: "a5",
};

pub const POWERPC: Isa<{ powerpc::WORDS }> = Isa {
    syntax: assembly::POWERPC,
    assemblers: |_| vec![llvm("powerpc64le"), "powerpc64le-linux-gnu-as -mpower8".into()],
    base_pointer: "r30",
};

pub const S390X: Isa<{ s390x::WORDS }> = Isa {
    syntax: assembly::S390X,
    assemblers: |target| {
        let cpu = if target.has_feature(s390x::features::VECTOR) { "z13" } else { "z196" };
        vec![llvm(&format!("s390x -mcpu={cpu}")), format!("s390x-linux-gnu-as -march={cpu}")]
    },
    base_pointer: "r12",
};

pub const MIPS: Isa<{ mips::WORDS }> = Isa {
    syntax: assembly::MIPS,
    assemblers: |target| match target.mode() {
        mips::modes::MIPS32 => vec![llvm("mipsel -mcpu=mips32r2"), "mipsel-linux-gnu-as -mips32r2".into()],
        _ => vec![llvm("mips64el -mcpu=mips64r2"), "mips64el-linux-gnuabi64-as -mips64r2".into()],
    },
    base_pointer: "s7",
};

pub const LOONGARCH: Isa<{ loongarch::WORDS }> = Isa {
    syntax: assembly::LOONGARCH,
    assemblers: |_| vec![llvm("loongarch64 -mattr=+d")],
    base_pointer: "s8",
};

/// Defines a test for each machine, which gives its [`Isa`] to a function.
macro_rules! for_each_machine {
    ($test:ident) => {
        crate::machines::for_each_machine!($test: aarch64 AARCH64, arm ARM, avr AVR, i386 I386, loongarch LOONGARCH,
            m68k M68K, mips MIPS, powerpc POWERPC, riscv RISCV, s390x S390X, x86 X86, z80 Z80);
    };
    ($test:ident: $($name:ident $isa:ident),*) => {$(
        #[test]
        fn $name() {
            $test(&crate::machines::$isa);
        }
    )*};
}
pub(crate) use for_each_machine;

pub fn llvm(triple_and_options: &str) -> String {
    format!("llvm-mc-19 -filetype=obj -triple={triple_and_options}")
}

fn x86_assemblers(is_64_bit: bool) -> Vec<String> {
    match is_64_bit {
        true => vec![llvm("x86_64"), "x86_64-linux-gnu-as -march=generic64".into()],
        false => vec![llvm("i686"), "x86_64-linux-gnu-as --32 -march=pentium4".into()],
    }
}

impl<const W: usize> Isa<W> {
    /// The top of a file, and the text of each piece of work.
    pub fn write_each<T>(
        &self,
        target: &Target<W>,
        items: impl IntoIterator<Item = T>,
        mut work: impl FnMut(&mut Output<'_, W>, T) -> assembly::Result,
    ) -> (String, Vec<String>) {
        let mut text = String::new();
        let mut writer = Writer::new(self.syntax, target, &mut text).with_format(self.format());
        let written = writer.other_code("test", |out| {
            items.into_iter().try_for_each(|item| out.text("\0").and_then(|()| work(out, item)))
        });
        written.unwrap_or_else(|error| panic!("{target:?}: {error}"));
        let mut pieces = text.split('\0').map(String::from);
        (pieces.next().unwrap(), pieces.collect())
    }

    /// A file with one function, from its text form. Gives its frame too.
    pub fn write_function(
        &self,
        target: &Target<W>,
        symbol: &str,
        source: &str,
        options: &FrameOptions<'_>,
    ) -> Result<(String, Frame), regdefs::Error> {
        let function =
            text::parse(target, source).unwrap_or_else(|error| panic!("{error}\n{source}")).function;
        let mut allocator = Allocator::default();
        let (allocation, frame) = allocator.run_with_frame(target, &function, options)?;
        let order = (0..function.block_count() as u32).map(Block);
        let listing = frame.code(target, &function, allocation, order)?;
        let mut file = String::new();
        let written =
            Writer::new(self.syntax, target, &mut file).with_format(self.format()).function(symbol, &listing);
        written.unwrap_or_else(|error| panic!("{target:?}: {error}\n{source}"));
        drop(listing);
        Ok((file, frame))
    }

    /// The one that all the assemblers write.
    pub fn format(&self) -> assembly::Format {
        let is_z80 = self.syntax.machine().convention("sdcc").is_some();
        if is_z80 { assembly::Format::Coff } else { assembly::Format::Elf }
    }

    /// The errors and warnings of each assembler: empty if all take the file.
    pub fn complaints(&self, target: &Target<W>, source: &str) -> String {
        (self.assemblers)(target).iter().map(|command| crate::tools::complaints(command, source)).collect()
    }
}
