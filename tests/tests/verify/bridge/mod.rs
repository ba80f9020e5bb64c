//! The regalloc2 bridge takes all that regalloc2 takes, and its checker sees what regalloc2's does not.

mod func;
#[cfg(feature = "fuzzing")]
mod generated;

use regalloc2::OperandConstraint::{self, Any, FixedReg, Limit, Reg, Stack};
use regalloc2::{
    Allocation, Edit, Function, Inst, MachineEnv, Operand, OperandKind, OperandPos, Output, PReg, PRegSet,
    ProgPoint, RegAllocError, RegClass, SpillSlot, VReg,
};
use regdefs::Strategy;
use regdefs::regalloc2::{Allocator, check};
use regdefs_tests::corpus;

use func::{Func, both_check, check_labels, env, their_check};

fn v(index: usize) -> VReg {
    VReg::new(index, RegClass::Int)
}

fn p(index: usize) -> PReg {
    PReg::new(index, RegClass::Int)
}

fn def(vreg: VReg, constraint: OperandConstraint) -> Operand {
    Operand::new(vreg, constraint, OperandKind::Def, OperandPos::Late)
}

fn read(vreg: VReg, constraint: OperandConstraint) -> Operand {
    Operand::new(vreg, constraint, OperandKind::Use, OperandPos::Early)
}

fn late(vreg: VReg, constraint: OperandConstraint) -> Operand {
    Operand::new(vreg, constraint, OperandKind::Use, OperandPos::Late)
}

fn slot(index: usize) -> Allocation {
    Allocation::stack(SpillSlot::new(index))
}

/// The output of each strategy, once both checkers have accepted it.
#[track_caller]
fn outputs(func: &Func, env: &MachineEnv) -> [Output; 3] {
    Strategy::ALL.map(|strategy| {
        let output = Allocator::new(strategy).run(func, env).unwrap().clone();
        assert_eq!(both_check(func, env, &output), Ok(()), "{strategy:?}");
        output
    })
}

#[test]
fn any_operands_may_outnumber_the_registers() {
    let [defs, reads] = [def, read].map(|make| Vec::from_iter((0..6).map(|at| make(v(at), Any))));
    for output in outputs(&Func::straight(&[&defs, &reads]), &env(2)) {
        assert!(output.inst_allocs(Inst::new(1)).iter().filter(|alloc| alloc.is_stack()).count() >= 4);
    }
}

#[test]
fn stack_operands_are_in_slots() {
    let func = Func::straight(&[&[def(v(0), Stack), def(v(1), Reg)], &[read(v(0), Reg), read(v(1), Stack)]]);
    for output in outputs(&func, &env(4)) {
        assert_eq!(
            Vec::from_iter(output.allocs.iter().map(|alloc| alloc.is_stack())),
            [true, false, false, true]
        );
    }
}

#[test]
fn limit_operands_are_in_low_registers() {
    let defs = [def(v(0), FixedReg(p(7))), def(v(1), FixedReg(p(6))), def(v(2), FixedReg(p(0)))];
    let func = Func::straight(&[&defs, &[read(v(2), Limit(4)), read(v(0), Limit(2)), read(v(1), Limit(1))]]);
    for output in outputs(&func, &env(8)) {
        assert_eq!(output.allocs[4..], [p(1), p(0)].map(Allocation::reg));
        assert!([p(2), p(3)].map(Allocation::reg).contains(&output.allocs[3]));
    }
}

#[test]
fn late_uses_avoid_defs_and_clobbers() {
    for constraint in [Reg, Any, FixedReg(p(2))] {
        let mut func = Func::default();
        func.inst(&[def(v(0), FixedReg(p(0)))], PRegSet::empty());
        func.inst(&[late(v(0), constraint), def(v(1), FixedReg(p(0)))], PRegSet::empty().with(p(1)));
        func.end(&[], &[]);
        for output in outputs(&func, &env(3)) {
            assert!(output.allocs[1].as_reg().is_none_or(|reg| reg == p(2)));
        }
    }
}

#[test]
fn a_fixed_register_that_is_not_allocatable_is_passed_through() {
    let func = Func::straight(&[&[Operand::fixed_nonallocatable(p(31)), def(v(0), Reg)]]);
    for output in outputs(&func, &env(2)) {
        assert_eq!((output.allocs[0], output.edits.len()), (Allocation::reg(p(31)), 0));
    }
}

#[test]
fn fixed_stack_slots_are_copied_through_a_register() {
    let env = MachineEnv { fixed_stack_slots: vec![p(40), p(41)], ..env(2) };
    let func = Func::straight(&[
        &[def(v(0), FixedReg(p(40)))],
        &[read(v(0), FixedReg(p(41)))],
        &[read(v(0), Stack)],
    ]);
    for output in outputs(&func, &env) {
        assert_eq!(output.allocs[..2], [p(40), p(41)].map(Allocation::reg));
    }
}

#[test]
fn a_scratch_register_holds_no_operand() {
    let env = MachineEnv { scratch_by_class: [Some(p(2)), None, None], ..env(2) };
    let at =
        |make: fn(_, _) -> Operand, regs: [usize; 2]| [0, 1].map(|it| make(v(it), FixedReg(p(regs[it]))));
    let func = Func::straight(&[&at(def, [0, 1]), &at(read, [1, 0]), &[def(v(2), Reg)], &at(read, [0, 1])]);
    for output in outputs(&func, &env) {
        assert!(!output.allocs.contains(&Allocation::reg(p(2))));
    }
}

#[test]
fn an_irreducible_loop_swaps_its_values() {
    let mut func = Func::default();
    func.inst(&[def(v(0), Reg), def(v(1), Reg)], PRegSet::empty());
    func.end(&[], &[(1, &[]), (2, &[])]);
    func.end(&[], &[(3, &[v(0), v(1)])]);
    func.end(&[], &[(4, &[v(1), v(0)])]);
    func.inst(&[read(v(2), Reg), read(v(0), Reg)], PRegSet::empty());
    func.end(&[v(2), v(3)], &[(4, &[v(3), v(2)])]);
    func.end(&[v(4), v(5)], &[(5, &[]), (6, &[])]);
    func.end(&[], &[(3, &[v(4), v(5)])]);
    func.inst(&[read(v(4), Reg), read(v(5), Reg)], PRegSet::empty());
    func.end(&[], &[]);
    assert!(outputs(&func.finish(), &env(2)).iter().all(|output| output.num_spillslots > 0));
}

#[test]
fn a_critical_edge_is_refused() {
    let mut func = Func::default();
    func.end(&[], &[(1, &[]), (2, &[])]);
    func.end(&[], &[(2, &[])]);
    func.end(&[], &[]);
    let error = Allocator::default().run(&func.finish(), &env(2)).err().map(RegAllocError::from);
    assert!(
        matches!(error, Some(RegAllocError::CritEdge(from, to)) if (from.index(), to.index()) == (0, 2)),
        "{error:?}"
    );
}

/// Two arms that pass their values to a join in opposite orders. `finish` ends the first arm's jump.
fn diamond(finish: impl Fn(&mut Func)) -> Func {
    let mut func = Func::default();
    func.inst(&[def(v(0), FixedReg(p(0))), def(v(1), FixedReg(p(1)))], PRegSet::empty());
    func.end(&[], &[(1, &[]), (2, &[])]);
    func.end(&[], &[(3, &[v(0), v(1)])]);
    finish(&mut func);
    func.end(&[], &[(3, &[v(1), v(0)])]);
    func.inst(&[read(v(2), FixedReg(p(0))), read(v(3), FixedReg(p(1)))], PRegSet::empty());
    func.end(&[v(2), v(3)], &[]);
    func.finish()
}

#[test]
fn a_jump_to_a_join_may_clobber_registers() {
    for count in 1..=3 {
        let func = diamond(|func| func.with(&[], (0..count).map(p).collect()));
        assert!(regalloc2::run(&func, &env(3), &Default::default()).is_ok());
        outputs(&func, &env(3));
    }
}

#[test]
fn a_branch_may_define_a_value_in_a_register_that_is_not_allocatable() {
    let mut func = Func::default();
    func.end(&[], &[(1, &[]), (2, &[])]);
    func.with(&[def(v(0), FixedReg(p(9)))], PRegSet::empty());
    for constraint in [Reg, FixedReg(p(0))] {
        func.inst(&[read(v(0), constraint)], PRegSet::empty());
        func.end(&[], &[]);
    }
    let func = func.finish();
    outputs(&func, &env(2));
    let ion = regalloc2::run(&func, &env(2), &Default::default()).unwrap();
    assert_eq!(both_check(&func, &env(2), &ion), Ok(()));
}

/// No output can be right, so the error is that for a fixed def in a clobbered register.
#[test]
fn a_reused_input_in_a_clobbered_register_is_refused() {
    let mut func = Func::default();
    func.inst(&[def(v(0), Reg)], PRegSet::empty());
    let reuse = [Operand::reg_reuse_def(v(1), 1), read(v(0), FixedReg(p(0)))];
    func.inst(&reuse, PRegSet::empty().with(p(0)));
    func.inst(&[read(v(1), Reg)], PRegSet::empty());
    func.end(&[], &[]);
    let error = Allocator::default().run(&func, &env(3)).err().map(RegAllocError::from);
    assert!(matches!(error, Some(RegAllocError::TooManyLiveRegs)), "{error:?}");
    let ion = regalloc2::run(&func, &env(3), &Default::default()).unwrap();
    assert!(their_check(&func, &env(3), &ion).is_err());
}

#[test]
fn errors_are_those_of_regalloc2() {
    let jump = |args: &[VReg], params: &[VReg], to| {
        let mut func = Func::default();
        func.inst(&[def(v(0), Reg)], PRegSet::empty());
        func.end(&[], &[(to, args)]);
        func.end(params, &[]);
        if to == 1 { func.finish() } else { func }
    };
    let with_end = |inst, successors| {
        let mut func = Func::straight(&[&[def(v(0), Reg)]]);
        func.set_end(inst, successors);
        func
    };
    let mut entry_with_params = Func::default();
    entry_with_params.end(&[v(0)], &[]);
    let cases = [
        (diamond(|func| func.with(&[read(v(0), Reg)], PRegSet::empty())), "DisallowedBranchArg"),
        (jump(&[v(0)], &[], 1), "Branch"),
        (jump(&[], &[v(1)], 1), "Branch"),
        (jump(&[], &[], 7), "BB"),
        (with_end(0, Some(0)), "BB"),
        (with_end(1, None), "BB"),
        (entry_with_params, "BB"),
    ];
    let options = regalloc2::RegallocOptions { validate_ssa: true, ..Default::default() };
    for (func, kind) in cases {
        let ours = Allocator::default().run(&func, &env(3)).err().map(RegAllocError::from);
        let theirs = regalloc2::run(&func, &env(3), &options).err();
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{func:?}");
        assert!(format!("{ours:?}").starts_with(&format!("Some({kind}")), "{ours:?}");
    }
}

#[test]
fn wide_slots_are_aligned_and_named_as_asked() {
    let vregs = [RegClass::Int, RegClass::Vector, RegClass::Float, RegClass::Int].into_iter().enumerate();
    let vregs = Vec::from_iter(vregs.map(|(index, class)| VReg::new(index, class)));
    let [defs, reads] = [def, read].map(|make| Vec::from_iter(vregs.iter().map(|&vreg| make(vreg, Stack))));
    for named_by_last_slot in [false, true] {
        let mut func = Func::straight(&[&defs, &reads]);
        func.named_by_last_slot = named_by_last_slot;
        for output in outputs(&func, &env(2)) {
            for (vreg, alloc) in vregs.iter().zip(&output.allocs) {
                let size = func.spillslot_size(vreg.class());
                assert_eq!(
                    alloc.as_stack().unwrap().index() % size,
                    if named_by_last_slot { size - 1 } else { 0 }
                );
            }
        }
    }
}

#[test]
fn a_debug_label_follows_its_value_through_a_spill() {
    let mut func = Func::default();
    func.inst(&[def(v(0), FixedReg(p(0)))], PRegSet::empty());
    func.inst(&[], [p(0), p(1)].into_iter().collect());
    func.inst(&[read(v(0), FixedReg(p(1)))], PRegSet::empty());
    func.end(&[], &[]);
    func.labels = vec![(v(0), Inst::new(0), Inst::new(99), 7)];
    for output in outputs(&func, &env(2)) {
        let ranges =
            output.debug_locations.iter().map(|it| (it.0, it.1.inst().index(), it.2.inst().index(), it.3));
        assert_eq!(Vec::from_iter(ranges), [(7, 1, 1, slot(0)), (7, 2, 2, Allocation::reg(p(1)))]);
        assert_eq!(check_labels(&func, &env(2), &output), Ok(()));
    }
}

#[test]
fn our_checker_sees_what_regalloc2s_misses() {
    let wide = VReg::new(2, RegClass::Float);
    let func = Func::straight(&[
        &[def(v(0), Reg), def(wide, Stack), def(v(3), Stack)],
        &[Operand::reg_reuse_def(v(1), 1), read(v(0), Reg)],
        &[read(wide, Stack), read(v(3), Stack)],
    ]);
    let [r0, r1, r9] = [0, 1, 9].map(|index| Allocation::reg(p(index)));
    let output = |allocs: [Allocation; 3], tied, edits| Output {
        num_spillslots: 4,
        allocs: [&allocs[..], &[tied, allocs[0]], &allocs[1..]].concat(),
        inst_alloc_offsets: vec![0, 3, 5, 7],
        edits,
        ..Output::default()
    };
    assert_eq!(both_check(&func, &env(2), &output([r0, slot(0), slot(2)], r0, vec![])), Ok(()));
    let blind_load = vec![(ProgPoint::before(Inst::new(1)), Edit::Move { from: slot(3), to: r1 })];
    for (wrong, message) in [
        (output([r0, slot(0), slot(2)], r1, vec![]), "inst1, operand 0: it is not where operand 1 is"),
        (output([r9, slot(0), slot(2)], r9, vec![]), "inst0, operand 0"),
        (output([r0, slot(0), slot(4)], r0, vec![]), "outside"),
        (output([r0, slot(0), slot(1)], r0, vec![]), "overlaps"),
        (output([r0, slot(0), slot(2)], r0, blind_load), "never written"),
    ] {
        let fault = check(&func, &env(2), &wrong).unwrap_err().to_string();
        assert!(fault.contains(message), "{fault}");
        assert_eq!(their_check(&func, &env(2), &wrong), Ok(()), "{message}");
    }
    assert!(check(&func, &env(2), &Output::default()).is_err());
}

/// Ion is an allocator that the checker was not written beside.
#[test]
fn our_checker_accepts_ions_output_on_the_corpus() {
    for path in corpus::find(&[corpus::BUNDLED.into()]).unwrap() {
        for (index, func) in corpus::File::load(&path).unwrap().functions.iter().enumerate().step_by(16) {
            let output = regalloc2::run(func, func.machine_env(), &Default::default()).unwrap();
            assert_eq!(check(func, func.machine_env(), &output), Ok(()), "{path:?}, function {index}");
        }
    }
}
