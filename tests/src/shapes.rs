//! Functions for x86-64 that grow in one direction, each of about the given number of instructions.

use regdefs::{Builder, ClientSlot, Operand, Safepoint, Value};
use regdefs_machines::x86::{self, conventions::SYSV, registers as r, types::I64};

/// The target that the shapes are written for.
pub const TARGET: x86::Target = x86::target(x86::modes::M64, SYSV);

/// The same with a base for the homes, which a frame needs.
pub const TARGET_WITH_HOMES: x86::Target = TARGET.reserve(r::R15);

/// Makes a function of about this many instructions.
pub type Shape = fn(usize) -> Builder;

/// Every shape, with its name.
pub const ALL: [(&str, Shape); 20] = [
    ("one long block", long_block),
    ("a chain of calls", chain_of_calls),
    ("nested loops", nested_loops),
    ("one switch", switch),
    ("values live at once", live_at_once),
    ("block parameters", block_parameters),
    ("one value in calls", one_value_in_calls),
    ("clean-up blocks", clean_up_blocks),
    ("loops in a row", loops_in_a_row),
    ("nested while loops", nested_while_loops),
    ("diamonds", diamonds),
    ("live copies", live_copies),
    ("stack arguments", stack_arguments),
    ("values past exits", values_past_exits),
    ("references past exits", references_past_exits),
    ("homes past exits", homes_past_exits),
    ("homes and helpers", homes_and_helpers),
    ("helpers that write", helpers_that_write),
    ("unsplittable diamonds", unsplittable_diamonds),
    ("computed goto", computed_goto),
];

fn op(f: &mut Builder, inputs: &[Value]) -> Value {
    let result = f.value(I64);
    f.inst("op", [Operand::write(result)].into_iter().chain(inputs.iter().copied().map(Operand::read)));
    result
}

fn fresh(f: &mut Builder, count: usize) -> Vec<Value> {
    (0..count).map(|_| op(f, &[])).collect()
}

fn return_sum(mut f: Builder, values: &[Value]) -> Builder {
    let sum = values[1..].iter().fold(values[0], |sum, &value| op(&mut f, &[sum, value]));
    f.ret([Operand::read(sum).at(r::RAX)]);
    f
}

/// More values are live than there are registers, throughout.
pub fn long_block(insts: usize) -> Builder {
    let mut f = Builder::new();
    let mut live = fresh(&mut f, 24);
    for step in 0..insts {
        live[step % 24] = op(&mut f, &[live[step % 24], live[(step * 7 + 3) % 24]]);
    }
    return_sum(f, &live)
}

/// Each result is an argument of the next call, and of the tenth after.
pub fn chain_of_calls(insts: usize) -> Builder {
    let mut f = Builder::new();
    let mut live = fresh(&mut f, 10);
    for step in 0..insts {
        let args =
            [Operand::read(live[(step + 9) % 10]).at(r::RDI), Operand::read(live[step % 10]).at(r::RSI)];
        live[step % 10] = f.value(I64);
        f.inst("call", args.into_iter().chain([Operand::write(live[step % 10]).at(r::RAX)])).call(SYSV);
    }
    return_sum(f, &live)
}

/// One nest, a level deeper for every four instructions. Twenty values are live through all of it.
pub fn nested_loops(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, 20);
    let headers: Vec<_> = (0..insts / 4).map(|_| f.block()).collect();
    for (depth, &header) in headers.iter().enumerate() {
        f.jump(header, []);
        f.switch_to(header);
        f.inst("step", [Operand::modify(live[depth % 20])]);
    }
    for (depth, &header) in headers.iter().enumerate().rev() {
        let test = op(&mut f, &[live[depth % 20], live[depth * 7 % 20]]);
        let exit = f.block();
        f.inst("branch", [Operand::read(test)]).to(header, []).to(exit, []);
        f.switch_to(exit);
    }
    return_sum(f, &live)
}

/// One branch to many cases, which meet again in one block.
pub fn switch(insts: usize) -> Builder {
    let mut f = Builder::new();
    let mut live = fresh(&mut f, 20);
    let cases = (0..insts / 2).map(|_| f.block()).collect::<Vec<_>>();
    let join = f.block();
    cases.iter().fold(f.inst("switch", [Operand::read(live[0])]), |switch, &case| switch.to(case, []));
    for (number, &case) in cases.iter().enumerate() {
        f.switch_to(case);
        let result = op(&mut f, &[live[number % 20], live[number * 7 % 20]]);
        f.jump(join, [result]);
    }
    f.switch_to(join);
    live.push(f.value(I64));
    f.set_params([live[20]]);
    return_sum(f, &live)
}

/// Half of the instructions define values, all of which are live through a loop with a call.
pub fn live_at_once(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 2);
    let body = f.block();
    let exit = f.block();
    f.jump(body, []);
    f.switch_to(body);
    f.inst("call", [Operand::read(live[0]).at(r::RDI)]).call(SYSV);
    f.inst("branch", []).to(body, []).to(exit, []);
    f.switch_to(exit);
    return_sum(f, &live)
}

/// A loop with a parameter for every two instructions, which rotates them all on its back edge.
pub fn block_parameters(insts: usize) -> Builder {
    let mut f = Builder::new();
    let args = fresh(&mut f, insts / 2);
    let params: Vec<_> = args.iter().map(|_| f.value(I64)).collect();
    let body = f.block();
    let exit = f.block();
    f.jump(body, args);
    f.switch_to(body);
    f.set_params(params.iter().copied());
    f.inst("branch", []).to(body, params[1..].iter().chain(&params[..1]).copied()).to(exit, []);
    f.switch_to(exit);
    return_sum(f, &params)
}

/// One value is passed to every call, as the first and the second argument by turns.
pub fn one_value_in_calls(calls: usize) -> Builder {
    let mut f = Builder::new();
    let value = op(&mut f, &[]);
    for call in 0..calls {
        f.inst("call", [Operand::read(value).at([r::RDI, r::RSI][call % 2])]).call(SYSV);
    }
    f.ret([]);
    f
}

/// Each call may branch into a chain of blocks that use the results so far, the latest first.
pub fn clean_up_blocks(insts: usize) -> Builder {
    let mut f = Builder::new();
    let mut chain = Vec::new();
    for _ in 0..insts / 4 {
        let result = f.value(I64);
        let next = f.block();
        let clean_up = f.block();
        f.inst("call", [Operand::write(result).at(r::RAX)]).call(SYSV);
        f.inst("branch", [Operand::read(result)]).to(next, []).to(clean_up, []);
        f.switch_to(next);
        chain.push((clean_up, result));
    }
    while let Some((clean_up, result)) = chain.pop() {
        f.jump(clean_up, []);
        f.switch_to(clean_up);
        f.inst("call", [Operand::read(result).at(r::RDI)]).call(SYSV);
    }
    f.ret([]);
    f
}

/// Each loop changes a value of its own, and all of them are live from the first loop to the last.
pub fn loops_in_a_row(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 5);
    for &value in &live {
        let body = f.block();
        let exit = f.block();
        f.jump(body, []);
        f.switch_to(body);
        f.inst("step", [Operand::modify(value)]);
        f.inst("branch", []).to(body, []).to(exit, []);
        f.switch_to(exit);
    }
    return_sum(f, &live)
}

/// One nest of loops that test at the top, each a value of its own, which is live through all the deeper ones.
pub fn nested_while_loops(insts: usize) -> Builder {
    let mut f = Builder::new();
    let mut nest = Vec::new();
    for _ in 0..insts / 4 {
        let bound = op(&mut f, &[]);
        let header = f.block();
        let body = f.block();
        let exit = f.block();
        f.jump(header, []);
        f.switch_to(header);
        f.inst("branch", [Operand::read(bound)]).to(exit, []).to(body, []);
        f.switch_to(body);
        nest.push((header, exit));
    }
    while let Some((header, exit)) = nest.pop() {
        f.jump(header, []);
        f.switch_to(exit);
    }
    f.ret([]);
    f
}

/// A loop around a row of branches that meet again. One arm of each reads a value that lives throughout.
pub fn diamonds(insts: usize) -> Builder {
    diamonds_with(insts, true)
}

/// The same, with no room for code on the edges of any of those branches.
pub fn unsplittable_diamonds(insts: usize) -> Builder {
    diamonds_with(insts, false)
}

fn diamonds_with(insts: usize, can_split: bool) -> Builder {
    let branch = |f: &mut Builder, targets: &[_]| {
        targets.iter().fold(f.inst("branch", []), |branch, &to| {
            if can_split { branch.to(to, []) } else { branch.to_unsplittable(to, []) }
        });
    };
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 6);
    let header = f.block();
    let exit = f.block();
    f.jump(header, []);
    f.switch_to(header);
    for &value in &live {
        let left = f.block();
        let right = f.block();
        let join = f.block();
        branch(&mut f, &[left, right]);
        for (arm, inputs) in [(left, &[value][..]), (right, &[])] {
            f.switch_to(arm);
            op(&mut f, inputs);
            branch(&mut f, &[join]);
        }
        f.switch_to(join);
    }
    f.inst("branch", []).to(header, []).to(exit, []);
    f.switch_to(exit);
    f.ret([]);
    f
}

/// Copies of one value, each made in a block of its own, and all live at once.
pub fn live_copies(insts: usize) -> Builder {
    let mut f = Builder::new();
    let original = op(&mut f, &[]);
    let mut copies = Vec::new();
    for _ in 0..insts / 3 {
        let copy = f.value(I64);
        let next = f.block();
        f.copy(copy, original);
        f.jump(next, []);
        f.switch_to(next);
        copies.push(copy);
    }
    return_sum(f, &copies)
}

/// Calls that each pass a tenth of all the values on the stack, as far as an instruction's operands allow.
pub fn stack_arguments(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts);
    let count = (insts / 10).clamp(1, u16::MAX.into());
    (0..count as u32).for_each(|slot| _ = f.client_slot(ClientSlot::Outgoing(8 * slot)));
    for args in live.chunks(count) {
        f.inst("call", args.iter().zip(0..).map(|(&arg, slot)| Operand::read(arg).in_client_slot(slot)))
            .call(SYSV);
    }
    f.ret([]);
    f
}

/// Values that all live past a row of side exits, each of which reads one of them.
pub fn values_past_exits(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 4);
    for &value in &live {
        side_exit(&mut f, |f| _ = f.ret([Operand::read(value).at(r::RAX)]));
    }
    return_sum(f, &live)
}

/// The same with references, whose liveness must be exact, since a safepoint follows.
pub fn references_past_exits(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 4);
    for &value in &live {
        f.set_reference(value);
        side_exit(&mut f, |f| _ = f.ret([Operand::read(value).at(r::RAX)]));
    }
    f.inst("call", []).safepoint(Safepoint::Slots);
    return_sum(f, &live)
}

/// Each value with a home is changed once, and followed by a side exit that reads the homes.
pub fn homes_past_exits(insts: usize) -> Builder {
    changing_homes(insts / 3, |f| side_exit(f, |f| _ = f.inst("ret", []).reads_homes()))
}

/// Each value with a home is changed once, and followed by a call that reads the homes.
pub fn homes_and_helpers(insts: usize) -> Builder {
    changing_homes(insts / 2, |f| _ = f.inst("call", []).reads_homes())
}

/// Each value with a home is changed once, and followed by a side exit and a safepoint that writes the homes.
pub fn helpers_that_write(insts: usize) -> Builder {
    changing_homes(insts / 4, |f| {
        side_exit(f, |f| _ = f.inst("ret", []).reads_homes());
        f.inst("helper", []).writes_homes().safepoint(Safepoint::Slots);
    })
}

/// One jump that cannot be split leads to a handler for each value, which changes it and comes back.
pub fn computed_goto(insts: usize) -> Builder {
    let mut f = Builder::new();
    let live = fresh(&mut f, insts / 4);
    let dispatch = f.block();
    let handlers = Vec::from_iter((0..=live.len()).map(|_| f.block()));
    f.jump(dispatch, []);
    f.switch_to(dispatch);
    handlers.iter().fold(f.inst("goto", [Operand::read(live[0])]), |goto, &to| goto.to_unsplittable(to, []));
    for (&handler, &value) in handlers.iter().zip(&live) {
        f.switch_to(handler);
        f.inst("step", [Operand::modify(value)]);
        f.jump(dispatch, []);
    }
    f.switch_to(handlers[live.len()]);
    return_sum(f, &live)
}

fn side_exit(f: &mut Builder, leave: impl FnOnce(&mut Builder)) {
    let exit = f.block();
    let next = f.block();
    f.inst("branch", []).to(next, []).to(exit, []);
    f.switch_to(exit);
    leave(f);
    f.switch_to(next);
}

fn changing_homes(count: usize, after_each: impl Fn(&mut Builder)) -> Builder {
    let mut f = Builder::new();
    for number in 0..count as i32 {
        let value = f.value(I64);
        let home = f.client_slot(ClientSlot::External { base: r::R15.any(), offset: 8 * number });
        f.set_home(value, home);
        f.inst("inc", [Operand::modify(value)]);
        after_each(&mut f);
    }
    f.inst("ret", []).reads_homes();
    f
}
