//! Edges that cannot be split, and defs on one successor.

use regdefs::{Allocator, Block, Code, FrameOptions, Function, Label, Strategy};
use regdefs_machines::x86::registers as r;

use crate::case::{PLANNERS, allocate, lines, parse};
use crate::{AARCH64, SYSV};

const HANDLERS: usize = 200;
const VARIABLES: usize = 10;

/// Each handler changes one variable, by way of another and a temporary, and then jumps to any handler. The last
/// returns. With parameters, each handler has its own names for the variables.
fn threaded_interpreter(has_params: bool) -> String {
    let name = |handler: usize, variable: usize| match has_params {
        true => format!("%v{variable}_{handler}:i64"),
        false => format!("%v{variable}:i64"),
    };
    let names = |handler| Vec::from_iter((0..VARIABLES).map(|variable| name(handler, variable)));
    let passed =
        |values: &[String]| if has_params { format!("({})", values.join(", ")) } else { String::new() };
    let dispatch = |from: usize, values: &[String]| {
        let edges = Vec::from_iter((0..HANDLERS).map(|to| format!("h{to}{}!", passed(values))));
        format!("%next{from}:i64 = fetch {}\ngoto %next{from} -> {}\n", values[0], edges.join(", "))
    };

    let mut source =
        format!("{} = start\n{}", names(HANDLERS).join(", "), dispatch(HANDLERS, &names(HANDLERS)));
    for handler in 0..HANDLERS {
        let mut values = names(handler);
        source += &format!("h{handler}{}:\nwatch {}\n", passed(&values), values.join(", "));
        if handler == HANDLERS - 1 {
            return source + "ret";
        }
        let (changed, other) = (handler % VARIABLES, handler / VARIABLES % VARIABLES);
        let new = if has_params { format!("%new{handler}:i64") } else { values[changed].clone() };
        source += &format!("%t{handler}:i64 = load {}\n", values[other]);
        source += &format!("{new} tied 1 = add {}, %t{handler}\n", values[changed]);
        values[changed] = new;
        source += &dispatch(handler, &values);
    }
    source
}

fn keeps_its_variables_in_place(has_params: bool) {
    let function = parse(&SYSV, &threaded_interpreter(has_params)).function;
    for strategy in Strategy::ALL {
        let mut allocator = Allocator::new(strategy);
        let allocation = allocator.run(&SYSV, &function).unwrap();
        regdefs::check(&SYSV, &function, allocation).unwrap();
        let seats = |handler: u32| allocation.places(function.insts(Block(1 + handler)).next().unwrap());
        assert!((0..HANDLERS as u32).all(|handler| seats(handler) == seats(0)), "{strategy:?}");
        let in_handlers = (1..=HANDLERS as u32).flat_map(|block| function.insts(Block(block)));
        let edits = in_handlers.flat_map(|inst| [allocation.before(inst), allocation.after(inst)]);
        assert_eq!(edits.flatten().count(), 0, "{strategy:?}");
    }
}

#[test]
fn a_threaded_interpreter_keeps_its_variables_in_the_same_registers() {
    keeps_its_variables_in_place(false);
}

#[test]
fn a_threaded_interpreter_with_block_parameters_does_too() {
    keeps_its_variables_in_place(true);
}

#[test]
fn branches_that_share_a_jump_table_agree_on_one_state() {
    let source = "
        %x:i64 @rdi, %y:i64 @rsi = args
        br -> left, right
        left:
        %x @rax, %y @rdx = divide %x @rax, %y
        switch -> one!, two!
        right:
        %y @rax = call %x @rdi
        switch -> one!, two!
        one:
        ret %x @rax, %y
        two:
        ret %y @rax, %x";
    for case in allocate(&SYSV, source) {
        let edges = [(1, 0), (1, 1), (2, 0), (2, 1)];
        assert!(edges.iter().all(|&(block, edge)| case.allocation.on_edge(Block(block), edge).is_empty()));
    }
}

#[test]
fn an_edge_that_can_be_split_may_lead_to_the_same_block_and_have_edits() {
    let source = "
        %x:i64 = make
        br -> left, right
        left:
        switch -> join(%x)!
        right:
        %y:i64 in memory = invoke !call -> join(%y)
        join(%z:i64):
        ret %z, %x";
    for case in allocate(&SYSV, source) {
        assert!(!case.allocation.on_edge(Block(2), 0).is_empty());
    }
}

/// Two calls that throw to one pad, which needs the exception, a number for the call, and many older values.
fn two_invokes(live: usize) -> String {
    format!(
        ".const %one:i64\n.const %two:i64\n{}
        %a:i64 @rax on 0, %e:i64 @rax on 1 = first !call -> next, pad(%e, %one)!
        next:
        %b:i64 @rax on 0, %f:i64 @rax on 1 = second %a @rdi !call -> done, pad(%f, %two)!
        done:
        ret %b @rax
        pad(%thrown:i64, %site:i64):
        catch %thrown, %site
        {}ret",
        lines(live, "%v#:i64 = make"),
        lines(live, "clean %v#"),
    )
}

#[test]
fn a_landing_pad_gets_its_exception_in_the_register_of_the_other_edges_result() {
    for live in [0, 3, 20] {
        for case in allocate(&SYSV, &two_invokes(live)) {
            assert_eq!([case.reg("first", 0), case.reg("first", 1), case.reg("catch", 0)], [r::RAX.any(); 3]);
            assert!((0..2).all(|block| case.allocation.on_edge(Block(block), 1).is_empty()));
        }
    }
}

#[test]
fn a_value_keeps_its_old_contents_along_the_other_edges() {
    let source =
        "%r:i64 @rax = make\n%r @rax on 0 = call -> done, pad!\ndone:\nnew %r\nret\npad:\nold %r\nret";
    for case in allocate(&SYSV, source) {
        assert_eq!(case.reg("new", 0), r::RAX.any());
        assert!(case.edits()[0] + case.edits()[2] > 0, "the old contents must leave rax");
    }
}

#[test]
fn a_reference_is_no_root_before_the_edge_that_defines_it_anew() {
    let source = "
        .ref %r:i64
        jump -> loop
        loop:
        %r @rax on 0 = first !call !safepoint -> next, loop!
        next:
        touch %r
        %r @rax on 0 = second !call !safepoint -> done, loop!
        done:
        ret %r";
    for case in allocate(&SYSV, source) {
        let maps = ["first", "second"].map(|inst| case.allocation.stack_map(case.parsed.inst(inst).unwrap()));
        assert_eq!(maps, [[]; 2]);
    }
}

#[test]
fn a_value_with_one_def_keeps_what_an_earlier_trip_gave_it() {
    let source = "jump -> loop\nloop:\n%r:i64 @rax on 0 = call -> loop, pad!\npad:\nret %r";
    for case in allocate(&SYSV, source) {
        assert!(!case.allocation.edits().is_empty());
    }
}

#[test]
fn a_listing_has_no_block_or_epilogue_on_such_an_edge() {
    let source = "br -> slow, exit\nslow:\ncall\nswitch -> exit!, other!\nother:\nret\nexit:\nret";
    for (source, save_block, edge_blocks) in [(source.replace('!', ""), 1, 1), (source.into(), 0, 0)] {
        let function = parse(&AARCH64, &source).function;
        for mut allocator in PLANNERS.map(Allocator::new) {
            let (allocation, frame) =
                allocator.run_with_frame(&AARCH64, &function, &FrameOptions::default()).unwrap();
            let listing = frame.code(&AARCH64, &function, allocation, (0..4).map(Block)).unwrap();
            let added = listing.iter().filter(|code| matches!(code, Code::Label(Label::Edge(..))));
            assert_eq!((frame.save_block(allocation), added.count()), (Block(save_block), edge_blocks));
        }
    }
}
