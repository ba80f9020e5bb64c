//! The arithmetic on pointers that frames need, for each bundled machine.
//!
//! A printer writes no register but its destination and the scratch register that it is given, unless it puts
//! one back. What computes an address for an edit leaves the flags alone.

use regdefs::{Address, Offset, Reg, Target};
use regdefs_machines::{aarch64, arm, avr, riscv, x86, z80};

use crate::isa::{self, Isa};

macro_rules! lines {
    ($($line:literal $(, $argument:expr)*);*) => { vec![$(format!($line $(, $argument)*)),*] };
}

type Lines = Vec<String>;

pub struct Printer<const W: usize> {
    pub isa: Isa<W>,
    /// One for dynamic frames that are realigned.
    pub base_pointer: &'static str,
    pub name: fn(&Target<W>, Reg) -> String,
    /// Pushes or pops the register of this name.
    pub push: fn(&str, bool) -> String,
    /// Sets a register to an address, given a scratch register.
    pub set_pointer: fn(&Target<W>, Reg, Address, Option<Reg>) -> Lines,
    pub realign: fn(&Target<W>, u32, Option<Reg>) -> Lines,
    /// Loads or stores one byte through an address register that takes no offset, and steps past it.
    pub walk: Option<fn(Reg, bool) -> Lines>,
}

pub const X86: Printer<2> = x86_printer(isa::X86, "rbx");
pub const I386: Printer<1> = x86_printer(isa::I386, "bx");

pub const AARCH64: Printer<2> = Printer {
    isa: isa::AARCH64,
    base_pointer: "x20",
    name: printed,
    push: push_or_pop,
    set_pointer: aarch64_set,
    realign: |target, align, scratch| {
        let scratch = printed(target, scratch.unwrap());
        lines!("mov {scratch}, sp"; "and sp, {scratch}, #-{align}")
    },
    walk: None,
};

pub const RISCV: Printer<2> = Printer {
    isa: isa::RISCV,
    base_pointer: "s1",
    name: printed,
    push: push_or_pop,
    set_pointer: riscv_set,
    realign: |_, align, _| lines!("andi sp, sp, -{align}"),
    walk: None,
};

pub const ARM: Printer<2> = Printer {
    isa: isa::ARM,
    base_pointer: "r6",
    name: printed,
    push: push_or_pop,
    set_pointer: arm_set,
    realign: |target, align, scratch| {
        let (low, bits) = (printed(target, scratch.unwrap()), align.ilog2());
        lines!("mov {low}, sp"; "lsrs {low}, {low}, #{bits}"; "lsls {low}, {low}, #{bits}"; "mov sp, {low}")
    },
    walk: None,
};

pub const AVR: Printer<1> = Printer {
    isa: isa::AVR,
    base_pointer: "r3r2",
    name: printed,
    push: push_or_pop,
    set_pointer: avr_set,
    realign: |target, align, scratch| {
        let (sp, scratch) = (avr::registers::SP.any(), scratch.unwrap());
        let round = lines!("andi r{}, {}", scratch.index(), 256 - align);
        [
            avr_set(target, scratch, at(sp, 1), None),
            round,
            avr_set(target, sp, at(scratch, -1), Some(scratch)),
        ]
        .concat()
    },
    walk: Some(
        |reg, loads| {
            if loads { lines!("ld r{}, X+", reg.index()) } else { lines!("st X+, r{}", reg.index()) }
        },
    ),
};

pub const Z80: Printer<1> = Printer {
    isa: isa::Z80,
    base_pointer: "iy",
    name: printed,
    push: push_or_pop,
    set_pointer: z80_set,
    realign: |target, align, scratch| {
        let (scratch, mask) = (printed(target, scratch.unwrap()), 256 - align);
        lines!(
            "ld {scratch}, 0"; "add {scratch}, sp"; "push af"; "push {scratch}"; "ex (sp), hl";
            "ld a, l"; "and {mask}"; "ld l, a"; "ex (sp), hl"; "pop {scratch}"; "pop af"; "ld sp, {scratch}"
        )
    },
    walk: Some(|reg, loads| {
        let reg = z80::MACHINE.printed(reg);
        if loads { lines!("ld {reg}, (hl)"; "inc hl") } else { lines!("ld (hl), {reg}"; "inc hl") }
    }),
};

pub const M68K: Printer<1> = Printer {
    isa: isa::M68K,
    base_pointer: "a5",
    name: printed,
    push: |name, pops| if pops { format!("move.l (%sp)+,{name}") } else { format!("move.l {name},-(%sp)") },
    set_pointer: |target, to, Address { base, offset: Offset { bytes, .. } }, _| {
        let [to, base] = [to, base].map(|reg| printed(target, reg));
        match i16::try_from(bytes) {
            Ok(_) => lines!("lea ({bytes}:w,{base}),{to}"),
            Err(_) => lines!("move.l {base},{to}"; "add.l #{bytes},{to}"),
        }
    },
    // Only a data register can be masked.
    realign: |target, align, scratch| {
        let spare = printed(target, scratch.unwrap());
        lines!("move.l %sp,{spare}"; "exg %d0,{spare}"; "and.l #-{align},%d0"; "exg %d0,{spare}"; "move.l {spare},%sp")
    },
    walk: None,
};

fn push_or_pop(name: &str, pops: bool) -> String {
    format!("{} {name}", if pops { "pop" } else { "push" })
}

fn printed<const W: usize>(target: &Target<W>, reg: Reg) -> String {
    target.machine().printed(reg).into()
}

fn at(base: Reg, bytes: i64) -> Address {
    Address { base, offset: Offset { bytes, scalable: 0 } }
}

/// Where to build an offset: in the destination, unless that is the stack pointer.
fn workspace<const W: usize>(target: &Target<W>, to: Reg, scratch: Option<Reg>) -> Reg {
    if Some(to) == target.stack_pointer() { scratch.expect("this step needs a scratch register") } else { to }
}

const fn x86_printer<const W: usize>(isa: Isa<W>, base_pointer: &'static str) -> Printer<W> {
    Printer {
        isa,
        base_pointer,
        name: x86_name,
        push: push_or_pop,
        set_pointer: |target, to, Address { base, offset }, _| {
            lines!("lea {}, [{}{:+}]", x86_name(target, to), x86_name(target, base), offset.bytes)
        },
        realign: |target, align, _| {
            lines!("and {}, -{align}", x86_name(target, target.stack_pointer().unwrap()))
        },
        walk: None,
    }
}

fn x86_name<const W: usize>(target: &Target<W>, reg: Reg) -> String {
    let reg = x86::MACHINE.register(target.machine().printed(reg)).unwrap();
    match target.bits(target.stack_pointer().unwrap()) {
        32 => reg.to::<x86::kind::Dword>().unwrap().to_string(),
        _ => reg.to::<x86::kind::Gpr>().unwrap().to_string(),
    }
}

fn aarch64_set(target: &aarch64::Target, to: Reg, address: Address, scratch: Option<Reg>) -> Lines {
    let (Offset { bytes, scalable }, [name, base]) =
        (address.offset, [to, address.base].map(|it| printed(target, it)));
    let (verb, distance) = (if bytes < 0 { "sub" } else { "add" }, bytes.abs());
    let mut lines = if distance < 4096 {
        lines!("{verb} {name}, {base}, #{distance}")
    } else {
        let work = printed(target, workspace(target, to, scratch));
        lines!("mov {work}, #{}", distance & 0xffff; "movk {work}, #{}, lsl 16", distance >> 16; "{verb} {name}, {base}, {work}")
    };
    // A predicate is two scalable bytes, and eight of them make a vector.
    let mut predicates = scalable / 2;
    while predicates != 0 {
        let vectors = (predicates / 8).clamp(-32, 31);
        let (mnemonic, count, done) =
            if vectors == 0 { ("addpl", predicates, predicates) } else { ("addvl", vectors, 8 * vectors) };
        lines.push(format!("{mnemonic} {name}, {name}, #{count}"));
        predicates -= done;
    }
    lines
}

fn riscv_set(target: &riscv::Target, to: Reg, address: Address, scratch: Option<Reg>) -> Lines {
    let (Offset { bytes, scalable }, [name, base]) =
        (address.offset, [to, address.base].map(|it| printed(target, it)));
    let fixed = if (-2048..2048).contains(&bytes) {
        lines!("addi {name}, {base}, {bytes}")
    } else {
        let work = printed(target, workspace(target, to, scratch));
        lines!("li {work}, {bytes}"; "add {name}, {base}, {work}")
    };
    let (verb, vectors) = (if scalable < 0 { "sub" } else { "add" }, scalable.abs() / 16);
    let by_vectors = |work: &str| {
        let bits = (0..32).filter(|bit| vectors >> bit & 1 != 0);
        Vec::from_iter(bits.flat_map(
            |bit| lines!("csrr {work}, vlenb"; "slli {work}, {work}, {bit}"; "{verb} {name}, {name}, {work}"),
        ))
    };
    match scratch {
        _ if vectors == 0 => fixed,
        Some(scratch) => [fixed, by_vectors(&printed(target, scratch))].concat(),
        None => {
            assert_ne!(name, "sp");
            let size = if target.mode() == riscv::modes::RV64 { "d" } else { "w" };
            let borrow = lines!("addi sp, sp, -16"; "s{size} ra, 0(sp)");
            [fixed, borrow, by_vectors("ra"), lines!("l{size} ra, 0(sp)"; "addi sp, sp, 16")].concat()
        }
    }
}

/// Instructions that all three modes have.
fn arm_set(target: &arm::Target, to: Reg, Address { base, offset }: Address, scratch: Option<Reg>) -> Lines {
    let bytes = offset.bytes;
    let immediate = if target.mode() == arm::modes::THUMB1 { 508 } else { 1020 };
    if to == base && bytes.abs() <= immediate {
        return lines!("{} sp, #{}", if bytes < 0 { "sub" } else { "add" }, bytes.abs());
    }
    let [to, base, work] = [to, base, workspace(target, to, scratch)].map(|reg| printed(target, reg));
    let constant = lines!("ldr {work}, 1f"; "b 2f"; ".p2align 2"; "1: .word {bytes}"; "2:");
    [constant, lines!("add {work}, {base}"; "mov {to}, {work}")].concat()
}

fn avr_set(target: &avr::Target, to: Reg, Address { base, offset }: Address, scratch: Option<Reg>) -> Lines {
    let (sp, bytes) = (avr::registers::SP, offset.bytes);
    if to == sp && base == sp && scratch.is_none() {
        assert!(bytes.abs() < 64);
        return vec![if bytes < 0 { "push r0" } else { "pop r0" }.into(); bytes.unsigned_abs() as usize];
    }
    let low = workspace(target, to, scratch).index();
    let (high, [minus_low, minus_high]) = (low + 1, (-bytes as i16).to_le_bytes());
    let mut lines = if base == sp {
        lines!("in r{low}, 0x3d"; "in r{high}, 0x3e")
    } else {
        lines!("movw r{low}, r{}", base.index())
    };
    if bytes != 0 {
        lines.extend(
            lines!("in r0, 0x3f"; "subi r{low}, {minus_low}"; "sbci r{high}, {minus_high}"; "out 0x3f, r0"),
        );
    }
    if to == sp {
        lines.extend(lines!("in r0, 0x3f"; "cli"; "out 0x3e, r{high}"; "out 0x3f, r0"; "out 0x3d, r{low}"));
    }
    lines
}

fn z80_set(target: &z80::Target, to: Reg, Address { base, offset }: Address, scratch: Option<Reg>) -> Lines {
    let (sp, bytes) = (z80::registers::SP, offset.bytes);
    if to == sp && base == sp && scratch.is_none() {
        assert!(bytes.abs() < 128);
        return vec![if bytes < 0 { "dec sp" } else { "inc sp" }.into(); bytes.unsigned_abs() as usize];
    }
    let [work, from] = [workspace(target, to, scratch), base].map(|reg| printed(target, reg));
    let mut lines = if base == sp {
        lines!("push af"; "ld {work}, {}", bytes + 2; "add {work}, sp"; "pop af")
    } else {
        lines!("push {from}"; "pop {work}"; "push af"; "push de"; "ld de, {bytes}"; "add {work}, de"; "pop de"; "pop af")
    };
    lines.extend((to == sp).then(|| format!("ld sp, {work}")));
    lines
}
