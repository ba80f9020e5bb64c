//! The assembly file, and the routines in it that watch the allocated functions.

use regdefs::{Address, Edit, Offset, Reg, Slot};

use crate::platforms::{Asm, At, Platform};
use crate::program::Kind;

pub struct Assembly<'a> {
    pub platform: &'a Platform,
    pub text: String,
}

impl<'a> Assembly<'a> {
    /// Starts the file with `scramble`, which every callee calls. It destroys all that the ABI allows.
    pub fn new(platform: &'a Platform) -> Self {
        let (mut out, base) = (Self { platform, text: platform.header.into() }, platform.scratch[0]);
        out.symbol("scramble");
        out.print(Asm::AddressOf(base, "junk"));
        for (kind, reg) in platform.named(platform.destroyed) {
            out.transfer(kind, At::Reg(reg), At::Memory(base, 0));
        }
        out.text += platform.destroy_halves;
        out.print(Asm::Return);
        out.guard("catch_exception");
        out
    }

    /// Writes `guard_NAME`, which fills the callee-saved registers from `before`, calls the function, and records
    /// them in `after`. It keeps its own state off the stack, so that arguments there pass through.
    pub fn guard(&mut self, name: &str) {
        let (platform, [base, spare]) = (self.platform, self.platform.scratch);
        let kept = Vec::from_iter(platform.named(platform.kept));
        let cell = |at: usize| At::Memory(base, 16 * at as i64);
        let exchange = |out: &mut Self, store: &str, load: &str| {
            out.print(Asm::AddressOf(base, store));
            kept.iter().enumerate().for_each(|(at, &(kind, reg))| out.transfer(kind, cell(at), At::Reg(reg)));
            let (_, stored) = kept[0];
            out.set_pointer(stored, address(platform.stack_pointer(), 0));
            out.transfer(Kind::Word, cell(kept.len()), At::Reg(stored));
            out.print(Asm::AddressOf(base, load));
            kept.iter().enumerate().for_each(|(at, &(kind, reg))| out.transfer(kind, At::Reg(reg), cell(at)));
        };
        self.symbol(&format!("guard_{name}"));
        self.print(Asm::TakeReturnAddress(spare));
        self.print(Asm::AddressOf(base, "callers"));
        self.transfer(Kind::Word, cell(kept.len() + 1), At::Reg(spare));
        exchange(self, "callers", "before");
        self.print(Asm::Call(name));
        exchange(self, "after", "callers");
        self.transfer(Kind::Word, At::Reg(base), cell(kept.len() + 1));
        self.print(Asm::JumpTo(base));
    }

    pub fn transfer(&mut self, kind: Kind, to: At, from: At) {
        let Platform { target, printer, .. } = self.platform;
        let (ty, slot) = (self.platform.type_of(kind), Slot::Spill(0));
        let start = |reg: Reg| Reg::from_index(reg.index());
        match (to, from) {
            (At::Reg(to), At::Reg(from)) => self.lines(printer.copy(target, ty, start(from), start(to))),
            (At::Reg(to), At::Memory(base, bytes)) => {
                let load = Edit::Load { ty, from: slot, to: start(to) };
                self.lines(printer.isa.edit(target, load, address(base, bytes)));
            }
            (At::Memory(base, bytes), At::Reg(from)) => {
                let store = Edit::Store { ty, from: start(from), to: slot };
                self.lines(printer.isa.edit(target, store, address(base, bytes)));
            }
            (At::Reg(to), At::Constant(number)) => self.print(Asm::Constant(to, number)),
            _ => panic!("a transfer has a register at one end"),
        }
    }

    pub fn set_pointer(&mut self, to: Reg, address: Address) {
        self.lines((self.platform.printer.set_pointer)(&self.platform.target, to, address, None));
    }

    pub fn symbol(&mut self, name: &str) {
        self.text += &format!(".globl {name}\n.type {name} STT_FUNC\n{name}:\n");
    }

    pub fn print(&mut self, asm: Asm) {
        self.lines([(self.platform.print)(asm)]);
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = String>) {
        self.text.extend(lines.into_iter().map(|line| format!("\t{line}\n")));
    }
}

pub fn address(base: Reg, bytes: i64) -> Address {
    Address { base, offset: Offset { bytes, scalable: 0 } }
}
