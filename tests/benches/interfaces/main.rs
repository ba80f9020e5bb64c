//! Times every way in and every tool, per instruction: `cargo bench --bench interfaces -- [corpus | shapes]`.
//!
//! The corpus part translates bundled corpus files to bundled machines, keeping each operand and clobber. Time is
//! the thread's CPU time under the default strategy, the best of several rounds that alternate between the rows.

mod assembly;
mod signatures;
mod translate;

use anyhow::Result;
use cpu_time::ThreadTime;
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Function as _, PReg, RegClass};
use regdefs::{
    Allocation, Allocator, Block, Builder, FrameOptions, Function, Inst, Locations, OccupiedRegisters, Place,
    Reg, RegSet, Target, Transfer, text,
};
use regdefs_machines::assembly::{AARCH64, Syntax, X86};
use regdefs_machines::{aarch64, arm, avr, x86};
use regdefs_tests::corpus::{self, File};
use regdefs_tests::{program::Program, shapes};
use signatures::Signatures;
use std::hint::black_box;
use translate::{Mapping, build};

const ROUNDS: usize = 3;
/// Functions of fewer instructions are small.
const SMALL: usize = 50;
const SHAPE_SIZES: [usize; 2] = [10_000, 100_000];

/// A name, and the work for the function at a position.
type Row<'a> = (&'static str, Box<dyn FnMut(usize) + 'a>);

fn row<'a, T>(name: &'static str, mut work: impl FnMut(usize) -> T + 'a) -> Row<'a> {
    (name, Box::new(move |at| drop(black_box(work(at)))))
}

fn main() -> Result<()> {
    // `cargo bench -- ARGUMENT` gives the argument to every benchmark.
    let wants = |part| std::env::args().skip(1).all(|arg| arg == "--bench" || arg == part);
    if !wants("corpus") && !wants("shapes") {
        println!("Skipped: this benchmark's only argument is `corpus` or `shapes`.");
    }
    if wants("corpus") {
        on_x86(&load("sqlite.x86_64")?);
        on_aarch64(&load("tfjs.aarch64")?);
    }
    if wants("shapes") {
        for (name, shape) in shapes::ALL {
            let functions = SHAPE_SIZES.map(shape);
            let columns = [0, 1].map(|at| (vec![at], functions[at].inst_count()));
            let rows = tools(&shapes::TARGET_WITH_HOMES, &functions);
            race(name, SHAPE_SIZES.map(|size| size.to_string()), columns, rows);
        }
    }
    Ok(())
}

fn load(name: &str) -> Result<File> {
    File::load(&std::path::Path::new(corpus::BUNDLED).join(format!("{name}.postcard.zst")))
}

fn on_x86(file: &File) {
    let reg = |preg: PReg| match preg.class() {
        RegClass::Int => x86::Gpr::from_encoding(preg.hw_enc() as u16).map(Reg::any),
        _ => x86::Zmm::from_encoding(preg.hw_enc() as u16).map(Reg::any),
    };
    let x86 = like_the_corpus(
        file,
        Mapping { target: shapes::TARGET, types: [x86::types::I64, x86::types::V128], reg },
    );
    let arm = Mapping {
        target: arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP),
        types: [arm::types::I32, arm::types::F64],
        reg: |preg| match preg.class() {
            RegClass::Int => arm::MACHINE.members(arm::classes::GENERAL_REGS).iter().nth(x86_rank(preg)?),
            _ => arm::D::from_encoding(preg.hw_enc() as u16).map(Reg::any),
        },
    };
    let avr = Mapping {
        target: avr::target(avr::modes::DEFAULT, avr::conventions::GCC),
        types: [avr::types::I16; 2],
        reg: |preg| avr::Pair::from_encoding(30 - 2 * x86_rank(preg)? as u16).map(Reg::any),
    };
    let builders: Vec<_> = translate(file, &x86, true).iter().map(|own| build(own, x86.types[0])).collect();
    let mut rows = ways_in(file, &x86);
    rows.extend([
        native("not SSA", file, &x86, false),
        native("arm", file, &arm, true),
        native("avr, in pairs", file, &avr, true),
    ]);
    rows.extend(tools(&x86.target, &builders).into_iter().skip(1));
    race_by_size(file, rows);
    back_end(file, &x86);
    writing(file, &x86, X86);
}

/// The position among x86's general registers, without the stack and frame pointers.
fn x86_rank(preg: PReg) -> Option<usize> {
    (0..16)
        .filter(|encoding| ![4, 5].contains(encoding))
        .position(|encoding| PReg::new(encoding, RegClass::Int) == preg)
}

fn on_aarch64(file: &File) {
    let mapping = Mapping {
        target: aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64),
        types: [aarch64::types::I64, aarch64::types::V128],
        reg: |preg| match preg.class() {
            RegClass::Int => aarch64::Gpr::from_encoding(preg.hw_enc() as u16).map(Reg::any),
            _ => aarch64::Vector::from_encoding(preg.hw_enc() as u16).map(Reg::any),
        },
    };
    let mapping = like_the_corpus(file, mapping);
    race_by_size(file, ways_in(file, &mapping));
    back_end(file, &mapping);
    writing(file, &mapping, AARCH64);
}

/// What a back end's calls add to allocation. Each row does the work of those above it too.
fn back_end<const W: usize>(file: &File, mapping: &Mapping<W>) {
    let target = &mapping.target;
    let functions = &translate(file, mapping, true);
    let mut allocator = Allocator::default();
    let traps =
        &Vec::from_iter(functions.iter().map(|f| traps(target, f, allocator.run(target, f).unwrap())));
    let signatures = &Vec::from_iter(functions.iter().map(Signatures::of));
    let framing = |name, lists: bool, lowers: bool| {
        let mut allocator = Allocator::default();
        row(name, move |at| {
            if lowers {
                signatures[at].lower(target);
            }
            let function = &functions[at];
            let options = FrameOptions { transfers: &traps[at], ..FrameOptions::default() };
            let (allocation, frame) = allocator.run_with_frame(target, function, &options).unwrap();
            black_box(&lists.then(|| frame.code(target, function, allocation, blocks(function)).unwrap()));
        })
    };
    let rows = vec![
        allocating("allocate", *target, functions),
        framing("with a frame", false, false),
        framing("and code in order", true, false),
        framing("and signatures", true, true),
    ];
    let times = race_by_size(file, rows);
    let [small, rest] = [0, 1].map(|column| 100.0 * (times[3][column] / times[0][column] - 1.0));
    println!("  {:20} {small:9.1}% {rest:9.1}%", "which add");
}

/// Writing a function's assembly from its listing, beside allocating it.
fn writing<const W: usize>(file: &File, mapping: &Mapping<W>, syntax: &dyn Syntax<W>) {
    let target = &mapping.target;
    let functions = &translate(file, mapping, true);
    let mut allocator = Allocator::default();
    let framed = Vec::from_iter(functions.iter().map(|f| {
        let transfers = &traps(target, f, allocator.run(target, f).unwrap());
        let options = FrameOptions { transfers, ..FrameOptions::default() };
        let (allocation, frame) = allocator.run_with_frame(target, f, &options).unwrap();
        (allocation.clone(), frame)
    }));
    let listings = functions
        .iter()
        .zip(&framed)
        .map(|(f, (allocation, frame))| frame.code(target, f, allocation, blocks(f)));
    let listings = Vec::from_iter(listings.map(Result::unwrap));
    let mut text = String::new();
    let rows = vec![
        allocating("allocate", *target, functions),
        row("write assembly", |at| {
            text.clear();
            assembly::write(syntax, target, &listings[at], &mut text);
        }),
    ];
    race_by_size(file, rows);
}

fn blocks(f: &impl Function) -> impl Iterator<Item = Block> + Clone {
    (0..f.block_count() as u32).map(Block)
}

/// An exit with an operand in a slot or a saved register can only be a trap.
fn traps<const W: usize>(
    target: &Target<W>,
    f: &impl Function,
    allocation: &Allocation,
) -> Vec<(Inst, Transfer)> {
    let exits = blocks(f).filter(|&block| f.successors(block).next().is_none());
    let is_lost = |place: &Place| !matches!(*place, Place::Reg(reg) if target.call_used().contains(reg));
    let traps = exits
        .filter_map(|block| f.insts(block).last())
        .filter(|&inst| allocation.places(inst).iter().any(is_lost));
    traps.map(|inst| (inst, Transfer::Trap)).collect()
}

/// Reserves the registers that the bridge is not given either.
fn like_the_corpus<const W: usize>(file: &File, mapping: Mapping<W>) -> Mapping<W> {
    let env = file.functions[0].machine_env();
    let given = env.preferred_regs_by_class.iter().chain(&env.non_preferred_regs_by_class).flatten();
    let given: RegSet<W> = given.filter_map(mapping.reg).collect();
    Mapping { target: mapping.target.reserve_all(mapping.target.allocatable() - given), ..mapping }
}

fn translate<const W: usize>(file: &File, mapping: &Mapping<W>, is_ssa: bool) -> Vec<Program> {
    file.functions.iter().map(|function| translate::program(function, mapping, is_ssa)).collect()
}

fn native<const W: usize>(
    name: &'static str,
    file: &File,
    mapping: &Mapping<W>,
    is_ssa: bool,
) -> Row<'static> {
    allocating(name, mapping.target, translate(file, mapping, is_ssa))
}

fn allocating<'a, const W: usize, F: Function>(
    name: &'static str,
    target: Target<W>,
    functions: impl AsRef<[F]> + 'a,
) -> Row<'a> {
    let mut allocator = Allocator::default();
    row(name, move |at| allocator.run(&target, &functions.as_ref()[at]).unwrap().edits().len())
}

fn ways_in<'a, const W: usize>(file: &'a File, mapping: &Mapping<W>) -> Vec<Row<'a>> {
    let owns = translate(file, mapping, true);
    let ty = mapping.types[0];
    let mut bridge = regdefs::regalloc2::Allocator::default();
    let target = mapping.target;
    let builders = Vec::from_iter(owns.iter().map(|own| build(own, ty)));
    vec![
        row("bridge", move |at| {
            bridge.run(&file.functions[at], file.functions[at].machine_env()).unwrap().edits.len()
        }),
        native("own Function", file, mapping, true),
        allocating("Builder", target, builders.clone()),
        row("a new Allocator", move |at| {
            Allocator::default().run(&target, &builders[at]).unwrap().edits().len()
        }),
        row("filling a Builder", move |at| build(&owns[at], ty)),
    ]
}

/// Plain allocation, then each tool. The frame, the scheduler and the explanation include their allocations.
fn tools<'a, const W: usize>(target: &'a Target<W>, functions: &'a [Builder]) -> Vec<Row<'a>> {
    let [mut first, mut framer, mut lister, mut scheduler, mut explainer] =
        std::array::from_fn(|_| Allocator::default());
    let allocations: Vec<Allocation> =
        functions.iter().map(|f| first.run(target, f).unwrap().clone()).collect();
    let texts: Vec<_> = functions.iter().map(|f| text::print(target, f, None).to_string()).collect();
    let on_result = |name, work: fn(&Target<W>, &Builder, &Allocation)| {
        let allocations = allocations.clone();
        row(name, move |at| work(target, &functions[at], &allocations[at]))
    };
    let traps = Vec::from_iter(
        functions.iter().zip(&allocations).map(|(f, allocation)| traps(target, f, allocation)),
    );
    let first_value =
        |f: &Builder| f.insts(Block(0)).flat_map(|inst| f.operands(inst)).find_map(|operand| operand.value);
    vec![
        allocating("allocate", *target, functions),
        row("with a frame", move |at| {
            framer.run_with_frame(target, &functions[at], &functions[at].frame_options()).unwrap().1
        }),
        row("and code in order", move |at| {
            let function = &functions[at];
            let options = FrameOptions { transfers: &traps[at], ..function.frame_options() };
            let (allocation, frame) = lister.run_with_frame(target, function, &options).unwrap();
            black_box(&frame.code(target, function, allocation, blocks(function)).unwrap());
        }),
        row("schedule", move |at| scheduler.schedule(target, &functions[at], []).unwrap()),
        row("print", |at| text::print(target, &functions[at], None).to_string()),
        row("parse", move |at| text::parse(target, &texts[at]).unwrap()),
        on_result("check", |target, f, allocation| regdefs::check(target, f, allocation).unwrap()),
        on_result("locations", |target, f, allocation| {
            drop(black_box(Locations::new(target, f, allocation).unwrap()))
        }),
        on_result("occupied registers", |target, f, allocation| {
            drop(black_box(OccupiedRegisters::new(target, f, allocation).unwrap()))
        }),
        row("explain", move |at| {
            first_value(&functions[at]).map(|value| explainer.explain(target, &functions[at], value).unwrap())
        }),
        on_result("picture", |target, f, allocation| {
            drop(black_box(regdefs::picture(target, f, allocation).unwrap()))
        }),
    ]
}

fn race_by_size(file: &File, rows: Vec<Row>) -> Vec<[f64; 2]> {
    let sizes: Vec<_> = file.functions.iter().map(SerializableFunction::num_insts).collect();
    let columns = [true, false].map(|small| {
        let members: Vec<_> = (0..sizes.len()).filter(|&at| (sizes[at] < SMALL) == small).collect();
        let insts = members.iter().map(|&at| sizes[at]).sum();
        (members, insts)
    });
    race(&file.name, [format!("under {SMALL}"), "the rest".into()], columns, rows)
}

/// Each column is some functions, with their total of instructions. Gives the times that it prints.
fn race(
    title: &str,
    headings: [String; 2],
    columns: [(Vec<usize>, usize); 2],
    mut rows: Vec<Row>,
) -> Vec<[f64; 2]> {
    let mut best = vec![[f64::INFINITY; 2]; rows.len()];
    for _ in 0..ROUNDS {
        for ((_, work), best) in rows.iter_mut().zip(&mut best) {
            for ((members, insts), best) in columns.iter().zip(best) {
                let start = ThreadTime::now();
                members.iter().for_each(|&at| work(at));
                *best = best.min(start.elapsed().as_secs_f64() * 1e9 / *insts as f64);
            }
        }
    }
    println!("\n{title:22} {:>10} {:>10}   ns per instruction", headings[0], headings[1]);
    for ((name, _), [first, second]) in rows.iter().zip(&best) {
        println!("  {name:20} {first:10.0} {second:10.0}");
    }
    best
}
