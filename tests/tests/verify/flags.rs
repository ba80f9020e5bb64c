//! No edit destroys the flags while they are live, even on a machine whose rules have no sparing form.

use regdefs::{
    AllocationParts, Allocator, Block, Edit, Error, Function, Inst, LiveRegisters, Slot, Target, check, text,
};
use regdefs_machines::{arm, m68k};

use crate::case::Case;
use crate::generate::{Feature, Generator, usable_types};
use crate::judge::Judge;
use crate::program::Program;
use crate::rng::Rng;
use crate::seeds;
use crate::targets::harsh as cpu;
use crate::targets::harsh::features::{CONSTANTS, MEMORY, MOVES};

const HARMLESS: cpu::Target = cpu::target(cpu::modes::DEFAULT, cpu::conventions::C);
const HARSH: cpu::Target = HARMLESS.with(MOVES).with(MEMORY).with(CONSTANTS);

/// A random function in which instructions also set and read the flags, now and then across blocks.
fn with_flags(target: &Target<1>, seed: u64) -> Case {
    let usable = usable_types(target, true);
    Generator::new(target, &usable, seed)
        .sound()
        .with(Feature::Flags, [2, 6, 20][seed as usize / 3 % 3])
        .case()
}

/// Judges every strategy. Only the flags may be a reason not to allocate.
fn refusal(target: &Target<1>, case: &Case, seed: u64) -> Option<Error> {
    Judge::new(2).judge(target, case, seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"))
}

fn must_allocate(target: &Target<1>, case: &Case, seed: u64) {
    assert_eq!(refusal(target, case, seed), None, "seed {seed}:\n{}", case.print(target, None));
}

fn parsed(target: &Target<1>, source: &str) -> Program {
    Program::of(&text::parse(target, source).unwrap_or_else(|error| panic!("{error}\n{source}")).function)
}

#[test]
fn functions_allocate_wherever_every_edit_has_a_way_round() {
    let targets = [
        m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX),
        m68k::target(m68k::modes::DEFAULT, m68k::conventions::SOFT_FLOAT),
        HARMLESS.with(MOVES),
    ];
    for seed in seeds(60) {
        let target = &targets[seed as usize % targets.len()];
        must_allocate(target, &with_flags(target, seed), seed);
    }
}

#[test]
fn functions_allocate_rightly_or_blame_the_flags() {
    let targets = [HARSH, HARMLESS.with(MEMORY), HARMLESS.with(CONSTANTS)];
    let allocated = seeds(60).filter(|&seed| {
        let target = &targets[seed as usize % targets.len()];
        refusal(target, &with_flags(target, seed), seed).is_none()
    });
    let count = allocated.count();
    let all = seeds(60).count();
    println!("{count} of {all} allocate");
    assert!(count >= all / 4, "only {count} of {all} allocate");
}

/// Compares and carry chains that need at most six registers at once, among twelve values that are always live.
fn chains(seed: u64) -> String {
    let rng = &mut Rng::new(seed);
    let mut source = String::from(".const %k0:word\n.const %k1:word\n");
    source.extend((0..12).map(|index| format!("%v{index}:word = make\n")));
    source += "jump -> top\ntop:\n";
    for step in 0..1 + rng.below(6) {
        let mut order = Vec::from_iter(0..12);
        rng.shuffle(&mut order);
        let mut next = || format!("%v{}", order.pop().unwrap());
        let input = |rng: &mut Rng, value| if rng.one_in(4) { format!("%k{}", rng.below(2)) } else { value };
        match rng.below(6) {
            0 => {
                for flags in ["def", "mod", "mod"] {
                    let to = next();
                    let from = input(rng, next());
                    source += &match rng.below(3) {
                        0 => format!("add mod {to}, {from}, {flags} @ccr\n"),
                        1 => format!("{to} = add {}, {from}, {flags} @ccr\n", next()),
                        _ => format!("{to} tied 1 = add {}, {from}, {flags} @ccr\n", next()),
                    };
                }
            }
            1 => {
                for flags in ["def", "mod", "mod", "mod", "mod"] {
                    source += &format!("add mod {}, {} or memory, {flags} @ccr\n", next(), next());
                }
            }
            2 => {
                source += &format!("cmp {}, {}, def @ccr\n", next(), input(rng, next()));
                source += &format!("{} in LOW = set @ccr\n", next());
                source += &format!("{} tied 1 = select {}, {}, @ccr\n", next(), next(), input(rng, next()));
            }
            3 => {
                source += &format!("{} = sub {}, {}, def @ccr\n", next(), next(), next());
                source += &format!("blt @ccr, {} -> a{step}, b{step}\n", next());
                source += &format!("a{step}:\n{} = set @ccr\njump -> c{step}\n", next());
                source += &format!("b{step}:\nselect mod {}, {}, @ccr\n", next(), input(rng, next()));
                source += &format!("jump -> c{step}\nc{step}:\n");
            }
            4 => source += &format!("{} @d0 = call {} @d1\n", next(), next()),
            _ => source += &format!("clc def @ccr\nadd mod {} @d3, {} in LOW, mod @ccr\n", next(), next()),
        }
    }
    source += "cmp %v0, %v1, def @ccr\nbne @ccr -> top, end\nend:\n";
    source.extend((0..12).map(|index| format!("take %v{index}\n")));
    source + "ret\n"
}

#[test]
fn compares_and_carry_chains_allocate_under_full_pressure_with_no_sparing_form() {
    for seed in seeds(50) {
        must_allocate(&HARSH, &Case::of(parsed(&HARSH, &chains(seed))), seed);
    }
}

/// A carry chain that reads `count` values and constants.
fn long_chain(count: usize, addend: &str) -> String {
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let define = each(&|at| format!("%v{at}:word = make\n"));
    let add = each(&|at| format!("adc mod %v{at}, {addend}, mod @ccr\n"));
    let take = each(&|at| format!("take %v{at}\n"));
    format!(".const %k:word\n%x:word = make\n{define}clc def @ccr\n{add}{take}ret")
}

#[test]
fn a_chain_that_does_not_fit_needs_only_harmless_edits() {
    for target in [HARMLESS.with(MOVES), HARMLESS.with(CONSTANTS), HARMLESS.with(MOVES).with(CONSTANTS)] {
        for addend in ["%k", "%x @d0"] {
            must_allocate(&target, &Case::of(parsed(&target, &long_chain(20, addend))), 0);
        }
    }
}

#[test]
fn a_chain_that_cannot_be_allocated_names_the_place_and_the_register() {
    let program = parsed(&HARSH, &long_chain(7, "%x"));
    let error = Allocator::default().run(&HARSH, &program).unwrap_err();
    let Error::DestroysLive { site: regdefs::Site::Inst(inst), reg, .. } = error else { panic!("{error}") };
    assert!(reg == cpu::registers::CCR && (9..16).contains(&inst.0), "{error}");
    assert!(error.to_string().contains("while ccr is live"), "{error}");
}

#[test]
fn a_loop_that_carries_is_entered_with_its_count_made_before_the_carry_is_cleared() {
    let source = "
        .const %four:word
        %sum:word = make
        clc def @ccr
        jump -> top(%four)
    top(%count:word):
        adc mod %sum, %count, mod @ccr
        djnz mod %count -> top(%count), end
    end:
        ret %sum, @ccr";
    must_allocate(&HARSH, &Case::of(parsed(&HARSH, source)), 0);
}

#[test]
fn a_parameter_is_not_brought_before_the_edge_that_defines_it() {
    let source = "
        cmp def @ccr
        %a:word in memory = make
        jump -> next(%a)
    next(%b:word):
        take %b
        ret @ccr";
    let target = HARMLESS.with(MOVES);
    must_allocate(&target, &Case::of(parsed(&target, source)), 0);
}

#[test]
fn a_side_exit_finds_its_homes_stored_before_the_compare() {
    let source = "
        .home %pc:word client0
        inc mod %pc
        cmp %pc, def @ccr
        trap_if @ccr !reads_homes
        ret";
    let function = Program::of(&text::parse(&HARSH, source).unwrap().function);
    for strategy in regdefs::Strategy::ALL {
        let allocation = Allocator::new(strategy).run(&HARSH, &function).unwrap().clone();
        check(&HARSH, &function, &allocation).unwrap();
    }
}

#[test]
fn a_listing_refuses_a_kept_copy_that_would_destroy_the_flags() {
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    let listed = |flags: &str| {
        let source =
            format!("%a:i32 @a0 = make def @ccr\n%b:i32 @d0 = copy %a @sp\ntake {flags}\nret %b @d0");
        let function = Program::of(&text::parse(&target, &source).unwrap().function);
        let mut allocator = Allocator::default();
        let (allocation, frame) = allocator.run_with_frame(&target, &function, &Default::default()).unwrap();
        frame.code(&target, &function, allocation, [Block(0)]).map(drop)
    };
    assert_eq!(listed(""), Ok(()));
    assert!(matches!(listed("@ccr"), Err(Error::DestroysLive { name: "ccr", .. })));
}

#[test]
fn thumb1_makes_its_constants_before_a_compare() {
    let target = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    let source = ".const %k:i32\n%a:i32 = make\ncmp %a, def @apsr\nadc mod %a, %k, mod @apsr\nret %a";
    let function = Program::of(&text::parse(&target, source).unwrap().function);
    let allocation = Allocator::default().run(&target, &function).unwrap().clone();
    assert!(matches!(allocation.before(Inst(1)), [Edit::Remat { .. }]));
    assert_eq!(allocation.edits().len(), 1);
}

#[test]
fn the_checker_refuses_an_edit_just_where_the_flags_are_live() {
    let source = "
        %a:word @d0 = make
        cmp %a, def @ccr
        blt @ccr -> again, other
    again:
        nop
        beq @ccr -> end, other
    other:
        trap !clobbers(ccr)
        peek @ccr
        call
        peek @ccr
        jump -> end
    end:
        ret";
    let program = parsed(&HARSH, source);
    let mut sound = AllocationParts::from(Allocator::default().run(&HARSH, &program).unwrap());
    sound.slots.push(HARSH.slot_shape(cpu::types::WORD));
    let store = Edit::Store { ty: cpu::types::WORD, from: cpu::registers::D0.any(), to: Slot::Spill(0) };
    let live = LiveRegisters::new(&HARSH, &program);
    let is_refused = |change: &dyn Fn(&mut AllocationParts)| {
        let mut parts = sound.clone();
        change(&mut parts);
        let allocation = parts.into();
        assert_eq!(check(&HARMLESS, &program, &allocation), Ok(()));
        check(&HARSH, &program, &allocation).is_err()
    };
    for inst in 0..program.inst_count() {
        let is_live = [2, 3, 4, 6, 8].contains(&inst);
        assert_eq!(is_refused(&|parts| parts.insts[inst].before.push(store)), is_live, "inst{inst}");
        assert_eq!(!live.before(Inst(inst as u32)).is_empty(), is_live, "inst{inst}");
    }
    for (block, edge) in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)] {
        let is_live = (block, edge) == (0, 0);
        assert_eq!(is_refused(&|parts| parts.edges[block][edge].push(store)), is_live);
        assert_eq!(!live.on_edge(Block(block as u32), edge).is_empty(), is_live);
    }
    assert!(is_refused(&|parts| parts.insts[1].after.push(store)));
}

#[test]
fn the_scheduler_and_the_explanation_cope() {
    let allocator = &mut Allocator::default();
    for seed in seeds(20) {
        let program = parsed(&HARSH, &chains(seed));
        let scheduled = Program::of(&allocator.schedule(&HARSH, &program, []).unwrap());
        check(&HARSH, &scheduled, allocator.run(&HARSH, &scheduled).unwrap()).unwrap();
    }
    let function = text::parse(&HARSH, &long_chain(5, "%k").replace("ret", "ret %x")).unwrap();
    let waiting = function.value("x").unwrap();
    let explanation =
        allocator.explain(&HARSH, &Program::of(&function.function), waiting).unwrap().to_string();
    assert!(explanation.contains("to make room for the code that needs its flags"), "{explanation}");
}
