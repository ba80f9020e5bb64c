//! Gives a program to the allocator: operands with the machine's constraints, and calls from their signatures.

use std::collections::HashMap;

use regdefs::{
    AbiOp, Block, Builder, Calls, ClientSlot, FrameOptions, FramePointer, Inst, Operand, Signature,
    SlotShape, Value,
};

use crate::platforms::Platform;
use crate::program::{Code, Kind, LOCAL_CELLS, Op, Program};

pub const CELL_BYTES: u32 = 16;

pub struct Lowered {
    pub seed: u64,
    pub function: Builder,
    /// What an instruction does, where its [`AbiOp`] does not tell.
    pub codes: HashMap<Inst, Code>,
    /// The order in which to emit the blocks. It is random, so that code with and without a frame alternates.
    pub order: Vec<Block>,
    pub local_align: u32,
    /// Whether the body lowers the stack pointer, as `alloca` does.
    pub dynamic: bool,
    /// The client slot of the local array.
    locals: u32,
}

/// Of eight seeds, four need no frame pointer. The others ask for one, realign, are dynamic, or do both.
/// One in seven has a frame of several pages.
pub fn lower<const W: usize>(platform: &Platform<W>, program: &Program) -> Lowered {
    let seed = program.seed;
    let target = &platform.target;
    let mut function = Builder::new();
    let local_align = if seed % 4 == 3 { 64 } else { target.stack_align() };
    let bytes = if seed % 7 == 6 { 40_000 } else { CELL_BYTES * LOCAL_CELLS as u32 };
    let locals =
        function.client_slot(ClientSlot::Local(SlotShape { bytes, align: local_align, scalable: false }));

    let values = Vec::from_iter(program.variables.iter().map(|&kind| function.value(platform.type_of(kind))));
    let values_of = |variables: &[usize]| Vec::from_iter(variables.iter().map(|&variable| values[variable]));
    for &(variable, number) in &program.constants {
        function.set_constant(values[variable], target.default_class(values[variable].ty));
        function.set_constant_bits(values[variable], number.into());
    }
    let mut blocks = vec![Block(0)];
    blocks.extend(program.blocks[1..].iter().map(|_| function.block()));
    let mut order = blocks.clone();
    fastrand::Rng::with_seed(seed).shuffle(&mut order[1..]);

    let params = platform.types(&program.signature.params);
    let results = [platform.type_of(program.signature.result)];
    let entry =
        function.add_entry(target, Signature::new(&params, &results), &values[..params.len()]).unwrap();
    let dynamic = matches!(seed % 8, 5 | 7);
    let mut lowered = Lowered { seed, function, codes: HashMap::new(), order, local_align, dynamic, locals };
    for (block, &id) in program.blocks.iter().zip(&blocks) {
        lowered.function.switch_to(id);
        lowered.function.set_params(values_of(&block.params));
        for Op { code, output, inputs } in &block.ops {
            let outputs = values_of(output.as_slice());
            let inputs = values_of(inputs);
            let inst = match *code {
                Code::Return => lowered.function.add_return(&entry, &inputs).unwrap(),
                Code::Call(callee) => {
                    let params = platform.types(&program.callees[callee].params);
                    let results = [outputs[0].ty];
                    let signature = Signature::new(&params, &results);
                    lowered.function.add_call(target, signature, &[], &inputs, &outputs).unwrap()
                }
                Code::Branch | Code::Jump => {
                    // The entry's comes first, and destroys nothing that must be saved.
                    let (template, destroyed) = match code {
                        Code::Branch => platform.branches[id.0 as usize % platform.branches.len()],
                        _ => ("jump", None),
                    };
                    let inst = lowered.function.inst(template, inputs.into_iter().map(Operand::read));
                    let inst = inst.clobbers_regs(destroyed);
                    block
                        .successors
                        .iter()
                        .fold(inst, |inst, (to, args)| inst.to(blocks[*to], values_of(args)))
                        .id()
                }
                _ => lowered.operation(platform, *code, &outputs, &inputs),
            };
            lowered.codes.insert(inst, *code);
        }
    }
    lowered
}

impl Lowered {
    pub fn options<const W: usize>(&self, platform: &Platform<W>) -> FrameOptions<'_> {
        FrameOptions {
            dynamic: self.dynamic,
            frame_pointer: if self.seed % 8 == 1 { FramePointer::Always } else { FramePointer::IfNeeded },
            base_pointer: platform.named(platform.kept).nth(1).map(|(_, reg)| reg),
            red_zone: true,
            ..self.function.frame_options()
        }
    }

    fn operation<const W: usize>(
        &mut self,
        platform: &Platform<W>,
        code: Code,
        outputs: &[Value],
        inputs: &[Value],
    ) -> Inst {
        let writes = outputs.iter().copied().map(Operand::write);
        let mut operands = Vec::from_iter(writes.chain(inputs.iter().copied().map(Operand::read)));
        if matches!(code, Code::StoreLocal(_) | Code::LoadLocal(_) | Code::Misalignment) {
            operands.push(Operand::read(self.address_of_locals(platform)));
        }
        let mut template = String::new();
        match (code, &mut operands[..]) {
            (Code::Copy, _) => return self.function.copy(outputs[0], inputs[0]),
            // A pair is loaded in two steps.
            (Code::Fetch(_) | Code::LoadLocal(_), [to, _]) => *to = to.early(),
            (Code::Misalignment, [to, _]) => {
                *to = to.tied(1);
                template = platform.mask.replace("MASK", &(self.local_align - 1).to_string());
            }
            (Code::Trace, [cursor, _]) => *cursor = Operand::modify(inputs[0]),
            (Code::Extract(half), [_, pair]) | (Code::Insert(half), [pair, _]) => *pair = pair.part(half),
            (Code::Add | Code::Subtract | Code::ShiftLeft | Code::Multiply, &mut [to, a, b]) => {
                let kind = platform.kind_of(outputs[0].ty);
                operands = (platform.constrain)(code, kind, [to, a, b]).into();
                template = if kind == Kind::Pair && !matches!(code, Code::Multiply) {
                    let word = (platform.compute)(code, Kind::Word);
                    [" part 0}", " part 1}"].map(|part| word.replace('}', part)).join("; ")
                } else {
                    (platform.compute)(code, kind)
                };
            }
            _ => {}
        }
        self.function.inst(&template, operands).id()
    }

    fn address_of_locals<const W: usize>(&mut self, Platform { target, .. }: &Platform<W>) -> Value {
        let address = self.function.value(target.pointer_type());
        if self.seed % 16 < 11 {
            self.function.set_address(address, self.locals);
        } else {
            self.function.new_inst(AbiOp::Address(self.locals), &[Operand::write(address)]);
        }
        address
    }
}
