//! Runs compiled code in a Linux program under QEMU, which trades the block with us through pipes.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::{fs, path::Path};

use regdefs::{Reg, Target};

use super::{Addresses, BLOCK_BYTES, Cpu, FXSAVE, Isa, PC, execute, is_in_fxsave, register};

const OPTIONS: &str =
    "-O1 -w -ffreestanding -fno-strict-aliasing -fno-stack-protector -fno-asynchronous-unwind-tables";

pub struct Qemu {
    process: Child,
    symbols: HashMap<String, usize>,
}

pub fn with_gcc<const W: usize>(
    target: &Target<W>,
    isa: &Isa,
    options: &str,
    addresses: Addresses,
    folder: &Path,
) -> Qemu {
    link(isa, &trap(target, isa, addresses), &format!("{options} cases.c ours.s"), addresses, folder);
    Qemu::start(isa, symbols(folder, "program", 0), folder)
}

/// The object may be Mach-O or COFF, so only the bytes of its code are taken over.
pub fn with_clang<const W: usize>(
    target: &Target<W>,
    isa: &Isa,
    options: &str,
    section: &str,
    addresses: Addresses,
    folder: &Path,
) -> Qemu {
    execute(folder, &format!("clang-19 -fno-crash-diagnostics {OPTIONS} {options} -c cases.c -o cases.o"));
    execute(folder, &format!("llvm-objcopy-19 --dump-section {section}=cases.bin cases.o"));
    let assembly = trap(target, isa, addresses) + ".text\n.balign 16\ncases:\n.incbin \"cases.bin\"\n";
    link(isa, &assembly, "", addresses, folder);
    Qemu::start(isa, symbols(folder, "cases.o", symbols(folder, "program", 0)["cases"]), folder)
}

/// The program starts in the trap too, which tells us that it is ready.
fn trap<const W: usize>(target: &Target<W>, isa: &Isa, Addresses { block, .. }: Addresses) -> String {
    let at = |text: &str, offset: usize| text.replace("{}", &format!("{:#x}", block + offset)) + "\n";
    let is_real = |&reg: &Reg| target.exists(reg) && target.encoding(reg).is_some();
    let (x87, others): (Vec<_>, Vec<_>) =
        target.machine().registers().iter().filter(is_real).partition(|&reg| is_in_fxsave(target, reg));
    let [mut stores, mut loads] =
        ["fxsave {}", "fxrstor {}"].map(|op| if x87.is_empty() { String::new() } else { at(op, FXSAVE) });
    for reg in others {
        if let Some([store, load]) = (isa.transfer)(target.machine().name(reg), target.bits(reg)) {
            stores += &at(&store, register(target, reg));
            loads += &at(&load, register(target, reg));
        }
    }
    // Some callees write above the stack pointer.
    let trade = at(isa.trade, BLOCK_BYTES + 2048);
    let jump = at(isa.jump, PC);
    let Isa { header, system_call, .. } = isa;
    format!(
        "{header}\n.section .block, \"aw\", %nobits\n.skip {BLOCK_BYTES} + 4096\n\
         .section .trap, \"ax\"\n.globl _start, system_call\n_start:\n{stores}{trade}{loads}{jump}\
         .text\nsystem_call:\n{system_call}\n"
    )
}

fn link(isa: &Isa, assembly: &str, more: &str, Addresses { block, trap }: Addresses, folder: &Path) {
    fs::write(folder.join("trap.s"), assembly).unwrap();
    fs::write(folder.join("driver.c"), include_str!("driver.c")).unwrap();
    let [read, write, exit] = isa.numbers;
    let defines =
        format!("-DBLOCK={block} -DBLOCK_BYTES={BLOCK_BYTES} -DREAD={read} -DWRITE={write} -DEXIT={exit}");
    let sections = format!("-Wl,--section-start=.block={block:#x},--section-start=.trap={trap:#x}");
    let linking = "-fno-pie -static -nostdlib -z noexecstack";
    execute(
        folder,
        &format!("{} {OPTIONS} {defines} {linking} {sections} {more} trap.s driver.c -o program", isa.gcc),
    );
}

fn symbols(folder: &Path, file: &str, base: usize) -> HashMap<String, usize> {
    let symbol = |line: &str| {
        let [address, _, name] = Vec::from_iter(line.split(' '))[..] else { panic!("`{line}` is undefined") };
        (name.trim_start_matches('_').into(), base + usize::from_str_radix(address, 16).unwrap())
    };
    execute(folder, &format!("llvm-nm-19 {file}")).lines().map(symbol).collect()
}

impl Qemu {
    fn start(isa: &Isa, mut symbols: HashMap<String, usize>, folder: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -c 0; exec {} ./program", isa.emulator)]).current_dir(folder);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        process.stdout.as_mut().unwrap().read_exact(&mut [0; BLOCK_BYTES]).expect("the program starts");
        symbols.values_mut().for_each(|address| *address |= isa.code_tag);
        Self { process, symbols }
    }
}

impl Cpu for Qemu {
    fn symbol(&self, name: &str) -> usize {
        self.symbols[name]
    }

    fn run(&mut self, block: &mut [u8]) -> Result<(), String> {
        let sent = self.process.stdin.as_mut().unwrap().write_all(block);
        let received = sent.and_then(|()| self.process.stdout.as_mut().unwrap().read_exact(block));
        received.map_err(|_| "their code crashed".into())
    }
}

impl Drop for Qemu {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}
