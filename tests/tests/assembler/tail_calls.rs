//! Writes tail calls whose callees pop more or less than their callers, assembles them, and runs a chain of them.

use std::fs;

use regdefs::{ClientSlot, FrameOptions, FramePointer, Inst, Target, Transfer};
use regdefs_machines::{aarch64, arm, m68k, mips, riscv, x86};

use crate::machines::{self, Isa, for_each_machine};
use crate::tools::{folder, shell};

for_each_machine!(assemble_all);

/// A function that pops its arguments, which are all on the stack, and passes some to another that does.
#[derive(Clone, Copy, Debug)]
struct Link<'a> {
    own: u32,
    /// Which of its own each of the callee's is.
    passed: &'a [u32],
    /// Lines that stand between the entry and the jump.
    body: &'a str,
    jump: &'a str,
    frame_pointer: FramePointer,
}

fn assemble_all<const W: usize>(isa: &Isa<W>) {
    let machine = isa.syntax.machine();
    let targets =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    for target in targets {
        // The AVR, PowerPC and s390x cannot.
        let can_grow = target.stack_bias() == 0 && !target.has_back_chain() && target.home_bytes() < 160;
        let mut file = String::new();
        let mut number = 0;
        let both_exits = "\"\" -> out, on\nout:\nret\non:";
        for passed in [&[][..], &[3], &[3, 2, 1, 0], &[0; 12], &[1; 300]] {
            for body in ["", "\"\" !call", both_exits] {
                for frame_pointer in [FramePointer::IfNeeded, FramePointer::Always] {
                    let link = Link { own: 4, passed, body, jump: "", frame_pointer };
                    number += 1;
                    match write(isa, &target, &format!("link{number}"), link) {
                        Ok(text) => file += without_header(&text, &file),
                        Err(error) => assert!(
                            passed.len() > 4 && !can_grow && error.to_string().contains("cannot grow"),
                            "{target:?}, {link:?}: {error}"
                        ),
                    }
                }
            }
        }
        let complaints = isa.complaints(&target, &file);
        assert!(complaints.is_empty(), "{target:?}:\n{complaints:.2000}");
    }
}

/// An assembler may refuse the directives at the top of a file once there is code.
fn without_header<'a>(text: &'a str, earlier: &str) -> &'a str {
    if earlier.is_empty() {
        text
    } else {
        &text[text.find("\t.p2align").or(text.find("\t.globl")).unwrap()..]
    }
}

/// What so many arguments take, if the stack is to stay aligned.
fn popped<const W: usize>(target: &Target<W>, count: u32) -> u32 {
    (target.home_bytes() + count * word(target)).next_multiple_of(target.stack_align())
}

fn word<const W: usize>(target: &Target<W>) -> u32 {
    target.slot_shape(target.pointer_type()).bytes
}

fn offset<const W: usize>(target: &Target<W>, position: u32) -> u32 {
    target.home_bytes() + position * word(target)
}

/// The line that receives so many arguments as `%a0` and so on, and their slots.
fn entry<const W: usize>(target: &Target<W>, count: u32) -> (String, Vec<ClientSlot>) {
    let ty = target.machine().type_name(target.pointer_type());
    let defs = Vec::from_iter((0..count).map(|at| format!("%a{at}:{ty} in client{at}")));
    let slots = (0..count).map(|at| ClientSlot::Incoming(offset(target, at)));
    (defs.join(", ") + " = args", slots.collect())
}

fn write<const W: usize>(
    isa: &Isa<W>,
    target: &Target<W>,
    symbol: &str,
    link: Link<'_>,
) -> Result<String, regdefs::Error> {
    let Link { own, passed, body, jump, frame_pointer } = link;
    let ours = popped(target, own);
    let theirs = popped(target, passed.len() as u32);
    let (entry, mut slots) = entry(target, own);
    let mut uses = Vec::new();
    for (position, from) in (0..).zip(passed) {
        let end = offset(target, position) + ours;
        uses.push(format!("%a{from} in client{}", slots.len()));
        slots.push(
            end.checked_sub(theirs)
                .map_or_else(|| ClientSlot::BelowIncoming(theirs - end), ClientSlot::Incoming),
        );
    }
    let source = format!("{entry}\n{body}\n\"{jump}\" {} !end", uses.join(", "));
    let insts = source.lines().filter(|line| !line.is_empty() && !line.ends_with(':')).count();
    let transfers = [(Inst(insts as u32 - 1), Transfer::TailCall { popped_bytes: theirs })];
    let options = FrameOptions {
        client_slots: &slots,
        popped_bytes: ours,
        transfers: &transfers,
        frame_pointer,
        ..FrameOptions::default()
    };
    Ok(isa.write_function(target, symbol, &source, &options)?.0)
}

#[test]
fn a_chain_that_grows_and_shrinks_runs() {
    let sysv = x86::target(x86::modes::M64, x86::conventions::SYSV);
    run(&machines::X86, &sysv, ["call", "jmp", "@rdi"], "gcc", "");
    let cdecl = x86::target(x86::modes::M32, x86::conventions::CDECL);
    run(&machines::X86, &cdecl, ["call", "jmp", ""], "i686-linux-gnu-gcc", "qemu-i386");
    let linux = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    run(&machines::M68K, &linux, ["jsr", "jmp", ""], "m68k-linux-gnu-gcc", "qemu-m68k");
    let aapcs64 = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
    run(&machines::AARCH64, &aapcs64, ["bl", "b", "@x0"], "aarch64-linux-gnu-gcc", "qemu-aarch64");
    let thumb = arm::target(arm::modes::THUMB, arm::conventions::AAPCS_VFP);
    run(&machines::ARM, &thumb, ["bl", "b", "@r0"], "arm-linux-gnueabihf-gcc", "qemu-arm");
    let lp64d = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D);
    run(&machines::RISCV, &lp64d, ["call", "tail", "@a0"], "riscv64-linux-gnu-gcc", "qemu-riscv64");
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    run(&machines::MIPS, &o32, ["jal", "j", "@a0"], "mipsel-linux-gnu-gcc -fno-pie", "qemu-mipsel");
}

/// `start` calls `grows` twice, which jumps to `shrinks`, which jumps to `last`, which has C print its arguments.
/// `start` has no frame pointer of its own asking, so it returns only if the stack pointer comes back right.
///
/// `first` is the register of a C function's first argument, unless that is on the stack.
fn run<const W: usize>(
    isa: &Isa<W>,
    target: &Target<W>,
    [call, jump, first]: [&str; 3],
    compiler: &str,
    emulator: &str,
) {
    let main = "#include <stdio.h>\nvoid start(void);\nvoid note(long n) { printf(\"%ld \", n); }\n\
        void nothing(void) {}\nint main(void) { start(); }\n";
    let folder = folder(&format!("chain-{}", compiler.split(' ').next().unwrap()));
    let keep = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    keep("main.c", main.into());

    let ty = target.machine().type_name(target.pointer_type());
    let constants = format!(".const %x:{ty} = 1\n.const %y:{ty} = 2\n.const %z:{ty} = 3");
    let calls = [["x", "y", "z"], ["z", "x", "y"]]
        .map(|[a, b, c]| format!("\"{call} grows\" %{a} in client0, %{b} in client1, %{c} in client2 !call"));
    let slots = [0, 1, 2].map(|at| ClientSlot::Outgoing(offset(target, at)));
    let popped_bytes = popped(target, 3);
    let transfers = [0, 1].map(|inst| (Inst(inst), Transfer::Call { popped_bytes }));
    let options = FrameOptions {
        client_slots: &slots,
        outgoing_bytes: popped_bytes,
        transfers: &transfers,
        ..FrameOptions::default()
    };
    let source = format!("{constants}\n{}\nret", calls.join("\n"));
    keep("start.s", isa.write_function(target, "start", &source, &options).unwrap().0);

    let (entry, mut slots) = entry(target, 5);
    slots.push(ClientSlot::Outgoing(0));
    let first = if first.is_empty() { "in client5" } else { first };
    let notes = String::from_iter((0..5).map(|at| format!("\"{call} note\" %a{at} {first} !call\n")));
    let options =
        FrameOptions { client_slots: &slots, popped_bytes: popped(target, 5), ..FrameOptions::default() };
    keep("last.s", isa.write_function(target, "last", &format!("{entry}\n{notes}ret"), &options).unwrap().0);

    let helper = format!("\"{call} nothing\" !call");
    for (body, frame_pointer) in
        [("", FramePointer::IfNeeded), (&helper, FramePointer::IfNeeded), (&helper, FramePointer::Always)]
    {
        let links = [
            ("grows", 3, &[2, 1, 0, 0, 1, 2, 2, 0, 1, 1, 0][..], "shrinks"),
            ("shrinks", 11, &[10, 0, 9, 5, 3], "last"),
        ];
        for (symbol, own, passed, callee) in links {
            let link = Link { own, passed, body, jump: &format!("{jump} {callee}"), frame_pointer };
            keep(&format!("{symbol}.s"), write(isa, target, symbol, link).unwrap());
        }
        let command = format!(
            "{compiler} -static main.c start.s grows.s shrinks.s last.s -o program && {emulator} ./program"
        );
        assert_eq!(shell(&command, &folder), "1 3 2 3 1 3 2 1 2 3 ", "{compiler}, {body}, {frame_pointer:?}");
    }
}
