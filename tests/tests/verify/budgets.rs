//! Functions that are large enough in one way to exhaust a work budget.

use regdefs::{
    Allocator, Block, Decision, Error, Function, Operand, Strategy, Target, Type, Value, Work, check, text,
};
use regdefs_machines::x86::types::I64;
use regdefs_tests::shapes::{TARGET, references_past_exits};

use crate::case::Case;
use crate::program::{BlockData, InstData, Program};
use crate::regressions::allocates;
use crate::targets::{TOY, for_each_seed, toy};

/// The strategies that have every budget.
const PLANNERS: [Strategy; 2] = [Strategy::Priority, Strategy::Coloring];

/// Puts blocks ahead of a function's entry, with values of this type.
type Prefix = fn(&mut Program, Type);

/// Each budget, with a prefix that spends it.
const SPENDERS: [(Work, Prefix); 3] =
    [(Work::Liveness, add_crowd), (Work::Coalescing, add_tangle), (Work::Planning, add_queue)];

/// For liveness: thousands of values that cross thousands of edges. They leave room in their last word of 64
/// for some of the function's own.
fn add_crowd(program: &mut Program, ty: Type) {
    let (first, last) = add_live_values(program, ty, 4090);
    program.blocks[first].edges = vec![(Block(last as u32), Vec::new()); 4000];
    lead_in(program, first, last);
}

/// Also for liveness: thousands of values that cross thousands of blocks.
fn add_chain(program: &mut Program, ty: Type) {
    let (first, last) = add_live_values(program, ty, 4000);
    let mut next = last;
    for _ in 0..8000 {
        let block = add_block(program);
        let local = add_values(program, ty, 1)[0];
        program.push(block, InstData::new([Operand::write(local)]));
        jump(program, block, next);
        next = block;
    }
    program.blocks[first].edges = vec![(Block(next as u32), Vec::new())];
    lead_in(program, first, last);
}

/// For the plan: thousands of long ranges that cross one edge.
fn add_queue(program: &mut Program, ty: Type) {
    let (first, last) = add_live_values(program, ty, 6144);
    program.blocks[first].edges = vec![(Block(last as u32), Vec::new())];
    lead_in(program, first, last);
}

/// A block that defines values, and one that reads them.
fn add_live_values(program: &mut Program, ty: Type, count: usize) -> (usize, usize) {
    let first = add_block(program);
    let last = add_block(program);
    for value in add_values(program, ty, count) {
        program.push(first, InstData::new([Operand::write(value)]));
        program.push(last, InstData::new([Operand::read(value)]));
    }
    (first, last)
}

/// For coalescing: values of many segments that all meet, and hot edges that try to join every pair.
fn add_tangle(program: &mut Program, ty: Type) {
    let mut values = add_values(program, ty, 8);
    let first = add_block(program);
    let last = add_block(program);
    for &value in values.iter().cycle().take(8 * 64) {
        program.push(first, InstData::new([Operand::write(value)]));
    }
    program.blocks[last].params = values.clone();
    for _ in 0..512 {
        values.rotate_left(1);
        program.blocks[first].edges.push((Block(last as u32), values.clone()));
    }
    values.iter().for_each(|&value| program.push(last, InstData::new([Operand::read(value)])));
    program.blocks[first].frequency = Some(f32::MAX);
    lead_in(program, first, last);
}

fn add_values(program: &mut Program, ty: Type, count: usize) -> Vec<Value> {
    let first = program.constants.len();
    program.constants.resize(first + count, None);
    (first..first + count).map(|index| Value::new(index as u32, ty)).collect()
}

fn add_block(program: &mut Program) -> usize {
    program.blocks.push(BlockData::default());
    program.blocks.len() - 1
}

/// Makes a new entry that leads to `first`, ends that block, and leads from `last` to the old entry.
fn lead_in(program: &mut Program, first: usize, last: usize) {
    jump(program, last, program.entry as usize);
    program.push(first, InstData { is_terminator: true, ..InstData::default() });
    let entry = add_block(program);
    program.blocks[entry].frequency = Some(1.0);
    jump(program, entry, first);
    program.entry = entry as u32;
}

fn jump(program: &mut Program, from: usize, to: usize) {
    program.blocks[from].edges.push((Block(to as u32), Vec::new()));
    program.push(from, InstData { is_terminator: true, ..InstData::default() });
}

/// The values for which a budget had nothing left.
fn refused<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    program: &Program,
    work: Work,
) -> Vec<Value> {
    let decisions = allocator.decisions(target, program, None).unwrap();
    let values = decisions.iter().filter_map(|decision| match *decision {
        Decision::BudgetSpent { what, value } if what == work => Some(value),
        _ => None,
    });
    values.collect()
}

#[test]
fn functions_are_right_past_each_budget() {
    for_each_seed!(16, |Trial { target, generator, seed, judge, .. }| {
        let ty = generator.types[0];
        let mut case = Case { frame: None, ..generator.sound().case() };
        case.program.insts.iter_mut().for_each(|inst| inst.is_entry = false);
        // The tangle is by far the smallest.
        let (work, prefix) = SPENDERS[[1, 0, 1, 2, 1, 1, 1, 1][seed as usize % 8]];
        prefix(&mut case.program, ty);
        judge.judge(target, &case, seed)?;
        if refused(&mut Allocator::default(), target, &case.program, work).is_empty() {
            return Err(format!("the budget for {work:?} did not run out"));
        }
        Ok(())
    });
}

/// Two hot loops in a row, blocks 1 and 3. Each fits in registers, but only if the other's values make way.
/// Each trip reads every value `reads` times.
fn two_loops(reads: usize) -> Program {
    let names = |name: &str, suffix: &str| list(10, |index| format!("%{name}{index}{suffix}"));
    let hot_loop = |name: &str, exit: &str| {
        let param = format!("{name}_now");
        let next = format!("{name}_next");
        let steps = (0..10).map(|index| format!("%{next}{index}:i64 = step %{param}{index}\n"));
        format!(
            "jump -> {name}({})\n{name}({}) frequency 1000:\n{}{}branch -> {name}({}), {exit}\n{exit} frequency 1:\n",
            names(name, ""),
            names(&param, ":i64"),
            format!("take {}\n", names(&param, "")).repeat(reads),
            String::from_iter(steps),
            names(&next, ""),
        )
    };
    let source = format!(
        "entry frequency 1:\n{} = make\n{} = make\n{}op\n{}take {}\nret {}",
        names("a", ":i64"),
        names("b", ":i64"),
        hot_loop("a", "between"),
        hot_loop("b", "exit"),
        names("a_next", ""),
        names("b_next", ""),
    );
    Program::of(&text::parse(&TARGET, &source).unwrap().function)
}

#[test]
fn a_budget_that_runs_out_hurts_only_the_code_that_spent_it() {
    for (work, prefix) in SPENDERS.into_iter().chain([(Work::Liveness, add_chain as Prefix)]) {
        for (strategy, reads) in PLANNERS.into_iter().flat_map(|strategy| [(strategy, 1), (strategy, 200)]) {
            let mut program = two_loops(reads);
            let mut allocator = Allocator::new(strategy);
            let case = format!("{work:?}, {strategy:?}, {reads} reads");
            assert_eq!(refused(&mut allocator, &TARGET, &program, work), [], "{case}");
            prefix(&mut program, I64);
            assert_ne!(refused(&mut allocator, &TARGET, &program, work), [], "{case}");

            let allocation = allocator.run(&TARGET, &program).unwrap();
            for body in [Block(1), Block(3)] {
                assert_eq!(program.successors(body).next(), Some(body));
                let around =
                    program.insts(body).flat_map(|inst| [allocation.before(inst), allocation.after(inst)]);
                let edits = Vec::from_iter(around.chain([allocation.on_edge(body, 0)]).flatten());
                assert!(edits.is_empty(), "{case}: {body} has {edits:?}");
            }
        }
    }
}

#[test]
fn the_explanation_names_a_budget_only_for_a_value_that_it_hurt() {
    for ((work, prefix), name) in SPENDERS.into_iter().zip(["liveness", "coalescing", "planning"]) {
        let mut program = two_loops(1);
        let mut allocator = Allocator::default();
        let last_result = program.args(Block(3), 0).last().unwrap();
        prefix(&mut program, I64);
        let hurt = refused(&mut allocator, &TARGET, &program, work)[0];
        let sentence = format!("The budget for {name} ran out");
        for (value, is_told) in [(hurt, true), (last_result, false)] {
            let why = allocator.explain(&TARGET, &program, value).unwrap();
            assert_eq!(why.contains(&sentence), is_told, "{why}");
        }
    }
}

#[test]
fn conservative_liveness_loads_from_no_slot_that_is_never_written() {
    let source = "op -> set, join\nset:\n%a:i32 = op\njump -> join\njoin frequency 1000:\nop\njump -> last\nlast:\n%a = op\nret %a";
    let mut program = Program::of(&text::parse(&TOY, source).unwrap().function);
    add_crowd(&mut program, toy::types::I32);
    let conservative = refused(&mut Allocator::default(), &TOY, &program, Work::Liveness);
    assert!(conservative.contains(&Value::new(0, toy::types::I32)));
    check(&TOY, &program, Allocator::default().run(&TOY, &program).unwrap()).unwrap();
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(", ")
}

#[test]
fn an_instruction_may_have_thousands_of_operands() {
    let defs = list(5000, |index| format!("%v{index}:i32 or memory"));
    let uses = |rule| list(5000, |index| format!("%v{index} {rule}"));
    allocates(&TOY, &format!("{defs} = op\nop {}\nret {}", uses("in memory"), uses("or memory")));
    let function =
        Program::of(&text::parse(&TOY, &format!("{defs} = op\nret {}", uses(""))).unwrap().function);
    assert!(matches!(Allocator::default().run(&TOY, &function), Err(Error::Unplaceable { .. })));
}

#[test]
fn a_block_may_have_thousands_of_dead_parameters() {
    let args = list(5000, |_| "%a".into());
    let params = list(5000, |index| format!("%p{index}:i32"));
    allocates(&TOY, &format!("%a:i32 = op\njump -> next({args})\nnext({params}):\nret %p63, %p64, %p4999"));
}

#[test]
fn thousands_of_values_may_want_one_register_at_once() {
    let lines = |line: fn(usize) -> String| String::from_iter((0..5000).map(line));
    let defs = lines(|index| format!("%v{index}:i32 @r0 = op\n"));
    let uses = lines(|index| format!("op %v{index} @r0\n"));
    for between in ["", "jump -> middle\nmiddle:\n"] {
        allocates(&TOY, &format!("%a:i32 = op\n{defs}{between}{uses}jump -> last\nlast:\nret %a"));
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn too_many_live_references_are_refused_before_memory_runs_out() {
    let function = references_past_exits(1_000_000);
    let refusal = Allocator::default().run(&TARGET, &function).map(drop).unwrap_err();
    assert!(refusal.to_string().contains("references that are live"), "{refusal}");
}
