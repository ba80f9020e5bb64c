//! Prints an allocated function as assembly, and the two routines that watch it.

use regdefs::{Address, Allocation, Block, Edit, Frame, Function, Inst, Place, Step, Type};

use crate::isa::{Asm, At, Platform};
use crate::lower::{Action, Lowered};
use crate::program::{Code, Kind};

/// The function, and `guard_NAME`, through which the driver calls it.
pub fn function(
    platform: &Platform,
    name: &str,
    lowered: &Lowered,
    allocation: &Allocation,
    frame: &Frame,
) -> String {
    let mut emitter = Emitter { out: Printer::new(platform), name, lowered, allocation, frame };
    emitter.prologue();
    for block in (0..lowered.function.block_count() as u32).map(Block) {
        emitter.out.label(&format!(".L{name}_{block}"));
        for step in allocation.steps(&lowered.function, block) {
            match step {
                Step::Edit(edit) => emitter.edit(edit),
                Step::Inst(inst) => emitter.inst(block, inst),
            }
        }
    }
    emitter.out.guard(name);
    emitter.out.text
}

/// Starts the file with `scramble`, which every callee calls. It destroys all that the ABI allows.
pub fn scramble(platform: &Platform) -> String {
    let (mut out, base) = (Printer::new(platform), platform.scratch[0]);
    out.text += platform.header;
    out.symbol("scramble");
    out.print(Asm::AddressOf(base, "junk"));
    for (kind, reg) in platform.named(platform.destroyed) {
        out.transfer(kind, At::Reg(reg), At::Memory(base, 0));
    }
    out.text += platform.destroy_halves;
    out.print(Asm::Return);
    out.text
}

pub fn type_of(edit: &Edit) -> Type {
    match *edit {
        Edit::Move { ty, .. } | Edit::Load { ty, .. } | Edit::Store { ty, .. } => ty,
        Edit::Remat { value, .. } => value.ty,
    }
}

struct Emitter<'a> {
    out: Printer<'a>,
    name: &'a str,
    lowered: &'a Lowered,
    allocation: &'a Allocation,
    frame: &'a Frame,
}

impl Emitter<'_> {
    fn prologue(&mut self) {
        let (platform, size) = (self.out.platform, self.frame.size.bytes);
        let (sp, scratch) = (platform.stack_pointer(), platform.scratch[0]);
        self.out.symbol(self.name);
        self.out.print(Asm::Offset(sp, sp, -size));
        for (kind, reg, memory) in self.saves() {
            self.out.transfer(kind, memory, reg);
        }
        if let Some((fp, offset)) = self.frame.frame_pointer {
            self.out.print(Asm::Offset(fp, sp, size + offset.bytes));
        }
        if let Some(align) = self.frame.realign {
            self.out.print(Asm::Offset(scratch, sp, 0));
            self.out.print(Asm::Mask(scratch, -i64::from(align)));
            self.out.print(Asm::Offset(sp, scratch, 0));
        }
        if let Some(base) = self.frame.base_pointer {
            self.out.print(Asm::Offset(base, sp, 0));
        }
        if self.lowered.dynamic {
            self.out.print(Asm::Offset(sp, sp, -16 * (1 + self.lowered.seed as i64 % 15)));
        }
    }

    fn epilogue(&mut self) {
        let (sp, size) = (self.out.platform.stack_pointer(), self.frame.size.bytes);
        if self.lowered.dynamic || self.frame.realign.is_some() {
            let (fp, offset) = self.frame.frame_pointer.unwrap();
            self.out.print(Asm::Offset(sp, fp, -(size + offset.bytes)));
        }
        for (kind, reg, memory) in self.saves() {
            self.out.transfer(kind, reg, memory);
        }
        self.out.print(Asm::Offset(sp, sp, size));
        self.out.print(Asm::Return);
    }

    fn saves(&self) -> Vec<(Kind, At, At)> {
        let platform = self.out.platform;
        let saves = self.frame.saves.iter().map(|(save, offset)| {
            let kind = match save.bits {
                _ if platform.is_general(save.reg) => Kind::Word,
                32 => Kind::Single,
                64 => Kind::Double,
                _ => Kind::Vector,
            };
            (
                kind,
                At::Reg(save.reg),
                At::Memory(platform.stack_pointer(), self.frame.size.bytes + offset.bytes),
            )
        });
        saves.collect()
    }

    fn inst(&mut self, block: Block, inst: Inst) {
        let at = Vec::from_iter(self.allocation.places(inst).iter().map(|&place| self.locate(place)));
        let value = |position| self.lowered.function.operands(inst).nth(position).unwrap().value.unwrap();
        let platform = self.out.platform;
        let kind = |position| platform.kind_of(value(position).ty);
        let virtual_pointer = || memory(self.frame.eliminate(at[1].reg()).unwrap());
        let code = match self.lowered.actions[inst.0 as usize] {
            Action::Enter => return,
            Action::LoadArgument(offset) => {
                return self.out.transfer(kind(0), at[0], virtual_pointer().plus(offset.into()));
            }
            Action::Op(code) => code,
        };
        match code {
            Code::Fetch(cell) => self.out.transfer(kind(0), at[0], At::Memory(at[1].reg(), 16 * cell as i64)),
            Code::Trace => {
                self.out.transfer(kind(1), At::Memory(at[0].reg(), 0), at[1]);
                self.out.print(Asm::Offset(at[0].reg(), at[0].reg(), 16));
            }
            Code::StoreLocal(cell) => {
                self.out.transfer(kind(0), virtual_pointer().plus(16 * cell as i64), at[0])
            }
            Code::LoadLocal(cell) => {
                self.out.transfer(kind(0), at[0], virtual_pointer().plus(16 * cell as i64))
            }
            Code::Misalignment => {
                let At::Memory(base, offset) = virtual_pointer() else { unreachable!() };
                self.out.print(Asm::Offset(at[0].reg(), base, offset));
                self.out.print(Asm::Mask(at[0].reg(), i64::from(self.lowered.local_align) - 1));
            }
            Code::Copy => self.out.transfer(kind(0), at[0], at[1]),
            Code::Extract(_) | Code::Insert(_) => self.out.transfer(Kind::Word, at[0], at[1]),
            Code::Add | Code::Subtract if kind(0) == Kind::Pair => {
                for half in 0..2 {
                    self.out.print(Asm::Compute(
                        code,
                        Kind::Word,
                        [0, 1, 2].map(|n| platform.half(at[n], half)),
                    ));
                }
            }
            Code::Add | Code::Subtract | Code::ShiftLeft | Code::Multiply => {
                self.out.print(Asm::Compute(code, kind(0), [at[0], at[1], at[2]]));
            }
            Code::Call(callee) => self.out.print(Asm::Call(&format!("callee{}_{callee}", self.lowered.seed))),
            Code::Branch => {
                let taken = format!(".L{}_{inst}", self.name);
                self.out.print(Asm::BranchIfLess(at[0].reg(), at[1].reg(), &taken));
                self.edge(block, 1);
                self.out.label(&taken);
                self.edge(block, 0);
            }
            Code::Return => self.epilogue(),
        }
    }

    fn edge(&mut self, block: Block, successor: usize) {
        self.allocation.on_edge(block, successor).iter().for_each(|&edit| self.edit(edit));
        let to = self.lowered.function.successors(block).nth(successor).unwrap();
        self.out.print(Asm::Jump(&format!(".L{}_{to}", self.name)));
    }

    fn edit(&mut self, edit: Edit) {
        let (to, from) = match edit {
            Edit::Move { from, to, .. } => (Place::Reg(to), Place::Reg(from)),
            Edit::Load { from, to, .. } => (Place::Reg(to), Place::Slot(from)),
            Edit::Store { from, to, .. } => (Place::Slot(to), Place::Reg(from)),
            Edit::Remat { value, to } => (Place::Reg(to), Place::Constant(value.index)),
        };
        self.out.transfer(self.out.platform.kind_of(type_of(&edit)), self.locate(to), self.locate(from));
    }

    fn locate(&self, place: Place) -> At {
        match place {
            Place::Reg(reg) => At::Reg(reg),
            Place::Slot(slot) => memory(self.frame.slot(slot).unwrap()),
            Place::Constant(value) => At::Constant(
                self.lowered.constants.iter().find(|constant| constant.0 == value as usize).unwrap().1,
            ),
            Place::Nowhere => unreachable!("a deleted copy is no step"),
        }
    }
}

fn memory(address: Address) -> At {
    At::Memory(address.base, address.offset.bytes)
}

struct Printer<'a> {
    platform: &'a Platform,
    text: String,
}

impl<'a> Printer<'a> {
    fn new(platform: &'a Platform) -> Self {
        Self { platform, text: String::new() }
    }

    /// Fills the callee-saved registers from `before`, calls the function, and records them in `after`.
    /// It keeps its own state off the stack, so that arguments there pass through.
    fn guard(&mut self, name: &str) {
        let (platform, [base, spare]) = (self.platform, self.platform.scratch);
        let kept = Vec::from_iter(platform.named(platform.kept));
        let cell = |at: usize| At::Memory(base, 16 * at as i64);
        let exchange = |out: &mut Self, store: &str, load: &str| {
            out.print(Asm::AddressOf(base, store));
            kept.iter().enumerate().for_each(|(at, &(kind, reg))| out.transfer(kind, cell(at), At::Reg(reg)));
            let (_, stored) = kept[0];
            out.print(Asm::Offset(stored, platform.stack_pointer(), 0));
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

    /// A value in two general registers goes half by half, unless the other end is one register.
    fn transfer(&mut self, kind: Kind, to: At, from: At) {
        let platform = self.platform;
        let has_halves = |at| !matches!(at, At::Reg(reg) if !platform.is_general(reg));
        if platform.bytes(kind) > platform.bytes(Kind::Word) && has_halves(to) && has_halves(from) {
            for half in 0..2 {
                self.print(Asm::Transfer(Kind::Word, platform.half(to, half), platform.half(from, half)));
            }
        } else {
            self.print(Asm::Transfer(kind, to, from));
        }
    }

    fn symbol(&mut self, name: &str) {
        self.text += &format!(".globl {name}\n.type {name} STT_FUNC\n{name}:\n");
    }

    fn label(&mut self, name: &str) {
        self.text += &format!("{name}:\n");
    }

    fn print(&mut self, asm: Asm) {
        self.text += &format!("\t{}\n", (self.platform.print)(asm));
    }
}
