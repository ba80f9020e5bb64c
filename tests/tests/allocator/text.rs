//! The text form: what it means, that it round-trips, and what it says about mistakes.

use crate::{ARM, SYSV};
use regdefs::text::{parse, print};
use regdefs::{
    Access, Block, Builder, Edit, Function, Inst, Operand, Place, Reg, Site, Slot, Target, Type, Value,
};
use regdefs_machines::{arm, x86};
use x86::{classes, registers as r, types};

/// Every construct, as the printer spells it.
const EVERYTHING: &str = r#".values 9
.insts 30
.const %k/5:i64 in Q_REGS
+ slot0 8 align 8
+ slot1 16 align 16 scalable
+ saves rbx:64, zmm6:128
+ used rax, rbx
block1 frequency 0.1:
    inst4: %"a b"/2:i64 @rdi [rdi], %0:i128 part 1 fresh early [rdx] = args def %1:f32 [zmm0]
    + after store i64 slot0 <- rdi
    %"a b"/2 tied 1 [rax] = "copy" %"a b"/2 commutes 2 or memory [slot0], %k/5 or const [const %k/5] !swapped
    + before remat rcx <- %k/5
    + before load i64 rbx <- client3
    inst0: call mod %0 in AD_REGS [rax], @rsp [rsp] !call(win64) !clobbers(rbx, k1)
    %3:i64 [none] = mov %k/5 [none] !copy !deleted
    "\"\\\u{a}" %3 in memory late [slot1], %3 in client7 [client7] -> block0(%3, %k/5), block1
    + edge 1 move i64 rax <- rbx
block0(%4:i64, %6:i64):
    inst9: trap _ [none] !end !call
"#;

#[test]
fn every_construct_reads_back_as_printed() {
    let parsed = parse(&SYSV, EVERYTHING).unwrap();
    // `def` is needed only after the name, so the printer moves that operand to the left.
    let expected = EVERYTHING.replace(" = args def %1:f32 [zmm0]", ", %1:f32 [zmm0] = args");
    assert_eq!(print(&SYSV, &parsed.function, parsed.allocation.as_ref()).to_string(), expected);

    let (function, allocation) = (parsed.function, parsed.allocation.unwrap());
    let (k, rax) = (Value::new(5, types::I64), r::RAX.any());
    assert_eq!((function.entry(), function.value_count(), function.inst_count()), (Block(1), 9, 30));
    assert!(function.insts(Block(1)).eq([4, 5, 0, 1, 2].map(Inst)));
    assert_eq!(function.constant(k), Some(classes::Q_REGS));
    assert_eq!(function.inst_name(Inst(2)), "\"\\\n");
    assert!(!function.is_copy(Inst(5)) && function.is_copy(Inst(1)));
    assert_eq!(
        allocation.places(Inst(5)),
        [Place::Reg(rax), Place::Slot(Slot::Spill(0)), Place::Constant(5)]
    );
    assert_eq!(allocation.before(Inst(0))[0], Edit::Remat { value: k, to: r::RCX.any() });
    assert_eq!(allocation.on_edge(Block(1), 1), [Edit::Move { ty: types::I64, from: r::RBX.any(), to: rax }]);
}

/// All that `Function` says, in a form that compares.
fn facts(function: &impl Function) -> String {
    let value = |value| format!("{value:?} {:?} {:?}", function.value_name(value), function.constant(value));
    let mut facts = format!("{:?}", (function.entry(), function.inst_count(), function.value_count()));
    for block in (0..function.block_count() as u32).map(Block) {
        let params: Vec<_> = function.params(block).map(value).collect();
        facts += &format!("\n{params:?} {:?}", function.frequency(block));
        for inst in function.insts(block) {
            let operands: Vec<_> =
                function.operands(inst).map(|operand| (operand, operand.value.map(value))).collect();
            let flags = (function.is_copy(inst), function.is_terminator(inst), function.call(inst));
            facts += &format!("\n{inst} {:?} {operands:?} {flags:?}", function.inst_name(inst));
            facts += &format!("{:?}", function.clobbers(inst).as_ref());
        }
        for (edge, successor) in function.successors(block).enumerate() {
            facts +=
                &format!("\n{successor} {:?}", function.args(block, edge).map(value).collect::<Vec<_>>());
        }
    }
    facts
}

fn assert_round_trip<const W: usize>(target: &Target<W>, function: &impl Function) -> String {
    let text = print(target, function, None).to_string();
    for text in [&text, &format!("{:#}", print(target, function, None))] {
        let parsed = parse(target, text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(facts(&parsed.function), facts(function), "{text}");
    }
    text
}

#[test]
fn any_names_numbers_and_frequencies_round_trip() {
    let names = [
        "",
        "x",
        "x",
        "7",
        "-",
        "->",
        "a-",
        "%",
        "#",
        "ret",
        "copy",
        "call",
        "def",
        "é\u{202e}\r",
        ".const",
        "a/1",
        "block0:",
    ];
    let frequencies = [0.0, 1e-30, 0.1, f32::MAX, -1.0, f32::INFINITY, f32::NAN];
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut builder = Builder::new();
        let values: Vec<_> = (0..rng.usize(1..6)).map(|_| builder.value(types::I64)).collect();
        for &value in &values {
            rng.choice(&names[..seed as usize % names.len()])
                .into_iter()
                .for_each(|name| builder.set_name(value, name));
            if rng.u8(..4) == 0 {
                builder.set_constant(value, classes::Q_REGS);
            }
        }
        let blocks = [Block(0), builder.block(), builder.block()];
        let value = |rng: &mut fastrand::Rng| values[rng.usize(..values.len())];
        for _ in 0..8 {
            builder.switch_to(blocks[rng.usize(..3)]);
            let operands = [Operand::write, Operand::read, Operand::modify].map(|make| make(value(&mut rng)));
            let inst = builder.quoted_inst(
                rng.choice(names).unwrap(),
                operands[rng.usize(..3)..].iter().copied().filter(|_| rng.bool()),
            );
            match rng.u8(..5) {
                0 => inst.copy(),
                1 => inst.call(x86::conventions::SYSV),
                2 => inst.call(x86::conventions::WIN64).clobbers(SYSV.fixed()),
                3 => inst.terminator(),
                _ => inst,
            };
        }
        for block in blocks {
            builder.switch_to(block);
            builder.set_params([value(&mut rng)]);
            builder.set_frequency(rng.choice(frequencies).unwrap());
            builder.quoted_inst(rng.choice(names).unwrap(), []).to(blocks[rng.usize(..3)], [value(&mut rng)]);
            if rng.bool() {
                builder.set_entry();
            }
        }
        assert_round_trip(&SYSV, &builder);
    }
}

#[test]
fn a_name_never_takes_a_number_that_is_spelled_out() {
    let parsed = parse(&SYSV, "a:\n%x:i64 = op\njump -> block0\nblock0:\n%0:i32 = op %x\nret").unwrap();
    assert_eq!((parsed.value("%x").unwrap().index, parsed.value("0").unwrap().ty), (1, types::I32));
    assert_eq!(parsed.function.entry(), Block(1));
    assert!(assert_round_trip(&SYSV, &parsed.function).contains("%x:i64 = op"));
}

#[test]
fn a_run_goes_by_its_view() {
    let target = ARM.with(arm::features::NEON);
    let parsed = parse(&target, "%a:f64 @d17, %b:f32 @s2, %c:v128 @s4 = op !clobbers(d20)\nret").unwrap();
    assert!(assert_round_trip(&target, &parsed.function).contains("%a:f64 @d17, %b:f32 @s2, %c:v128 @q1"));
}

#[test]
fn layout_and_comments_change_nothing() {
    let clean = "entry:\n%a:i64 @rdi = args\njump -> next(%a)\nnext(%b:i64):\nret %b\n";
    let messy = "\u{feff}# é\r\n\r\nentry: // x\r\n\t%a : i64@rdi=args\u{a0}\r\njump->next(%a)\r\nnext(%b):\r\nret %b:i64 # \"";
    assert_eq!(facts(&parse(&SYSV, messy).unwrap().function), facts(&parse(&SYSV, clean).unwrap().function));
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    let cases = [
        ("", "1:1: the text has no instruction"),
        ("ret\n%é:i64 = op %é @rxa", "2:17: the machine has no register `rxa`"),
        ("%a:int = op", "1:4: the machine has no type `int`"),
        ("op %a:i64 in NOPE", "1:14: the machine has no class `NOPE`"),
        ("op !call(fast)", "1:10: the machine has no convention `fast`"),
        ("op %a:i64\nop %b", "2:4: this value needs a type"),
        ("op %a:i64, %a:i32", "1:12: this value already has type `i64`"),
        ("op %a/1:i64, %b/1", "1:14: the value of this number already has another name"),
        ("op %a:i64 %b", "1:11: expected `,` or a constraint, found `%`"),
        ("op %a:i64,", "1:11: expected an operand"),
        ("op 5", "1:4: expected an operand"),
        ("op %a:i64 @rax in Q_REGS", "1:16: an operand takes only one of"),
        ("%a:i64 late = op", "1:8: only a use can be `late`"),
        ("op %a:i64 part 256", "1:16: expected a register's offset"),
        ("op %a:i8 @ah", "1:11: a value lies at the low end of its register"),
        ("op %a:i8 [ah]", "1:11: a value lies at the low end of its register"),
        ("op %a:i128 part 0 part 1", "1:19: `part` is given twice"),
        ("op !call(sysv) !call(win64)", "1:17: `!call` is given twice"),
        ("ret %a:", "1:8: expected a name from the description, but the line ends"),
        ("op !cal", "1:5: expected `call`"),
        ("jump -> nowhere", "1:9: no block has this label"),
        ("a:\nret\na:", "3:1: this block already starts on line 1"),
        ("a: ret", "1:1: a label needs a line of its own"),
        ("block3:\nret", "1:1: block numbers must run from 0"),
        ("op\ninst0: ret", "2:1: inst0 is already on line 1"),
        ("op %4000000000:i64", "1:5: numbers go up to"),
        ("op %99999999999999999999:i64", "1:5: expected a smaller number"),
        ("inst4000000000: ret", "1:1: numbers go up to"),
        (".insts 4000000000", "1:8: numbers go up to"),
        ("\"op", "1:1: this `\"` is not closed"),
        ("\"\\n\"", "1:1: the only escapes are"),
        ("op;", "1:3: unexpected character ';'"),
        ("# a\rret", "1:4: a line must end in LF"),
        ("op %a:i64 [rax], %a", "1:18: the text has an allocation, so this operand needs a place"),
        ("ret\n+ before move i64 rax <- rbx", "2:3: no instruction of this block follows"),
        ("+ after move i64 rax <- rbx", "1:3: no instruction of this block comes before"),
        ("ret\n+ edge 0 move i64 rax <- rbx", "2:3: no branch above has a successor"),
        ("+ before load i64 rax <- rbx", "1:10: a `load` cannot go between these places"),
        ("+ slot1 8 align 8", "1:3: slots are declared in order"),
    ];
    for (text, expected) in cases {
        let error = parse(&SYSV, text).expect_err(text);
        let found = format!("{}:{}: {}", error.line, error.column, error.message);
        assert!(found.starts_with(expected), "{text:?} gave {found}");
    }
}

#[test]
fn a_site_maps_back_to_its_line() {
    let parsed = parse(&SYSV, "\na:\n\ninst3: op\njump -> a").unwrap();
    let sites =
        [Site::Block(Block(0)), Site::Operand(Inst(3), 0), Site::Edge(Block(0), 0), Site::Inst(Inst(1))];
    assert_eq!(sites.map(|site| parsed.line(site)), [Some(2), Some(4), Some(5), None]);
}

#[test]
fn an_error_is_told_in_the_names_of_the_text() {
    let parsed = parse(&SYSV, "%a:i64 = op\n\nret %a, %lost:i64, %7:i64").unwrap();
    let error = regdefs::Allocator::default().run(&SYSV, &parsed.function).unwrap_err();
    assert_eq!(
        parsed.describe(error.site(), error),
        "line 3: inst1, operand 1: %lost is used but defined nowhere"
    );
    assert_eq!(parsed.describe(Site::Function, "0 %0 %7 %10 %"), "0 %a %7 %10 %");
}

#[test]
fn a_malformed_function_still_prints() {
    let mut builder = Builder::new();
    let stray = Value::new(70, Type::from_index(900));
    builder
        .inst("op", [Operand::read(stray), Operand::fixed(Access::Def, Reg::from_index(999))])
        .to(Block(8), []);
    assert_eq!(print(&SYSV, &builder, None).to_string(), "block0:\n    op %70:?900, def @?999 -> block8\n");
}

#[test]
fn damaged_text_is_refused_or_prints_to_a_fixed_point() {
    let (original, mut accepted): (Vec<char>, _) = (EVERYTHING.chars().collect(), 0);
    for seed in 0..4000 {
        let (mut rng, mut text) = (fastrand::Rng::with_seed(seed), original.clone());
        let (at, from) = (rng.usize(..text.len() - 12), rng.usize(..text.len() - 12));
        text.splice(at..at + rng.usize(..4), original[from..from + rng.usize(..4)].iter().copied());
        let Ok(parsed) = parse(&SYSV, &String::from_iter(text)) else { continue };
        let printed = print(&SYSV, &parsed.function, parsed.allocation.as_ref()).to_string();
        let again = parse(&SYSV, &printed).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{printed}"));
        assert_eq!(
            (facts(&again.function), again.allocation),
            (facts(&parsed.function), parsed.allocation),
            "seed {seed}"
        );
        accepted += 1;
    }
    assert!(accepted > 200);
}

#[test]
fn a_name_implies_its_suffix_in_any_case() {
    let text = "block0:\n    %a:i64 @rdi = ARGS\n    CALL\n    %b:i64 = Copy %a\n    \"Call\"\n    RET\n";
    let function = parse(&SYSV, text).unwrap().function;
    assert!(function.is_entry(Inst(0)) && function.is_copy(Inst(2)) && function.is_terminator(Inst(4)));
    assert_eq!([1, 3].map(|inst| function.call(Inst(inst))), [Some(SYSV.convention()), None]);
    assert_eq!(print(&SYSV, &function, None).to_string(), text);
}

#[test]
fn a_frequency_may_have_an_exponent() {
    for (spelling, frequency) in
        [("2e+06", 2e6), ("2.5E+3", 2.5e3), ("1e-06", 1e-6), (".5e+1", 5.0), ("2e6", 2e6)]
    {
        let function = parse(&SYSV, &format!("entry frequency {spelling}:\nret")).unwrap().function;
        assert_eq!(function.frequency(Block(0)), Some(frequency), "{spelling}");
    }
    let mistake = parse(&SYSV, "entry frequency 2e+:\nret").unwrap_err();
    assert_eq!(mistake.to_string(), "line 1, column 17: expected a frequency, found `2e+`");
}

/// A collector may move the object, so the root must be read from its slot again.
#[test]
fn a_root_that_a_safepoint_modifies_has_no_stale_copy() {
    let function = parse(&SYSV, "%p:i64 @rbx = new\ncall mod %p in memory\nload %p\nret").unwrap().function;
    for strategy in regdefs::Strategy::ALL {
        let allocation = regdefs::Allocator::new(strategy).run(&SYSV, &function).unwrap().clone();
        let (Some(Place::Slot(from)), Some(Place::Reg(to))) =
            (allocation.place(Inst(1), 0), allocation.place(Inst(2), 0))
        else {
            panic!("{allocation:?}")
        };
        let between = [allocation.after(Inst(1)), allocation.before(Inst(2))].concat();
        assert_eq!(between, [Edit::Load { ty: types::I64, from, to }]);
    }

    let stale = "+ slot0 8 align 8\n+ saves rbx:64\n+ used rbx\n%p:i64 @rbx [rbx] = new\n\
        + after store i64 slot0 <- rbx\ncall ACCESS %p in memory [slot0]\nload %p [rbx]\nret";
    let is_accepted = |access| {
        let parsed = parse(&SYSV, &stale.replace("ACCESS", access)).unwrap();
        regdefs::check(&SYSV, &parsed.function, &parsed.allocation.unwrap()).is_ok()
    };
    assert_eq!(["use", "mod"].map(is_accepted), [true, false]);
}

#[test]
fn registers_have_the_names_of_their_mode() {
    let source = "+ saves rbx:32\n+ used rax\n%x:i32 @rax [rax] = op @rsp [rsp] !clobbers(rcx)\nret %x [rax]";
    for (target, prefix) in [(crate::X86_32, 'e'), (SYSV, 'r')] {
        let reprint = |source: &str| {
            let parsed = parse(&target, source).unwrap();
            print(&target, &parsed.function, parsed.allocation.as_ref()).to_string()
        };
        let printed = reprint(source);
        let counts = ["ax", "bx", "cx", "sp"].map(|name| printed.matches(&format!("{prefix}{name}")).count());
        assert_eq!(counts, [4, 1, 1, 2], "{printed}");
        assert_eq!(reprint(&printed), printed);
    }
}
