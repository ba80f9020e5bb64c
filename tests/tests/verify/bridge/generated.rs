//! Functions from regalloc2's own generator. Whatever Ion allocates, every strategy must.

use std::panic::{self, AssertUnwindSafe};

use arbitrary::Unstructured;
use regalloc2::fuzzing::func::{self as theirs, Options};
use regalloc2::{
    Block, Function, Inst, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos, Output, PReg,
    RegClass,
};
use regdefs::Strategy;
use regdefs::regalloc2::{Allocator, check};

use super::func::{Func, both_check, check_labels, env, their_check};
use crate::rng::Rng;
use crate::seeds;

const EVERY_OPTION: Options = Options {
    reused_inputs: true,
    fixed_regs: true,
    fixed_nonallocatable: true,
    clobbers: true,
    fixed_def_clobbers: true,
    reftypes: true,
    callsite_ish_constraints: true,
    cold_blocks: true,
    ..Options::DEFAULT
};

/// The generator gives up on some bytes, and with every option on it makes most large functions
/// impossible on purpose. Those are tried too, but each seed goes on until Ion has allocated one.
#[test]
fn every_option_on() {
    let env = theirs::machine_env();
    let mut allocators = Strategy::ALL.map(Allocator::new);
    let mut refused = 0;
    let mut insts = 0;
    for seed in seeds(100) {
        let rng = &mut Rng::new(seed);
        loop {
            let most_blocks = rng.pick(&[2, 4, 8, 8, 16, 100]);
            let func = generate(rng, &Options { num_blocks: 1..=most_blocks, ..EVERY_OPTION });
            if compare(&mut allocators, &func, &env, seed, |_| Ok(())) {
                insts += func.num_insts();
                break;
            }
            refused += 1;
        }
    }
    println!("{insts} instructions allocated; Ion refused {refused} more functions");
}

/// Adds what the generator never makes, on fewer registers.
#[test]
fn stack_limit_late_uses_scratch_registers_and_labels() {
    let mut allocators = Strategy::ALL.map(Allocator::new);
    let seeds = seeds(100);
    let mut allocated = 0;
    for seed in seeds.clone() {
        let rng = &mut Rng::new(seed);
        let options = Options { reused_inputs: true, clobbers: true, num_blocks: 1..=10, ..Options::DEFAULT };
        let options = Options { num_uses_per_inst: 0..=3, num_clobbers_per_inst: 0..=4, ..options };
        let func = vary(&generate(rng, &options), rng);
        let mut env = env(rng.pick(&[4, 6, 8]));
        if rng.one_in(2) {
            env.scratch_by_class =
                [RegClass::Int, RegClass::Float, RegClass::Vector].map(|it| Some(PReg::new(31, it)));
        }
        allocated +=
            usize::from(compare(&mut allocators, &func, &env, seed, |it| check_labels(&func, &env, it)));
    }
    assert!(allocated >= seeds.count() / 4, "Ion allocated only {allocated}");
}

fn generate(rng: &mut Rng, options: &Options) -> theirs::Func {
    loop {
        let bytes = Vec::from_iter((0..75 * options.num_blocks.end()).flat_map(|_| rng.word().to_le_bytes()));
        if let Ok(func) = theirs::Func::arbitrary_with_options(&mut Unstructured::new(&bytes), options) {
            return func;
        }
    }
}

/// Gives whether Ion allocates the function.
fn compare(
    allocators: &mut [Allocator],
    func: &(impl Function + std::fmt::Debug),
    env: &MachineEnv,
    seed: u64,
    also: impl Fn(&Output) -> Result<(), String>,
) -> bool {
    // Ion may answer constraints that it cannot meet with a panic.
    let ion = panic::catch_unwind(AssertUnwindSafe(|| regalloc2::run(func, env, &Default::default())));
    let ion = ion.ok().and_then(Result::ok);
    // Ion may put an edge's moves into what its jump clobbers, which both checkers reject.
    let sound = ion.as_ref().filter(|output| their_check(func, env, output).is_ok());
    if let Some(Err(fault)) = sound.map(|output| check(func, env, output)) {
        panic!("seed {seed}: our checker rejects Ion's output: {fault}\n{func:?}");
    }
    for (allocator, strategy) in allocators.iter_mut().zip(Strategy::ALL) {
        let verdict = match allocator.run(func, env) {
            Ok(output) => {
                both_check(func, env, output).and(labels_are_disjoint(output)).and_then(|()| also(output))
            }
            Err(error) if ion.is_some() => Err(format!("{error:?}, but Ion allocates it")),
            Err(_) => Ok(()),
        };
        verdict.unwrap_or_else(|fault| panic!("seed {seed}, {strategy:?}: {fault}\n{func:?}"));
    }
    ion.is_some()
}

fn labels_are_disjoint(output: &Output) -> Result<(), String> {
    let points = output.debug_locations.iter().flat_map(|&(label, from, to, _)| [(label, from), (label, to)]);
    if points.is_sorted() { Ok(()) } else { Err("debug locations overlap or are out of order".into()) }
}

fn vary(original: &impl Function, rng: &mut Rng) -> Func {
    let mut func = Func::default();
    func.named_by_last_slot = rng.one_in(2);
    for block in (0..original.num_blocks()).map(Block::new) {
        let insts = original.block_insns(block);
        for inst in insts.iter().take(insts.len() - 1) {
            let mut operands = original.inst_operands(inst).to_vec();
            let has_reuse = matches!(operands[0].constraint(), OperandConstraint::Reuse(_));
            for operand in operands.iter_mut().filter(|_| !has_reuse) {
                let limit = OperandConstraint::Limit(rng.pick(&[4, 8, 16]));
                let constraint = if rng.one_in(8) {
                    rng.pick(&[OperandConstraint::Stack, limit])
                } else {
                    operand.constraint()
                };
                let is_late = operand.kind() == OperandKind::Use && rng.one_in(8);
                let pos = if is_late { OperandPos::Late } else { operand.pos() };
                *operand = Operand::new(operand.vreg(), constraint, operand.kind(), pos);
            }
            let vreg = operands[0].vreg();
            let start = inst.index() + rng.below(4);
            func.labels.push((vreg, Inst::new(start), Inst::new(start + rng.below(40)), vreg.vreg() as u32));
            func.inst(&operands, original.inst_clobbers(inst));
        }
        let edges = original.block_succs(block).iter().enumerate();
        let edges =
            edges.map(|(edge, to)| (to.index(), original.branch_blockparams(block, insts.last(), edge)));
        func.end(original.block_params(block), &Vec::from_iter(edges));
        if rng.one_in(2) {
            func.with(&[], (0..rng.below(6)).map(|_| PReg::new(rng.below(8), RegClass::Int)).collect());
        }
    }
    func.labels.sort();
    func.finish()
}
