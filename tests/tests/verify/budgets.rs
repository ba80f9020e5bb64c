//! Functions that are large enough in one way to exhaust a work budget.

use regdefs::{Allocator, Block, Error, Operand, Type, Value, check, text};

use crate::program::{BlockData, InstData, Program};
use crate::regressions::allocates;
use crate::targets::{TOY, for_each_seed, toy};

/// Puts blocks ahead of the entry that spend the budgets of liveness, the plan and the colouring on
/// thousands of values that cross thousands of edges.
fn add_crowd(program: &mut Program, ty: Type) {
    let values = add_values(program, ty, 4096);
    let (first, last) = (add_block(program), add_block(program));
    for &value in &values {
        program.push(first, InstData::new([Operand::write(value).or_memory()]));
        program.push(last, InstData::new([Operand::read(value).or_memory()]));
    }
    program.blocks[first].edges = vec![(Block(last as u32), Vec::new()); 2400];
    lead_in(program, first, last);
}

/// Likewise for webs: values of many segments that all meet, and hot edges that try to join every pair.
fn add_tangle(program: &mut Program, ty: Type) {
    let mut values = add_values(program, ty, 8);
    let (first, last) = (add_block(program), add_block(program));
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

fn lead_in(program: &mut Program, first: usize, last: usize) {
    program.blocks[last].edges.push((Block(program.entry), Vec::new()));
    program.entry = first as u32;
    for block in [first, last] {
        program.push(block, InstData { is_terminator: true, ..InstData::default() });
    }
}

#[test]
fn functions_are_right_past_each_budget() {
    for_each_seed!(16, |Trial { target, generator, seed, allocators, .. }| {
        let ty = generator.types[0];
        let mut program = generator.function();
        if seed % 8 == 1 {
            add_crowd(&mut program, ty)
        } else {
            add_tangle(&mut program, ty)
        }
        allocators.judge(target, &program, seed, |result| result.map_err(|error| error.to_string()))
    });
}

#[test]
fn rough_liveness_loads_from_no_slot_that_is_never_written() {
    let source = "op -> set, join\nset:\n%a:i32 = op\njump -> join\njoin frequency 1000:\nop\njump -> last\nlast:\n%a = op\nret %a";
    let mut program = Program::of(&text::parse(&TOY, source).unwrap().function);
    add_crowd(&mut program, toy::types::I32);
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
    let function = text::parse(&TOY, &format!("{defs} = op\nret {}", uses(""))).unwrap().function;
    assert!(matches!(Allocator::default().run(&TOY, &function), Err(Error::Unplaceable { .. })));
}

#[test]
fn a_block_may_have_thousands_of_dead_parameters() {
    let (args, params) = (list(5000, |_| "%a".into()), list(5000, |index| format!("%p{index}:i32")));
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
