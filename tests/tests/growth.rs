//! The allocator and the tools around it take memory in proportion to a function, whatever its shape or claims.
//!
//! It is a program of its own because counting would slow the other tests.

use regdefs::{
    Allocation, Allocator, Block, Builder, Function, Inst, Locations, Operand, Safepoint, Strategy, Value,
};
use regdefs::{check, picture, text};
use regdefs_machines::x86::types::I64;
use regdefs_tests::shapes::{self, TARGET};

/// A power of two apart, so that vectors are about as full at both.
const SIZES: [usize; 2] = [500, 8_000];
/// Quadratic growth would give 16.
const MOST_GROWTH_PER_INST: f64 = 2.0;
/// Liveness and the interference graph have budgets in proportion to the function, which only the larger size reaches.
const MOST_GROWTH_IN_ALLOCATING: f64 = 4.0;

type Tool = fn(&Builder, &Allocation);

const TOOLS: [(&str, Tool); 8] = [
    ("fast", |function, _| _ = Allocator::new(Strategy::Fast).run(&TARGET, function).unwrap()),
    ("priority", |function, _| _ = Allocator::new(Strategy::Priority).run(&TARGET, function).unwrap()),
    ("coloring", |function, _| _ = Allocator::new(Strategy::Coloring).run(&TARGET, function).unwrap()),
    ("explain", |function, _| {
        drop(Allocator::default().explain(&TARGET, function, Value::new(0, I64)).unwrap())
    }),
    ("check", |function, allocation| check(&TARGET, function, allocation).unwrap()),
    ("locations", |function, allocation| drop(Locations::new(&TARGET, function, allocation).unwrap())),
    ("picture", |function, allocation| drop(picture(&TARGET, function, allocation).unwrap())),
    ("print and parse", |function, allocation| {
        text::parse(&TARGET, &text::print(&TARGET, function, Some(allocation)).to_string()).unwrap();
    }),
];

/// All that is ever allocated counts, so work that frees its memory as it goes shows too.
#[test]
fn memory_grows_with_the_function() {
    for (shape_name, shape) in shapes::ALL {
        let inputs = SIZES.map(shape).map(|function| {
            let allocation = Allocator::default().run(&TARGET, &function).unwrap().clone();
            (function, allocation)
        });
        for (tool_name, tool) in TOOLS {
            let [small, large] = inputs.each_ref().map(|(function, allocation)| {
                let bytes = allocation_counter::measure(|| tool(function, allocation)).bytes_total;
                bytes as f64 / function.inst_count() as f64
            });
            let allocates = ["fast", "priority", "coloring", "explain"].contains(&tool_name);
            let most = if allocates { MOST_GROWTH_IN_ALLOCATING } else { MOST_GROWTH_PER_INST };
            assert!(
                large <= most * small,
                "{tool_name} on {shape_name}: {small:.0} bytes an instruction, and then {large:.0}"
            );
        }
    }
}

/// Each of so many values with homes is changed once, and followed by a side exit, a helper that writes the homes
/// and a safepoint.
fn long_trace(homes: usize) -> Builder {
    let mut f = Builder::new();
    for home in 0..homes as u32 {
        let (value, exit, next) = (f.value(I64), f.block(), f.block());
        f.set_home(value, home);
        f.inst("inc", [Operand::modify(value)]);
        f.inst("branch", []).to(next, []).to(exit, []);
        f.switch_to(exit);
        f.inst("ret", []).reads_homes().terminator();
        f.switch_to(next);
        f.inst("helper", []).writes_homes().safepoint(Safepoint::Slots);
    }
    f.ret([]);
    f
}

#[test]
fn checking_does_not_multiply_homes_by_exits() {
    let [small, large] = [125, 2000].map(|homes| {
        let function = long_trace(homes);
        let allocation = Allocator::default().run(&TARGET, &function).unwrap().clone();
        let heap = allocation_counter::measure(|| check(&TARGET, &function, &allocation).unwrap());
        heap.bytes_total as f64 / homes as f64
    });
    assert!(large <= MOST_GROWTH_PER_INST * small, "{small:.0} bytes a home, and then {large:.0}");
}

/// Two instructions and one value, among as many as it likes to claim.
struct Boastful {
    values: usize,
    insts: usize,
}

impl Function for Boastful {
    fn block_count(&self) -> usize {
        1
    }

    fn inst_count(&self) -> usize {
        self.insts
    }

    fn value_count(&self) -> usize {
        self.values
    }

    fn insts(&self, _: Block) -> impl Iterator<Item = Inst> {
        [Inst(0), Inst(1)].into_iter()
    }

    fn successors(&self, _: Block) -> impl Iterator<Item = Block> {
        std::iter::empty()
    }

    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand> {
        std::iter::once([Operand::write, Operand::read][inst.0 as usize](Value::new(0, I64)))
    }

    fn is_terminator(&self, inst: Inst) -> bool {
        inst == Inst(1)
    }
}

#[test]
fn numbers_that_are_only_claimed_cost_nothing() {
    let allocation = Allocator::default().run(&TARGET, &Boastful { values: 1, insts: 2 }).unwrap().clone();
    let huge = u32::MAX as usize;
    for (values, insts, is_within_limits) in [(1 << 26, 1 << 24, true), (huge, 2, false), (1, huge, false)] {
        let function = Boastful { values, insts };
        let heap = allocation_counter::measure(|| {
            let printed = text::print(&TARGET, &function, Some(&allocation)).to_string();
            assert!(printed.starts_with(".values") || printed.starts_with(".insts"), "{printed}");
            assert_eq!(check(&TARGET, &function, &allocation).is_ok(), is_within_limits);
            assert_eq!(Locations::new(&TARGET, &function, &allocation).is_ok(), is_within_limits);
            assert_eq!(picture(&TARGET, &function, &allocation).is_ok(), is_within_limits);
            if !is_within_limits {
                let mut allocator = Allocator::default();
                assert!(allocator.run(&TARGET, &function).is_err());
                assert!(allocator.schedule(&TARGET, &function, []).is_err());
                assert!(allocator.explain(&TARGET, &function, Value::new(0, I64)).is_err());
            }
        });
        assert!(
            heap.bytes_max < 1 << 20,
            "{} bytes for {values} values and {insts} instructions",
            heap.bytes_max
        );
    }
}

#[test]
fn a_picture_does_not_multiply_blocks_by_live_values() {
    // Twenty values are live through every block, and each block has two instructions.
    let function = shapes::nested_loops(2000);
    let allocation = Allocator::default().run(&TARGET, &function).unwrap().clone();
    let bytes = picture(&TARGET, &function, &allocation).unwrap().len() / function.inst_count();
    assert!(bytes < 1200, "{bytes} bytes an instruction");
}
