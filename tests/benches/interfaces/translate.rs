//! Translates a corpus function to a bundled machine, in an IR such as a client might have.

use regalloc2::serialize::SerializableFunction;
use regalloc2::{
    self as peer, Function as _, OperandConstraint, OperandKind, OperandPos, PReg, RegClass, VReg,
};
use regdefs::{Access, Block, Builder, Operand, Reg, RegSet, Target, Type, Value};
use regdefs_tests::program::{BlockData, InstData, Program};

/// How the corpus's registers and classes map to a machine.
pub struct Mapping<const W: usize> {
    pub target: Target<W>,
    /// For integers, and for the rest.
    pub types: [Type; 2],
    /// Where a register has no counterpart, its operands go anywhere and its clobbers are dropped.
    pub reg: fn(PReg) -> Option<Reg>,
}

/// Unless it `is_ssa`, each block parameter becomes a value that its predecessors assign by copies.
pub fn program<const W: usize>(source: &SerializableFunction, mapping: &Mapping<W>, is_ssa: bool) -> Program {
    let value = |vreg: &VReg| {
        Value::new(vreg.vreg() as u32, mapping.types[usize::from(vreg.class() != RegClass::Int)])
    };
    let operand = |operand: &peer::Operand| {
        let value = value(&operand.vreg());
        let is_use = operand.kind() == OperandKind::Use;
        let plain = match (is_use, operand.pos()) {
            (true, OperandPos::Early) => Operand::read(value),
            (true, OperandPos::Late) => Operand::read(value).late(),
            (false, OperandPos::Early) => Operand::write(value).early(),
            (false, OperandPos::Late) => Operand::write(value),
        };
        match operand.constraint() {
            OperandConstraint::FixedReg(_) if operand.as_fixed_nonallocatable().is_some() => Operand::fixed(
                Access::Use,
                mapping.target.stack_pointer().expect("each bundled machine has one"),
            ),
            OperandConstraint::FixedReg(preg) => (mapping.reg)(preg).map_or(plain, |reg| plain.at(reg)),
            OperandConstraint::Reuse(input) => plain.tied(input as u16),
            OperandConstraint::Any => plain.or_memory(),
            _ => plain,
        }
    };
    let mut program = Program { constants: vec![None; source.num_vregs()], ..Program::default() };
    for block in (0..source.num_blocks()).map(peer::Block::new) {
        let insts = source.block_insns(block);
        let args = |edge| source.branch_blockparams(block, insts.last(), edge);
        let edges = || source.block_succs(block).iter().enumerate();
        let linked = |vregs: &[VReg]| vregs.iter().filter(|_| is_ssa).map(value).collect();
        program.blocks.push(BlockData {
            params: linked(source.block_params(block)),
            edges: edges().map(|(edge, to)| (Block(to.0), linked(args(edge)))).collect(),
            ..BlockData::default()
        });
        for inst in insts.iter() {
            let is_terminator = inst == insts.last();
            for (edge, &to) in edges().filter(|_| is_terminator && !is_ssa) {
                for (param, arg) in source.block_params(to).iter().zip(args(edge)) {
                    let copy = InstData::new([Operand::write(value(param)), Operand::read(value(arg))]);
                    program.push(block.index(), InstData { is_copy: true, ..copy });
                }
            }
            let set: RegSet<W> = source.inst_clobbers(inst).into_iter().filter_map(mapping.reg).collect();
            let clobbers = if set.is_empty() { Vec::new() } else { set.words().into() };
            let plain = InstData::new(source.inst_operands(inst).iter().map(operand));
            program.push(block.index(), InstData { clobbers, is_terminator, ..plain });
        }
    }
    program
}

/// A translated function, made again through the builder.
pub fn build(program: &Program, ty: Type) -> Builder {
    let mut f = Builder::new();
    program.constants.iter().for_each(|_| _ = f.value(ty));
    (1..program.blocks.len()).for_each(|_| _ = f.block());
    for (number, block) in (0..).zip(&program.blocks) {
        f.switch_to(Block(number));
        f.set_params(block.params.iter().copied());
        for inst in block.insts.iter().map(|inst| &program.insts[inst.0 as usize]) {
            let added = f.inst("op", inst.operands.iter().copied()).clobbers(&inst.clobbers);
            if inst.is_terminator {
                block
                    .edges
                    .iter()
                    .fold(added.terminator(), |branch, (to, args)| branch.to(*to, args.iter().copied()));
            }
        }
    }
    f
}
