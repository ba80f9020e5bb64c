//! Gives a program to the allocator: operands with the machine's constraints, and calls from their signatures.

use std::collections::HashMap;

use regdefs::{
    AbiOp, Access, Block, Builder, Calls, ClientSlot, FrameOptions, FramePointer, Inst, Operand, Signature,
    SlotShape, Value,
};

use crate::platforms::Platform;
use crate::program::{Code, LOCAL_CELLS, Op, Program};

pub const CELL_BYTES: u32 = 16;

pub struct Lowered {
    pub seed: u64,
    pub function: Builder,
    /// What an instruction does, where its [`AbiOp`] does not tell.
    pub codes: HashMap<Inst, Code>,
    pub constants: HashMap<u32, u8>,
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
pub fn lower(platform: &Platform, program: &Program) -> Lowered {
    let (seed, target, mut function) = (program.seed, &platform.target, Builder::new());
    let local_align = if seed % 4 == 3 { 64 } else { target.stack_align() };
    let bytes = if seed % 7 == 6 { 40_000 } else { CELL_BYTES * LOCAL_CELLS as u32 };
    let locals =
        function.client_slot(ClientSlot::Local(SlotShape { bytes, align: local_align, scalable: false }));

    let values = Vec::from_iter(program.variables.iter().map(|&kind| function.value(platform.type_of(kind))));
    let values_of = |variables: &[usize]| Vec::from_iter(variables.iter().map(|&variable| values[variable]));
    for &(variable, _) in &program.constants {
        function.set_constant(values[variable], target.default_class(values[variable].ty));
    }
    let constants =
        program.constants.iter().map(|&(variable, number)| (values[variable].index, number)).collect();
    let mut blocks = vec![Block(0)];
    blocks.extend(program.blocks[1..].iter().map(|_| function.block()));
    let mut order = blocks.clone();
    fastrand::Rng::with_seed(seed).shuffle(&mut order[1..]);

    let (params, results) =
        (platform.types(&program.signature.params), [platform.type_of(program.signature.result)]);
    let entry =
        function.add_entry(target, Signature::new(&params, &results), &values[..params.len()]).unwrap();
    let (codes, dynamic) = (HashMap::new(), matches!(seed % 8, 5 | 7));
    let mut lowered = Lowered { seed, function, codes, constants, order, local_align, dynamic, locals };
    for (block, &id) in program.blocks.iter().zip(&blocks) {
        lowered.function.switch_to(id);
        lowered.function.set_params(values_of(&block.params));
        for Op { code, output, inputs } in &block.ops {
            let (outputs, inputs) = (values_of(output.as_slice()), values_of(inputs));
            let inst = match *code {
                Code::Return => lowered.function.add_return(&entry, &inputs).unwrap(),
                Code::Call(callee) => {
                    let (params, results) =
                        (platform.types(&program.callees[callee].params), [outputs[0].ty]);
                    let signature = Signature::new(&params, &results);
                    lowered.function.add_call(target, signature, &[], &inputs, &outputs).unwrap()
                }
                Code::Branch | Code::Jump => {
                    let inst = lowered.function.inst("branch", inputs.into_iter().map(Operand::read));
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
    pub fn options(&self, platform: &Platform) -> FrameOptions<'_> {
        FrameOptions {
            dynamic: self.dynamic,
            frame_pointer: if self.seed % 8 == 1 { FramePointer::Always } else { FramePointer::IfNeeded },
            base_pointer: platform.named(platform.kept).nth(1).map(|(_, reg)| reg),
            red_zone: true,
            ..self.function.frame_options()
        }
    }

    fn operation(&mut self, platform: &Platform, code: Code, outputs: &[Value], inputs: &[Value]) -> Inst {
        let writes = outputs.iter().copied().map(Operand::write);
        let mut operands = Vec::from_iter(writes.chain(inputs.iter().copied().map(Operand::read)));
        if matches!(code, Code::StoreLocal(_) | Code::LoadLocal(_) | Code::Misalignment) {
            operands.push(Operand::read(self.address_of_locals(platform)));
        }
        match (code, &mut operands[..]) {
            (Code::Copy, _) => return self.function.copy(outputs[0], inputs[0]),
            // A pair is loaded in two steps.
            (Code::Fetch(_) | Code::LoadLocal(_), [to, _]) => *to = to.early(),
            (Code::Misalignment, [to, _]) => *to = to.tied(1),
            (Code::Trace, [cursor, _]) => *cursor = Operand::modify(inputs[0]),
            (Code::Extract(half), [_, pair]) | (Code::Insert(half), [pair, _]) => *pair = pair.part(half),
            (Code::Add | Code::Subtract | Code::ShiftLeft | Code::Multiply, &mut [to, a, b]) => {
                let b = if matches!(code, Code::Add) { b.or_constant() } else { b };
                operands = (platform.constrain)(code, platform.kind_of(outputs[0].ty), [to, a, b]).into();
            }
            _ => {}
        }
        self.function.inst("op", operands).id()
    }

    fn address_of_locals(&mut self, Platform { target, .. }: &Platform) -> Value {
        let address = self.function.value(target.pointer_type());
        // Naming this register keeps the instruction where the frame stands.
        let frame = Operand::fixed(Access::Use, target.virtual_frame_pointer().unwrap());
        self.function.new_inst(AbiOp::Address(self.locals), &[Operand::write(address), frame]);
        address
    }
}
