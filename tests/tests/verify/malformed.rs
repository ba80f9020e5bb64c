//! Malformed input gets an error that names the place, and the allocator still works afterwards.

use regdefs::{
    Access, Allocation, Allocator, Block, Class, Constraint, Convention, Error, FrameOptions, Function,
    HomeAccess, Inst, Locations, Operand, Reg, Safepoint, Site, Strategy, Target, Type, Value, check,
    picture, text,
};

use crate::case::Case;
use crate::program::{BlockData, InstData, Program};
use crate::rng::Rng;
use crate::targets::{TOY, for_each_seed, toy::types};

/// Gives the error, which is the same under every strategy.
#[track_caller]
fn refusal(function: &impl Function) -> Error {
    let sound =
        Program::of(&text::parse(&TOY, "%a:i32, %b:i64 = op\ncall %a\nret %a @r0, %b").unwrap().function);
    let errors = Strategy::ALL.map(|strategy| {
        let mut allocator = Allocator::new(strategy);
        let before = allocator.run(&TOY, &sound).unwrap().clone();
        let error = allocator.run(&TOY, function).expect_err("it allocates");
        assert_eq!(allocator.run(&TOY, &sound), Ok(&before));
        assert_eq!(check(&TOY, &sound, &before), Ok(()));
        error
    });
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    errors[0].clone()
}

#[track_caller]
fn refused(cases: &[(&str, &str)], is_kind: impl Fn(&Error) -> bool) {
    for (source, site) in cases {
        let error = refusal(&Program::of(
            &text::parse(&TOY, source).unwrap_or_else(|mistake| panic!("{mistake}\n{source}")).function,
        ));
        assert!(is_kind(&error) && error.to_string().starts_with(site), "{source}\n{error}");
    }
}

#[test]
fn a_value_that_is_defined_nowhere() {
    let cases = [
        ("nop\nret %a:i32", "inst1, operand 0: %0"),
        ("jump -> next(%a:i32)\nnext(%b:i32):\nret %b", "block0, edge 0: %0"),
        ("%b:i32 = copy %a:i32\nret", "inst0, operand 1: %1"),
        ("ret\ndead:\nret %a:i32", "inst1, operand 0: %0"),
    ];
    refused(&cases, |error| matches!(error, Error::Undefined { .. }));
}

#[test]
fn a_type_that_does_not_fit() {
    let cases = [
        ("%a:i32 in VEC = op\nret", "inst0, operand 0"),
        ("%a:i32 = op\nret %a @zero", "inst1, operand 0"),
        ("%a:i64 = op\nret %a @r5", "inst1, operand 0"),
        ("%a:i64 = op\nret %a part 2", "inst1, operand 0"),
        (".const %a:f64 in LOW\nret %a", "inst0, operand 0"),
    ];
    refused(&cases, |error| matches!(error, Error::DoesNotFit { .. } | Error::Malformed { .. }));
}

#[test]
fn a_broken_rule_of_blocks() {
    let cases = [
        ("nop", "block0"),
        ("jump -> next\nnext:", "block1"),
        ("ret\nret", "inst1"),
        ("%a:i32 = op\njump -> next(%a, %a)\nnext(%b:i32):\nret", "block0, edge 0"),
        ("jump -> next\nnext(%b:i32):\nret", "block0, edge 0"),
        ("%a:i8 = op\njump -> next(%a)\nnext(%b:i32):\nret", "block0, edge 0"),
        ("%a:i32 = op\njump -> next(%a, %a)\nnext(%b:i32, %b):\nret", "block1, parameter 1"),
        (".const %b:i32\njump -> next(%b)\nnext(%b):\nret", "block1, parameter 0"),
        ("entry(%a:i32):\nret", "block0"),
    ];
    refused(&cases, |error| matches!(error, Error::Malformed { .. }));
}

#[test]
fn a_broken_rule_of_operands() {
    let cases = [
        "op @r0",
        "%b:i32 tied 0 = op %a",
        "%b:i32 tied 1 = op %a late",
        "%b:i32 tied 1 = op mod %a",
        "%b:i32 tied 1 = op @sp",
        "%b:i32 tied 1 = op %p part 0",
        "%b:i32 tied 2, %c:i32 tied 2 = op %a",
        "%b:i8 tied 1 = op %a @sp",
        "op %a tied 1, %a",
        "op %p part 0 in memory",
        "op %p part 0 or memory",
        "%p part 0 tied 1 = op %a",
        "op %p part 0 commutes 1, %p",
        "op %a commutes 1, %p",
        "op %a commutes 0",
        "op %a commutes 1, def %b:i32",
        "op mod %k",
        "%k part 0 = op",
        "%k part 0 fresh = op",
        "%b:i32 = copy %a, %a",
        "copy %a",
        "%b:i32 = copy %a !clobbers(r0)",
        "%b:i32 = copy %a !call",
        "%b:i32 = copy %a -> next\nnext:",
    ];
    for case in cases {
        let source = format!(".const %k:i64\n%a:i32, %p:i64 = op\n{case}\nret");
        refused(&[(&source, "inst1")], |error| matches!(error, Error::Malformed { .. }));
    }
}

#[test]
fn operands_that_cannot_all_be_placed() {
    let cases = [("%a:i32, %b:i32 = op\nret %a @r1, %b @r1", "inst1: operands [0, 1]")];
    refused(&cases, |error| matches!(error, Error::Unplaceable { .. }));
}

/// One block that writes a value and ends by reading it.
fn smallest() -> Program {
    let mut program =
        Program { blocks: vec![BlockData::default()], constants: vec![None], ..Program::default() };
    let value = Value::new(0, types::I32);
    program.push(0, InstData::new([Operand::write(value)]));
    program.push(0, InstData { is_terminator: true, ..InstData::new([Operand::read(value)]) });
    program
}

#[test]
fn a_number_that_is_out_of_range() {
    fn read(program: &mut Program) -> &mut Operand {
        &mut program.insts[1].operands[0]
    }
    type Damage = fn(&mut Program);
    let cases: [(Damage, &str); 14] = [
        (|it| it.entry = 1, "the function"),
        (|it| it.blocks.clear(), "the function"),
        (|it| it.blocks[0].insts[0] = Inst(2), "block0"),
        (|it| it.blocks[0].insts.insert(0, Inst(0)), "inst0"),
        (|it| it.blocks[0].edges.push((Block(1), vec![])), "block0, edge 0"),
        (|it| read(it).value = Some(Value::new(1, types::I32)), "inst1, operand 0"),
        (|it| read(it).value = Some(Value::new(0, types::I8)), "inst1, operand 0"),
        (|it| read(it).value = Some(Value::new(0, Type::from_index(99))), "inst1, operand 0"),
        (|it| read(it).constraint = Constraint::Class(Class::from_index(99)), "inst1, operand 0"),
        (|it| read(it).constraint = Constraint::Reg(Reg::from_index(99)), "inst1, operand 0"),
        (|it| *read(it) = read(it).commutes_with(9), "inst1, operand 0"),
        (|it| it.insts[0].operands[0].constraint = Constraint::Tied(9), "inst0, operand 0"),
        (|it| it.insts[0].call = Some(Convention::from_index(99)), "inst0"),
        (|it| it.constants[0] = Some(Class::from_index(99)), "inst0, operand 0"),
    ];
    for (index, (damage, site)) in cases.into_iter().enumerate() {
        let mut program = smallest();
        damage(&mut program);
        let error = refusal(&program);
        assert!(error.to_string().starts_with(site), "case {index}: {error}");
    }
}

#[test]
fn the_checker_reads_the_constraints_of_a_deleted_copy() {
    let mut program =
        Program::of(&text::parse(&TOY, "%a:i32 = op\n%b:i32 = copy %a\nret %b").unwrap().function);
    let allocation = Allocator::default().run(&TOY, &program).unwrap().clone();
    assert!(allocation.is_deleted(Inst(1)));
    program.insts[1].operands[0].constraint = Constraint::Reg(Reg::from_index(2000));
    let fault = check(&TOY, &program, &allocation).unwrap_err().to_string();
    assert!(fault.contains("inst1, operand 0") && fault.contains("no such register"), "{fault}");
}

#[test]
fn a_size_past_a_limit() {
    let mut program = smallest();
    program.insts[1].operands = program.insts[1].operands.repeat(100_000);
    assert!(matches!(refusal(&program), Error::TooLarge { site: Site::Inst(Inst(1)), .. }));

    /// Claims these numbers of blocks, instructions and values.
    struct Boast([usize; 3]);
    impl Function for Boast {
        fn block_count(&self) -> usize {
            self.0[0]
        }
        fn inst_count(&self) -> usize {
            self.0[1]
        }
        fn value_count(&self) -> usize {
            self.0[2]
        }
        fn insts(&self, _: Block) -> impl Iterator<Item = Inst> {
            [Inst(0)].into_iter()
        }
        fn successors(&self, _: Block) -> impl Iterator<Item = Block> {
            [].into_iter()
        }
        fn operands(&self, _: Inst) -> impl Iterator<Item = Operand> {
            [].into_iter()
        }
        fn is_terminator(&self, _: Inst) -> bool {
            true
        }
    }
    for boast in [[usize::MAX, 1, 1], [1, usize::MAX, 1], [1, 1, usize::MAX]].map(Boast) {
        assert!(matches!(refusal(&boast), Error::TooLarge { site: Site::Function, .. }));
        assert!(check(&TOY, &boast, &Default::default()).is_err());
        assert!(picture(&TOY, &boast, &Default::default()).is_err());
    }
}

/// Whatever is still accepted must also be allocated rightly.
#[test]
fn mutated_functions_never_panic() {
    for_each_seed!(400, |Trial { target, generator, seed, judge, .. }| {
        let mut program = generator.sound().case().program;
        let stale = judge.allocators[0].1.run(target, &program).cloned().unwrap_or_default();
        mutate(target, &mut program, seed);
        if const { crate::tools::are_built_for(W) } {
            offer_to_tools(target, &program, &stale)?;
        }
        judge.judge(target, &Case { may_be_refused: true, ..Case::of(program) }, seed).map(drop)
    });
}

#[test]
fn mutated_functions_of_emulators_never_panic() {
    for_each_seed!(264, |Trial { target, generator, seed, judge, .. }| {
        let mut program = generator.sound().case().program;
        let rng = &mut Rng::new(!seed);
        let stale = judge.allocators[0].1.run(target, &program).cloned().unwrap_or_default();
        let value = rng.below(program.constants.len() + 1) as u32;
        let block = rng.choose(&mut program.blocks).expect("there is a block");
        let inst = if rng.one_in(2) { block.insts.last().copied() } else { rng.choose(block.insts.clone()) };
        let inst = &mut program.insts[inst.expect("a block has a terminator").0 as usize];
        let position = rng.below(4) as u16;
        let has_part = inst.operands.iter().any(|it| it.part_offset().is_some());
        match (rng.below(10), rng.choose(&mut inst.operands)) {
            (0, _) => _ = program.homes.insert(value, rng.below(6) as u32),
            (1, _) => _ = program.references.insert(value),
            (2, _) if !has_part => inst.home_access = HomeAccess::Writes,
            (3, _) if !has_part => inst.safepoint = Some(Safepoint::SlotsOrRegisters),
            (4, Some(it)) => *it = it.on_successor(position),
            (5, Some(it)) => *it = it.prefers_tie(position, 9),
            (6, Some(it)) => *it = it.or_memory_alone(),
            _ => block.unsplittable.extend(0..block.edges.len()),
        }
        if const { crate::tools::are_built_for(W) } {
            offer_to_tools(target, &program, &stale)?;
        }
        judge.judge(target, &Case { may_be_refused: true, ..Case::of(program) }, seed).map(drop)
    });
}

/// `stale` was made before the function was mutated, so it is nearly right, and takes the tools far.
fn offer_to_tools<const W: usize>(
    target: &Target<W>,
    program: &Program,
    stale: &Allocation,
) -> Result<(), String> {
    let locations = Locations::new(target, program, stale);
    let drawn = picture(target, program, stale);
    if check(target, program, stale).is_ok() {
        locations.and(drawn).map_err(|fault| fault.to_string())?;
    }
    _ = text::print(target, program, Some(stale)).to_string();
    let mut allocator = Allocator::default();
    if allocator.run(target, program).is_ok() {
        return Ok(());
    }
    let value = Value::new(0, Type::from_index(0));
    let refusals = [
        allocator.explain(target, program, value).is_err(),
        allocator.schedule(target, program, []).is_err(),
        allocator.run_with_frame(target, program, &FrameOptions::default()).is_err(),
    ];
    if refusals == [true; 3] { Ok(()) } else { Err(format!("not all tools refuse it: {refusals:?}")) }
}

pub fn mutate<const W: usize>(target: &Target<W>, program: &mut Program, seed: u64) {
    let machine = target.machine();
    let rng = &mut Rng::new(!seed);
    let number =
        |rng: &mut Rng, count: usize| if rng.one_in(12) { u32::MAX as usize } else { rng.below(count + 1) };
    for _ in 0..1 + rng.below(2) {
        let mentioned = program.insts.iter().flat_map(|inst| &inst.operands).filter_map(|it| it.value);
        let known = rng.choose(mentioned).filter(|_| !rng.one_in(8));
        let ty = Type::from_index(number(rng, machine.type_count()));
        let value = known.unwrap_or(Value::new(number(rng, program.constants.len()) as u32, ty));
        let class = Class::from_index(number(rng, machine.class_count()));
        let view = rng.choose(machine.views()).filter(|_| rng.one_in(4));
        let reg = view.unwrap_or(Reg::from_index(number(rng, machine.register_count())));
        let some_block = number(rng, program.blocks.len()) as u32;
        let some_inst = number(rng, program.insts.len()) as u32;
        let block = rng.choose(&mut program.blocks).expect("there is a block");
        let inst = rng.choose(&mut program.insts).expect("there is an instruction");
        let position = number(rng, inst.operands.len()) as u16;
        match (rng.below(32), rng.choose(&mut inst.operands)) {
            (0, _) => program.entry = some_block,
            (1, _) => block.insts.insert(0, Inst(some_inst)),
            (2, _) => _ = block.insts.pop(),
            (3, _) => block.params.push(value),
            (4, _) => block.edges.push((Block(some_block), Vec::new())),
            (5, _) => block.edges.iter_mut().flat_map(|edge| edge.1.first_mut()).for_each(|arg| *arg = value),
            (6, _) => block.frequency = Some(rng.pick(&[f32::NAN, f32::INFINITY, -1.0, f32::MAX])),
            (7, _) => rng.choose(&mut program.constants).into_iter().for_each(|it| *it = Some(class)),
            (8, _) => inst.is_copy ^= true,
            (9, _) => inst.is_terminator ^= true,
            (10, _) => inst.call = Some(Convention::from_index(number(rng, machine.convention_count()))),
            (11, _) => inst.clobbers = (0..rng.below(W + 2)).map(|_| rng.word() & rng.word()).collect(),
            (12, _) => _ = inst.operands.pop(),
            (13, _) | (_, None) => {
                inst.operands.push(Operand::fixed(rng.pick(&[Access::Use, Access::Def]), reg))
            }
            (14, Some(it)) => it.value = None,
            (15..18, Some(it)) => it.value = Some(value),
            (18..20, Some(it)) => it.access = rng.pick(&[Access::Use, Access::Def, Access::Modify]),
            (20, Some(it)) => it.constraint = Constraint::Class(class),
            (21..23, Some(it)) => it.constraint = Constraint::Reg(reg),
            (23, Some(it)) => it.constraint = Constraint::Tied(position),
            (24, Some(it)) => it.constraint = Constraint::ClientSlot(number(rng, 2) as u32),
            (25, Some(it)) => it.constraint = Constraint::Memory,
            (26, Some(it)) => *it = if it.writes() { it.early() } else { it.late() },
            (27, Some(it)) => *it = it.or_memory(),
            (28, Some(it)) => *it = it.or_constant(),
            (29, Some(it)) => *it = it.parts(number(rng, 2) as u8, number(rng, 3) as u8),
            (30, Some(it)) => *it = it.fresh(),
            (_, Some(it)) => *it = it.commutes_with(position),
        }
    }
}
