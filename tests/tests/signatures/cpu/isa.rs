//! The instructions with which each CPU trades its registers with the test.

/// What it takes to write the trap, in the instructions of one CPU. `{}` stands for an address.
pub struct Isa {
    /// GCC, or clang where Debian has no GCC, with the options that all conventions share.
    pub(super) gcc: &'static str,
    pub(super) emulator: &'static str,
    /// Directives that the file starts with.
    pub(super) header: &'static str,
    /// What a jump adds to the address of a compiled function: 1 for Thumb.
    pub(super) code_tag: usize,
    /// The numbers of `read`, `write` and `exit`.
    pub(super) numbers: [u32; 3],
    /// The body of `system_call` in driver.c.
    pub(super) system_call: &'static str,
    /// Calls `trade` on a stack at this address.
    pub(super) trade: &'static str,
    /// Jumps to the address that is stored at this one.
    pub(super) jump: &'static str,
    /// The store and the load of a register, given its name and width, unless the trap itself needs it.
    pub(super) transfer: fn(&str, u32) -> Option<[String; 2]>,
}

impl Isa {
    pub const X86_64: Self = Self {
        gcc: "x86_64-linux-gnu-gcc -mavx",
        emulator: "qemu-x86_64 -cpu max",
        header: "",
        code_tag: 0,
        numbers: [0, 1, 60],
        system_call: "mov %rcx, %rax; syscall; ret",
        trade: "mov ${}, %rsp; call trade",
        jump: "jmp *{}",
        transfer: x86_transfer,
    };
    pub const X86_32: Self = Self {
        gcc: "i686-linux-gnu-gcc -mavx -mmmx",
        emulator: "qemu-i386 -cpu max",
        header: "",
        code_tag: 0,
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
        header: "",
        code_tag: 0,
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
        gcc: "arm-linux-gnueabihf-gcc",
        emulator: "qemu-arm -cpu max",
        // Unwind tables name these routines, though nothing here unwinds.
        header: ".arm; .type system_call, %function; .weak __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1; \
            __aeabi_unwind_cpp_pr0: __aeabi_unwind_cpp_pr1:",
        code_tag: 0,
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
    pub const THUMB: Self = Self { code_tag: 1, ..Self::ARM };
    pub const RV64: Self = Self {
        gcc: "riscv64-linux-gnu-gcc -mno-relax",
        emulator: "qemu-riscv64 -cpu rv64,v=true,vlen=128,vext_spec=v1.0",
        header: "",
        code_tag: 0,
        numbers: [63, 64, 93],
        // Under the E conventions, the number goes in t0.
        system_call: "mv a7, a3; mv t0, a3; ecall; ret",
        trade: "li sp, {}; call trade",
        jump: "li t6, {}; ld t6, (t6); jr t6",
        transfer: riscv_transfer,
    };
    pub const RV32: Self =
        Self { emulator: "qemu-riscv32", jump: "li t6, {}; lw t6, (t6); jr t6", ..Self::RV64 };
    pub const M68K: Self = Self {
        gcc: "m68k-linux-gnu-gcc",
        emulator: "qemu-m68k",
        header: "",
        code_tag: 0,
        numbers: [3, 4, 1],
        system_call: "movem.l %d2-%d3, -(%sp); movem.l 12(%sp), %d1-%d3; move.l 24(%sp), %d0; trap #0; \
            movem.l (%sp)+, %d2-%d3; rts",
        trade: "move.l #{}, %sp; jsr trade",
        jump: "jmp ([{}])",
        transfer: |name, _| {
            let op = if name.starts_with("fp") { "fmovem.x" } else { "move.l" };
            Some([format!("{op} %{name}, {{}}"), format!("{op} {{}}, %{name}")])
        },
    };
    pub const PPC64: Self = Self {
        gcc: "powerpc64le-linux-gnu-gcc -Wl,-Ttext-segment=0x21000000",
        emulator: "qemu-ppc64le",
        header: ".abiversion 2; .macro at address; lis 12, \\address@h; ori 12, 12, \\address@l; .endm",
        code_tag: 0,
        numbers: [3, 4, 1],
        system_call: "mr 0, 6; sc; blr",
        trade: "at {}; mr 1, 12; lis 2, .TOC.@ha; addi 2, 2, .TOC.@l; bl trade; nop",
        jump: "at {}; ld 12, 0(12); mtctr 12; bctr",
        transfer: |name, _| {
            let ops = match name.as_bytes() {
                b"r11" | b"r12" | [b'c', ..] => return None,
                b"lr" => ["mflr 11; std 11, 0(12)", "ld 11, 0(12); mtlr 11"].map(String::from),
                [b'v', ..] => ["stvx", "lvx"].map(|op| format!("{op} %{name}, 0, 12")),
                [b'f', ..] => ["stfd", "lfd"].map(|op| format!("{op} %{name}, 0(12)")),
                _ => ["std", "ld"].map(|op| format!("{op} %{name}, 0(12)")),
            };
            Some(ops.map(|op| format!("at {{}}; {op}")))
        },
    };
    pub const S390X: Self = Self {
        gcc: "s390x-linux-gnu-gcc",
        emulator: "qemu-s390x -cpu max",
        header: ".machine z13",
        code_tag: 0,
        numbers: [3, 4, 1],
        system_call: "lgr %r1, %r5; svc 0; br %r14",
        trade: "llilf %r15, {}; brasl %r14, trade",
        jump: "llilf %r1, {}; lg %r1, 0(%r1); br %r1",
        transfer: |name, _| {
            let ops = if name.starts_with('r') { ["stg", "lg"] } else { ["vst", "vl"] };
            (name != "r1")
                .then(|| ops.map(|op| format!("llilf %r1, {{}}; {op} %{}, 0(%r1)", name.replace('f', "v"))))
        },
    };
    pub const MIPS32: Self = Self {
        gcc: "mipsel-linux-gnu-gcc -mfp32 -mno-abicalls -G0 -e _start -Wl,-Ttext-segment=0x21000000",
        emulator: "qemu-mipsel",
        header: ".set noat",
        code_tag: 0,
        numbers: [4003, 4004, 4001],
        system_call: "move $2, $7; syscall; jr $31",
        trade: "li $sp, {}; jal trade",
        jump: "li $1, {}; lw $1, ($1); jr $1",
        transfer: mips_transfer,
    };
    pub const MIPS64: Self = Self {
        gcc: "mips64el-linux-gnuabi64-gcc -mno-abicalls -G0 -e _start -Wl,-Ttext-segment=0x21000000",
        emulator: "qemu-mips64el",
        numbers: [5000, 5001, 5058],
        ..Self::MIPS32
    };
    pub const LOONGARCH: Self = Self {
        gcc: "clang-19 --target=loongarch64-linux-gnu -mno-lsx -fuse-ld=lld",
        emulator: "qemu-loongarch64",
        header: "",
        code_tag: 0,
        numbers: [63, 64, 93],
        system_call: "move $a7, $a3; syscall 0; ret",
        trade: "li.d $sp, {}; bl trade",
        jump: "li.d $r21, {}; ld.d $r21, $r21, 0; jr $r21",
        transfer: |name, _| {
            let bank = if name.starts_with('f') && name != "fp" { "f" } else { "" };
            let ops = ["st.d", "ld.d"].map(|op| format!("li.d $r21, {{}}; {bank}{op} ${name}, $r21, 0"));
            (!["zero", "r21"].contains(&name) && !name.starts_with("fcc")).then_some(ops)
        },
    };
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

fn mips_transfer(name: &str, bits: u32) -> Option<[String; 2]> {
    use regdefs_machines::mips::{MACHINE, classes};
    let reg = MACHINE.register(name).unwrap();
    let (ops, bank) = match (MACHINE.members(classes::FP_REGS).contains(reg), bits) {
        (true, 32) => (["swc1", "lwc1"], "f"),
        (true, _) => (["sdc1", "ldc1"], "f"),
        _ if reg.index() < 2 || !MACHINE.members(classes::GENERAL_REGS).contains(reg) => return None,
        (false, 32) => (["sw", "lw"], ""),
        (false, _) => (["sd", "ld"], ""),
    };
    Some(ops.map(|op| format!("li $1, {{}}; {op} ${bank}{}, ($1)", reg.index() % 32)))
}
