//! The allocator and the tools around it take memory in proportion to a function, whatever its shape or claims.
//!
//! It is a program of its own because counting would slow the other tests.

use regdefs::{
    Allocation, Allocator, Block, Builder, Function, Inst, Locations, OccupiedRegisters, Operand, Strategy,
    Value,
};
use regdefs::{check, picture, text};
use regdefs_machines::x86::types::I64;
use regdefs_tests::shapes::{self, TARGET, TARGET_WITH_HOMES};

/// A power of two apart, so that vectors are about as full at both.
const SIZES: [usize; 2] = [500, 8_000];
/// For each instruction. Quadratic growth would give 16.
const MOST_GROWTH: f64 = 2.0;
/// The interference graph has a budget in proportion to the function, which only the larger size reaches.
const MOST_GROWTH_IN_COLORING: f64 = 4.0;

/// Gives how much it has made, if its heap does not show that.
type Tool = fn(&Builder, &Allocation) -> usize;

const TOOLS: [(&str, Tool); 10] = [
    ("fast", |function, _| edits(Strategy::Fast, function)),
    ("priority", |function, _| edits(Strategy::Priority, function)),
    ("coloring", |function, _| edits(Strategy::Coloring, function)),
    ("listing", |function, _| {
        let mut allocator = Allocator::default();
        let (allocation, frame) =
            allocator.run_with_frame(&TARGET_WITH_HOMES, function, &function.frame_options()).unwrap();
        let order = (0..function.block_count() as u32).map(Block);
        frame.code(&TARGET_WITH_HOMES, function, allocation, order).unwrap().iter().count()
    }),
    ("explain", |function, _| {
        Allocator::default().explain(&TARGET, function, Value::new(0, I64)).unwrap().len()
    }),
    ("check", |function, allocation| check(&TARGET, function, allocation).map(|()| 0).unwrap()),
    ("locations", |function, allocation| Locations::new(&TARGET, function, allocation).map(|_| 0).unwrap()),
    ("occupied", |function, allocation| {
        OccupiedRegisters::new(&TARGET, function, allocation).map(|_| 0).unwrap()
    }),
    ("picture", |function, allocation| picture(&TARGET, function, allocation).unwrap().len()),
    ("print and parse", |function, allocation| {
        text::parse(&TARGET, &text::print(&TARGET, function, Some(allocation)).to_string())
            .map(|_| 0)
            .unwrap()
    }),
];

fn edits(strategy: Strategy, function: &Builder) -> usize {
    Allocator::new(strategy).run(&TARGET, function).unwrap().edits().len()
}

/// All that is ever allocated counts, so work that frees its memory as it goes shows too.
#[test]
#[ignore = "slow; .ci/run runs it"]
fn memory_and_output_grow_with_the_function() {
    let mut excesses = Vec::new();
    for (shape_name, shape) in shapes::ALL {
        let inputs = SIZES.map(shape).map(|function| {
            let allocation = Allocator::default().run(&TARGET, &function).unwrap().clone();
            (function, allocation)
        });
        for (tool_name, tool) in TOOLS {
            let [small, large] = inputs.each_ref().map(|(function, allocation)| {
                let mut output = 0;
                let heap = allocation_counter::measure(|| output = tool(function, allocation));
                // A large document grows by an eighth at a time, and each of those steps would count in full.
                let heap = if tool_name == "picture" { heap.bytes_max } else { heap.bytes_total };
                // Next to nothing may grow to a little.
                [heap as usize, output.max(function.inst_count())]
                    .map(|it| it as f64 / function.inst_count() as f64)
            });
            let most = if tool_name == "coloring" { MOST_GROWTH_IN_COLORING } else { MOST_GROWTH };
            for (what, (small, large)) in ["heap", "output"].into_iter().zip(small.into_iter().zip(large)) {
                let report = format!(
                    "{tool_name} on {shape_name}: {what} of {small:.0} an instruction, and then {large:.0}"
                );
                println!("{report}");
                excesses.extend((large > most * small).then_some(report));
            }
        }
    }
    assert!(excesses.is_empty(), "{excesses:#?}");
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
