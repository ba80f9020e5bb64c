//! Each kind of waste that a small case or a report showed on one machine, on several.

use regdefs::{Allocation, Allocator, Block, Builder, Edit, Function, Step};
use regdefs_tests::llvm::Cost;
use regdefs_tests::targets;

/// A target, with the names that the functions need.
struct Cpu {
    target: &'static str,
    /// Stands for `WORD`: a type of one register.
    word: &'static str,
    /// Stands for `PAIR`: a type of two such registers.
    pair: &'static str,
    /// Stands for `ARG`: a register that has an argument, and that calls destroy.
    arg: &'static str,
    /// How many words fit in registers.
    registers: usize,
}

const CPUS: [Cpu; 5] = [
    Cpu { target: "x86,m64,sysv", word: "i64", pair: "i128", arg: "rdi", registers: 15 },
    Cpu { target: "aarch64,default,aapcs64", word: "i64", pair: "i128", arg: "x0", registers: 30 },
    Cpu { target: "riscv,rv32,ilp32d", word: "i32", pair: "i64", arg: "a0", registers: 28 },
    Cpu { target: "arm,arm,aapcs", word: "i32", pair: "i64", arg: "r0", registers: 14 },
    Cpu { target: "avr,default,gcc", word: "i8", pair: "i16", arg: "r24", registers: 30 },
];

struct Outcome {
    function: Builder,
    allocation: Allocation,
    cost: Cost,
}

impl Outcome {
    /// The edits in a block, and on its edges if `with_edges`.
    fn edits(&self, block: u32, with_edges: bool) -> Vec<Edit> {
        let steps = self.allocation.steps(&self.function, Block(block));
        let mut edits = Vec::from_iter(
            steps.filter_map(|step| if let Step::Edit(edit) = step { Some(edit) } else { None }),
        );
        for successor in (0..self.function.successors(Block(block)).count()).filter(|_| with_edges) {
            edits.extend(self.allocation.on_edge(Block(block), successor));
        }
        edits
    }
}

#[track_caller]
fn expect(cpus: &[Cpu], text: impl Fn(&Cpu) -> String, is_good: impl Fn(&Outcome) -> bool) {
    for cpu in cpus {
        let target = targets::named(cpu.target).unwrap();
        let text = text(cpu).replace("WORD", cpu.word).replace("PAIR", cpu.pair).replace("ARG", cpu.arg);
        let function = target.parse(&text).unwrap_or_else(|error| panic!("{}: {error}", cpu.target)).function;
        let allocation = target.allocate(&mut Allocator::default(), &function).unwrap().clone();
        target.check(&function, &allocation).unwrap();
        let listing = target.print(&function, &allocation);
        let cost = target.cost(&function, &allocation);
        assert!(is_good(&Outcome { function, allocation, cost }), "on {}:\n{listing}", cpu.target);
    }
}

#[test]
fn values_survive_a_call_between_two_smaller_clobbers() {
    let text = "
        entry frequency 1:
            %a:WORD, %b:WORD = make
            jump -> loop
        loop frequency 1000:
            div !clobbers(ARG)
            call
            div !clobbers(ARG)
            add mod %a, %b
            branch -> loop, exit
        exit frequency 1:
            ret %a";
    expect(&CPUS, |_| text.into(), |it| it.edits(1, true).is_empty());
}

#[test]
fn the_prologue_waits_in_a_preheader_that_only_jumps() {
    let text = "
        entry frequency 100:
            %n:WORD @ARG = args
            branch %n -> quick, slow
        quick frequency 99:
            ret
        slow frequency 1:
            jump -> loop
        loop frequency 100:
            call
            dec mod %n
            branch -> loop, exit
        exit frequency 1:
            ret";
    expect(
        &CPUS,
        |_| text.into(),
        |it| it.allocation.save_block() == Block(2) && it.edits(0, true).is_empty(),
    );
}

#[test]
fn halves_of_a_live_pair_are_read_in_place_and_results_made_in_place() {
    let text = "
        entry frequency 1:
            %a:PAIR, %b:PAIR = make
            jump -> loop
        loop frequency 100:
            %al:WORD = copy %a part 0
            %bl:WORD = copy %b part 0
            %l:WORD = xor %al, %bl
            %ah:WORD = copy %a part 1
            %bh:WORD = copy %b part 1
            %h:WORD = xor %ah, %bh
            %r:PAIR part 0 fresh = copy %l
            %r part 1 = copy %h
            branch %r, %a, %b -> loop, exit
        exit frequency 1:
            ret";
    expect(&CPUS, |_| text.into(), |it| it.cost.total() == it.cost.saves);
}

#[test]
fn a_value_that_is_carried_in_half_a_pair_stays_there() {
    let text = "
        entry frequency 1:
            %n:WORD @ARG = args
            jump -> loop
        loop frequency 100:
            %w:PAIR part 1 fresh = copy %n
            %w part 0 = zero
            step mod %w
            %digit:WORD = copy %w part 0
            %n = copy %w part 1
            put %digit
            branch %n -> loop, exit
        exit frequency 1:
            ret";
    expect(&CPUS, |_| text.into(), |it| it.cost.total() - it.cost.saves <= 1.0);
}

/// The inner loop needs every register.
#[test]
fn an_outer_loop_pays_for_a_rare_inner_one_only_when_it_enters_it() {
    let text = |cpu: &Cpu| {
        let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..cpu.registers).map(line));
        format!(
            "entry frequency 1:
                %a:WORD, %b:WORD, %c:WORD = make
                jump -> outer
            outer frequency 600:
                add mod %a, %b, %c
                branch %a -> before, latch
            before frequency 100:
                {}
                jump -> inner
            inner frequency 10000:
                {}
                branch -> inner, after
            after frequency 100:
                jump -> latch
            latch frequency 600:
                branch %a -> outer, exit
            exit frequency 1:
                ret",
            each(&|index| format!("%v{index}:WORD = make\n")),
            each(&|index| format!("step mod %v{index}\n")),
        )
    };
    let is_good = |it: &Outcome| {
        let is_clean =
            [1, 5].iter().all(|&block| it.edits(block, true).is_empty()) && it.edits(3, false).is_empty();
        let permutes =
            it.allocation.on_edge(Block(2), 0).iter().any(|edit| matches!(edit, Edit::Move { .. }));
        is_clean && !permutes
    };
    expect(&CPUS, text, is_good);
}

#[test]
fn a_home_is_stored_only_after_its_value_changes() {
    let text = "
        .home %steady:WORD client0
        .home %counter:WORD client1
        entry frequency 1:
            %steady, %counter = make
            jump -> loop
        loop frequency 100:
            look !reads_homes
            add mod %counter, %steady
            look !reads_homes
            branch -> loop, exit
        exit frequency 1:
            ret !reads_homes";
    expect(&CPUS, |_| text.into(), |it| it.edits(1, true).len() == 1);
}

#[test]
fn an_argument_that_every_way_keeps_across_a_call_moves_once() {
    let way = |index| format!("way{index} frequency 1:\n call\n ret %x\n");
    let text = format!(
        "entry frequency 6:
            %x:WORD @ARG = args
            switch %x -> way0, way1, way2, way3, way4, way5
        {}",
        String::from_iter((0..6).map(way))
    );
    // A save costs as much as a store and a load, so a second call is what makes the register pay.
    let text = text.replace("call\n", "call\n use %x\n call\n");
    expect(&CPUS, |_| text.clone(), |it| it.allocation.edits().len() == 1);
}

#[test]
fn a_handler_defines_each_value_in_the_register_that_all_agree_on() {
    let handlers = "one!, two!, three!, end!";
    let handler = |name: &str, body: &str| {
        format!("{name} frequency 100:\n{body}\n%to:WORD = fetch %pc\ngoto %to -> {handlers}\n")
    };
    let text = format!(
        "entry frequency 1:\n%pc:WORD, %top:WORD, %sp:WORD = make\ngoto %pc -> {handlers}\n{}{}{}end frequency 1:\nret %top",
        handler("one", "%top = load %sp\n%pc = step %pc"),
        handler("two", "%t:WORD = load %pc\n%sp = push %sp, %top\n%top = add %t, %t\n%pc = step %pc"),
        handler(
            "three",
            "%a:WORD = load %sp\n%b:WORD = load %a\n%pc = pick %pc, %b\n%sp = pop %sp\n%top = add %a, %top"
        ),
    );
    expect(&CPUS, |_| text.clone(), |it| (1..4).all(|block| it.edits(block, true).is_empty()));
}

#[test]
fn a_reference_is_stored_once_for_its_landing_pad() {
    let text = "
        .ref %object:WORD
        .ref %seen:WORD
        entry frequency 1:
            %object = make
            call !safepoint -> next, pad(%object)!
        next frequency 1:
            call !safepoint -> done, pad(%object)!
        done frequency 1:
            ret %object
        pad(%seen) frequency 0.01:
            call !safepoint
            ret %seen";
    let stores =
        |it: &Outcome| it.allocation.edits().iter().filter(|edit| matches!(edit, Edit::Store { .. })).count();
    expect(&CPUS[..4], |_| text.into(), |it| stores(it) == 1);
}
