//! Runs compiled code in a Linux program under QEMU, which trades the block with us through pipes.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::{fs, path::Path};

use regdefs::{Reg, Target};

use super::{Addresses, BLOCK_BYTES, Cpu, FXSAVE, PC, execute, is_in_fxsave, register};

const OPTIONS: &str =
    "-O1 -w -ffreestanding -fno-strict-aliasing -fno-stack-protector -fno-asynchronous-unwind-tables";

/// What it takes to write the trap, in the instructions of one CPU. `{}` stands for an address.
pub struct Isa {
    /// GCC with the options that all conventions share.
    gcc: &'static str,
    emulator: &'static str,
    /// The numbers of `read`, `write` and `exit`.
    numbers: [u32; 3],
    /// The body of `system_call` in driver.c.
    system_call: &'static str,
    /// Calls `trade` on a stack at this address.
    trade: &'static str,
    /// Jumps to the address that is stored at this one.
    jump: &'static str,
    /// The store and the load of a register, given its name and width, unless the trap itself needs it.
    transfer: fn(&str, u32) -> Option<[String; 2]>,
}

impl Isa {
    pub const X86_64: Self = Self {
        gcc: "x86_64-linux-gnu-gcc -mavx",
        emulator: "qemu-x86_64 -cpu max",
        numbers: [0, 1, 60],
        system_call: "mov %rcx, %rax; syscall; ret",
        trade: "mov ${}, %rsp; call trade",
        jump: "jmp *{}",
        transfer: x86_transfer,
    };
    pub const X86_32: Self = Self {
        gcc: "i686-linux-gnu-gcc -mavx -mmmx",
        emulator: "qemu-i386 -cpu max",
        numbers: [3, 4, 1],
        system_call: "push %ebx; mov 8(%esp), %ebx; mov 12(%esp), %ecx; mov 16(%esp), %edx; mov 20(%esp), %eax; \
            int $0x80; pop %ebx; ret",
        trade: "mov ${}, %esp; call trade",
        jump: "jmp *{}",
        transfer: x86_transfer,
    };
    pub const AARCH64: Self = Self {
        gcc: "aarch64-linux-gnu-gcc -Wa,-march=armv8.2-a+sve",
        emulator: "qemu-aarch64 -cpu max,sve128=on",
        numbers: [63, 64, 93],
        system_call: "mov x8, x3; svc 0; ret",
        trade: "ldr x17, ={}; mov sp, x17; bl trade",
        jump: "ldr x17, ={}; ldr x17, [x17]; br x17",
        transfer: |name, _| match name {
            "x16" | "x17" | "xzr" => None,
            "sp" => Some(
                ["ldr x17, ={}; mov x16, sp; str x16, [x17]", "ldr x17, ={}; ldr x16, [x17]; mov sp, x16"]
                    .map(String::from),
            ),
            _ => Some(
                ["str", "ldr"].map(|op| format!("ldr x17, ={{}}; {op} {}, [x17]", name.replace('v', "q"))),
            ),
        },
    };
    pub const ARM: Self = Self {
        gcc: "arm-linux-gnueabihf-gcc -marm -mfpu=neon",
        emulator: "qemu-arm -cpu max",
        numbers: [3, 4, 1],
        system_call: "push {r7, lr}; mov r7, r3; svc 0; pop {r7, pc}",
        trade: "ldr sp, ={}; bl trade",
        jump: "ldr r12, ={}; ldr pc, [r12]",
        transfer: |name, _| {
            let prefix = if name.starts_with('s') && name != "sp" { "v" } else { "" };
            let ops = ["str", "ldr"].map(|op| format!("ldr r12, ={{}}; {prefix}{op} {name}, [r12]"));
            (name != "r12" && name != "pc").then_some(ops)
        },
    };
    pub const RV64: Self = Self {
        gcc: "riscv64-linux-gnu-gcc -mno-relax",
        emulator: "qemu-riscv64 -cpu rv64,v=true,vlen=128,vext_spec=v1.0",
        numbers: [63, 64, 93],
        // Under the E conventions, the number goes in t0.
        system_call: "mv a7, a3; mv t0, a3; ecall; ret",
        trade: "li sp, {}; call trade",
        jump: "li t6, {}; ld t6, (t6); jr t6",
        transfer: riscv_transfer,
    };
    pub const RV32: Self =
        Self { emulator: "qemu-riscv32", jump: "li t6, {}; lw t6, (t6); jr t6", ..Self::RV64 };
}

fn x86_transfer(name: &str, bits: u32) -> Option<[String; 2]> {
    let (op, name) = match name.split_once("mm") {
        Some((_, number)) => ("vmovups", format!("ymm{number}")),
        None if name.ends_with(|last: char| last.is_ascii_digit()) => ("mov", name.into()),
        None => ("mov", format!("{}{}", if bits == 64 { 'r' } else { 'e' }, &name[name.len() - 2..])),
    };
    Some([format!("{op} %{name}, {{}}"), format!("{op} {{}}, %{name}")])
}

fn riscv_transfer(name: &str, bits: u32) -> Option<[String; 2]> {
    let ops = match name.as_bytes()[0] {
        b'v' => [".option arch, +v; vs1r.v", "vl1r.v"],
        b'f' => ["fsd", "fld"],
        _ if bits == 64 => ["sd", "ld"],
        _ => ["sw", "lw"],
    };
    (name != "t6").then(|| ops.map(|op| format!("li t6, {{}}; {op} {name}, (t6)")))
}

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
    link(isa, &trap(target, isa, addresses), &format!("{options} cases.c"), addresses, folder);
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
    let (trade, jump, system_call) = (at(isa.trade, BLOCK_BYTES + 4096), at(isa.jump, PC), isa.system_call);
    format!(
        ".section .block, \"aw\", %nobits\n.skip {BLOCK_BYTES} + 4096\n\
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
    fn start(isa: &Isa, symbols: HashMap<String, usize>, folder: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -c 0; exec {} ./program", isa.emulator)]).current_dir(folder);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        process.stdout.as_mut().unwrap().read_exact(&mut [0; BLOCK_BYTES]).expect("the program starts");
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
