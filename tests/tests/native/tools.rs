//! Builds and runs programs for each CPU.

use std::path::{Path, PathBuf};
use std::{fs, process::Command};

#[derive(Clone, Copy)]
pub struct Toolchain {
    pub compiler: &'static str,
    pub emulator: &'static str,
    /// Without a C library, `freestanding.h` stands in for it.
    pub has_library: bool,
}

pub const X86_64: Toolchain = hosted("gcc", "");
pub const I686: Toolchain = hosted("i686-linux-gnu-gcc -msse2 -mfpmath=sse", "qemu-i386");
pub const AARCH64: Toolchain = hosted("aarch64-linux-gnu-gcc", "qemu-aarch64 -cpu max,sve256=on,pauth=off");
/// A backtrace cannot tell functions apart if they share an entry of the table.
pub const ARM: Toolchain =
    hosted("arm-linux-gnueabihf-gcc -mfpu=neon -Wl,--no-merge-exidx-entries", "qemu-arm");
/// Relaxation makes linking slow.
pub const RV64: Toolchain =
    hosted("riscv64-linux-gnu-gcc -mno-relax", "qemu-riscv64 -cpu rv64,v=true,vlen=256,vext_spec=v1.0");
pub const RV32: Toolchain =
    freestanding("riscv64-linux-gnu-gcc -mno-relax -march=rv32gc -mabi=ilp32d", "qemu-riscv32");
pub const M68K: Toolchain = hosted("m68k-linux-gnu-gcc", "qemu-m68k -cpu m68040");
pub const POWERPC: Toolchain = hosted("powerpc64le-linux-gnu-gcc", "qemu-ppc64le");
/// The driver reads these registers from the unwinder, so compiled code must leave them alone.
pub const S390X: Toolchain = hosted(
    "s390x-linux-gnu-gcc -march=z13 -ffixed-r7 -ffixed-r8 -ffixed-r9 -ffixed-r10 -ffixed-r11 -ffixed-r12",
    "qemu-s390x",
);
pub const MIPS32: Toolchain = hosted("mipsel-linux-gnu-gcc", "qemu-mipsel");
pub const MIPS64: Toolchain = hosted("mips64el-linux-gnuabi64-gcc", "qemu-mips64el");
/// QEMU 7 lacks the vector extension, which clang assumes.
pub const LOONGARCH: Toolchain =
    freestanding("clang-19 --target=loongarch64-linux-gnu -mno-lsx -fuse-ld=lld-19", "qemu-loongarch64");

const fn hosted(compiler: &'static str, emulator: &'static str) -> Toolchain {
    Toolchain { compiler, emulator, has_library: true }
}

const fn freestanding(compiler: &'static str, emulator: &'static str) -> Toolchain {
    Toolchain { compiler, emulator, has_library: false }
}

impl Toolchain {
    /// Links these files, each a name and a text, into `program` in the folder, and gives what that prints.
    pub fn run(&self, folder: &Path, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        let names = Vec::from_iter(files.iter().map(|file| file.0)).join(" ");
        let library = match self.has_library {
            true if names.contains(".cc") => "-lstdc++",
            true => "",
            false => {
                fs::write(folder.join("freestanding.h"), include_str!("freestanding.h")).unwrap();
                "-DFREESTANDING -ffreestanding -nostdlib"
            }
        };
        // Compiled code keeps no frame pointer and no base for its data in a callee-saved register, and no
        // function is missing from a backtrace.
        let flags = "-O1 -fno-pie -fomit-frame-pointer -fno-optimize-sibling-calls -fexceptions -static";
        execute(folder, &format!("{} {flags} {names} {library} -o program", self.compiler));
        execute(folder, &format!("{} ./program", self.emulator))
    }
}

pub fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("native").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn execute(folder: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success(),
        "`{command}` in {}: {}\n{stderr:.2000}{stdout:.2000}",
        folder.display(),
        output.status
    );
    stdout.into()
}

pub fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}
