//! Gives a program to the allocator: operands with the machine's constraints, and arguments in their places.

use regdefs::{
    Access, Builder, ClientSlot, FrameOptions, FramePointer, Operand, Reg, RegSet, SlotShape, Value,
};

use crate::isa::{Overflow, Platform};
use crate::program::{Code, Kind, LOCAL_CELLS, Program};

/// What to print for an instruction.
#[derive(Clone, Copy)]
pub enum Action {
    Op(Code),
    /// Defines the parameters.
    Enter,
    /// Reads a parameter at this offset from the virtual argument pointer.
    LoadArgument(u32),
}

pub struct Lowered {
    pub seed: u64,
    pub function: Builder,
    /// By instruction.
    pub actions: Vec<Action>,
    pub constants: Vec<(usize, u8)>,
    pub local_align: u32,
    /// Whether the body lowers the stack pointer, as `alloca` does.
    pub dynamic: bool,
    /// The local array comes first.
    client_slots: Vec<ClientSlot>,
}

impl Lowered {
    pub fn options(&self, platform: &Platform) -> FrameOptions<'_> {
        FrameOptions {
            client_slots: &self.client_slots,
            dynamic: self.dynamic,
            frame_pointer: if self.seed % 8 == 1 { FramePointer::Always } else { FramePointer::IfNeeded },
            anchor: platform.anchor,
            base_pointer: platform.named(platform.kept).nth(1).map(|(_, reg)| reg),
            ..FrameOptions::default()
        }
    }

    fn client_slot(&mut self, slot: ClientSlot) -> u32 {
        if !self.client_slots.contains(&slot) {
            self.client_slots.push(slot);
        }
        self.client_slots.iter().position(|&known| known == slot).unwrap() as u32
    }

    fn enter(&mut self, platform: &Platform, params: &[Kind], values: &[Value]) {
        let (mut operands, mut loads) = (Vec::new(), Vec::new());
        for (&value, place) in values.iter().zip(pass(platform, params).0) {
            match place {
                Passed::In(reg) => operands.push(Operand::write(value).at(reg)),
                Passed::OnStack(at) if value.index % 2 == 0 => {
                    operands.push(
                        Operand::write(value).in_client_slot(self.client_slot(ClientSlot::Incoming(at))),
                    );
                }
                Passed::OnStack(at) => loads.push((value, at)),
            }
        }
        self.function.inst("enter", operands);
        self.actions.push(Action::Enter);
        for (value, at) in loads {
            let pointer = Operand::fixed(Access::Use, platform.target.arg_pointer().unwrap());
            self.function.inst("argument", [Operand::write(value), pointer]);
            self.actions.push(Action::LoadArgument(at));
        }
    }
}

/// Of eight seeds, four need no frame pointer. The others ask for one, realign, are dynamic, or do both.
pub fn lower(platform: &Platform, program: &Program) -> Lowered {
    let (seed, target) = (program.seed, &platform.target);
    let local_align = if seed % 4 == 3 { 64 } else { target.stack_align() };
    let local = SlotShape { bytes: 16 * LOCAL_CELLS as u32, align: local_align, scalable: false };
    let mut lowered = Lowered {
        seed,
        function: Builder::new(),
        actions: Vec::new(),
        constants: program.constants.clone(),
        local_align,
        dynamic: matches!(seed % 8, 5 | 7),
        client_slots: vec![ClientSlot::Local(local)],
    };
    let values =
        Vec::from_iter(program.variables.iter().map(|&kind| lowered.function.value(platform.type_of(kind))));
    let values_of = |variables: &[usize]| Vec::from_iter(variables.iter().map(|&variable| values[variable]));
    for &(variable, _) in &program.constants {
        lowered.function.set_constant(values[variable], target.default_class(values[variable].ty));
    }
    let mut blocks = vec![regdefs::Block(0)];
    blocks.extend(program.blocks[1..].iter().map(|_| lowered.function.block()));
    lowered.enter(platform, &program.signature.params, &values);

    let locals = Operand::fixed(Access::Use, target.virtual_frame_pointer().unwrap());
    let result = |operand: Operand| {
        let ty = operand.value.unwrap().ty;
        let is_integer = matches!(platform.kind_of(ty), Kind::Word | Kind::Pair);
        let suits = |&&reg: &&Reg| target.fits(ty).contains(reg) && platform.is_general(reg) == is_integer;
        operand.at(*target.returns().iter().find(suits).unwrap())
    };
    for (block, &id) in program.blocks.iter().zip(&blocks) {
        lowered.function.switch_to(id);
        lowered.function.set_params(values_of(&block.params));
        for op in &block.ops {
            let output = op.output.map(|output| Operand::write(values[output]));
            let inputs = values_of(&op.inputs).into_iter().map(Operand::read);
            let mut operands = Vec::from_iter(output.into_iter().chain(inputs));
            match (op.code, &mut operands[..]) {
                // A pair is loaded in two steps.
                (Code::Fetch(_), [to, _]) => *to = to.early(),
                (Code::Trace, [cursor, _]) => *cursor = Operand::modify(cursor.value.unwrap()),
                (Code::StoreLocal(_) | Code::LoadLocal(_) | Code::Misalignment, _) => operands.push(locals),
                (Code::Extract(half), [_, pair]) | (Code::Insert(half), [pair, _]) => *pair = pair.part(half),
                (Code::Return, [value]) => *value = result(*value),
                (Code::Call(callee), [to, args @ ..]) => {
                    *to = result(*to);
                    for (arg, place) in args.iter_mut().zip(pass(platform, &program.callees[callee].params).0)
                    {
                        *arg = match place {
                            Passed::In(reg) => arg.at(reg),
                            Passed::OnStack(at) => {
                                arg.in_client_slot(lowered.client_slot(ClientSlot::Outgoing(at)))
                            }
                        };
                    }
                }
                (Code::Add | Code::Subtract | Code::ShiftLeft | Code::Multiply, &mut [to, a, b]) => {
                    let b = if matches!(op.code, Code::Add) { b.or_constant() } else { b };
                    operands =
                        (platform.constrain)(op.code, program.variables[op.output.unwrap()], [to, a, b])
                            .into();
                }
                _ => {}
            }
            let inst = lowered.function.inst("op", operands);
            match op.code {
                Code::Copy => inst.copy(),
                Code::Call(_) => inst.call(target.convention()),
                Code::Return => inst.terminator(),
                Code::Branch => block
                    .successors
                    .iter()
                    .fold(inst, |inst, (to, args)| inst.to(blocks[*to], values_of(args))),
                _ => inst,
            };
            lowered.actions.push(Action::Op(op.code));
        }
    }
    lowered
}

pub enum Passed {
    In(Reg),
    OnStack(u32),
}

/// Matches arguments to the description's registers. Also gives the bytes that they take on the stack.
pub fn pass(platform: &Platform, params: &[Kind]) -> (Vec<Passed>, u32) {
    let (target, word) = (&platform.target, platform.bytes(Kind::Word) as u32);
    let (general, floating): (Vec<Reg>, Vec<Reg>) =
        target.args().iter().partition(|&&reg| platform.is_general(reg));
    let (mut taken, mut stack, mut places) = (RegSet::<2>::default(), platform.home_bytes, Vec::new());
    for (position, &kind) in params.iter().enumerate() {
        let (ty, is_integer) = (platform.type_of(kind), matches!(kind, Kind::Word | Kind::Pair));
        let mut take = |list: &[Reg], fills_gaps: bool| {
            let found =
                (0..list.len()).find(|&at| target.fits(ty).contains(list[at]) && !taken.contains(list[at]));
            let gone = found
                .map_or(0..list.len(), |at| if fills_gaps { at } else { 0 }..at + target.span(ty, list[at]));
            list[gone].iter().for_each(|&reg| taken.insert(reg));
            found.map(|at| list[at])
        };
        let list = if is_integer { &general } else { &floating };
        let is_packed = matches!(platform.overflow, Overflow::AllButVectors) && kind != Kind::Vector;
        let reg = match platform.overflow {
            _ if is_packed => None,
            Overflow::ByPosition => list.get(position).copied(),
            Overflow::ToStack | Overflow::AllButVectors => take(list, !is_integer),
            Overflow::ToGeneral => take(list, false).or_else(|| take(&general, false)),
        };
        places.push(reg.map_or_else(
            || {
                let shape = target.slot_shape(ty);
                let at = stack.next_multiple_of(if is_packed { word } else { shape.align });
                stack = at + shape.bytes.max(word);
                Passed::OnStack(at)
            },
            Passed::In,
        ));
    }
    (places, stack)
}
