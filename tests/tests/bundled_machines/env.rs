//! Targets exported to regalloc2, with its own allocator run on them.

use regalloc2::{
    Block, Function, Inst, InstRange, Operand, PReg, PRegSet, RegClass, RegallocOptions, VReg,
    checker::Checker,
};
use regdefs::regalloc2::Env;
use regdefs::{Reg, Target, Type};
use regdefs_machines::{aarch64, arm, avr, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use crate::names;

const SYSV: x86::Target = x86::target(x86::modes::M64, x86::conventions::SYSV);
const LINUX: aarch64::Target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
const ARMHF: arm::Target =
    arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP).with(arm::features::NEON);

#[test]
fn ion_allocates_on_every_bundled_machine() {
    run_ion(&SYSV, [Some(x86::types::I64), Some(x86::types::V128), None]);
    let win64 = SYSV.under(x86::conventions::WIN64).with(x86::features::AVX512).with(x86::features::APX);
    run_ion(&win64, [x86::types::I64, x86::types::F64, x86::types::MASK64].map(Some));
    run_ion(&LINUX, [Some(aarch64::types::I64), Some(aarch64::types::F64), None]);
    let riscv = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D_VECTOR);
    run_ion(&riscv, [riscv::types::I64, riscv::types::F64, riscv::types::VM1].map(Some));
    run_ion(&ARMHF, [Some(arm::types::I32), Some(arm::types::F64), None]);
    run_ion(&avr::target(avr::modes::DEFAULT, avr::conventions::GCC), [Some(avr::types::I16), None, None]);
    let m68k = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    run_ion(&m68k, [Some(m68k::types::I32), Some(m68k::types::F64), None]);
    let powerpc = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
    run_ion(&powerpc, [powerpc::types::I64, powerpc::types::F64, powerpc::types::F128].map(Some));
    let s390x = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF).with(s390x::features::VECTOR);
    run_ion(&s390x, [Some(s390x::types::I64), Some(s390x::types::V128), None]);
    let n64 = mips::target(mips::modes::MIPS64, mips::conventions::N64);
    run_ion(&n64, [Some(mips::types::I64), Some(mips::types::F64), None]);
    let loongarch = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    run_ion(&loongarch, [Some(loongarch::types::I64), Some(loongarch::types::F64), None]);
    run_ion(&z80::target(z80::modes::DEFAULT, z80::conventions::SDCC), [Some(z80::types::I8), None, None]);
}

#[test]
fn a_preg_is_the_encoding_and_maps_back() {
    use x86::registers::*;
    let env = Env::new(&SYSV, [Some(x86::types::I64), Some(x86::types::V128), None]).unwrap();
    assert_eq!([env.preg(RCX), env.preg(ECX)], [Some(PReg::new(1, RegClass::Int)); 2]);
    assert_eq!(env.reg(PReg::new(9, RegClass::Float)).unwrap(), ZMM9);
    assert_eq!(env.reg(env.preg(RSP).unwrap()).unwrap(), RSP);
    assert_eq!((env.preg(ST0), env.preg(R16), env.reg(PReg::new(16, RegClass::Int))), (None, None, None));

    let env = Env::new(&ARMHF, [None, Some(arm::types::F64), None]).unwrap();
    assert_eq!(env.reg(PReg::new(17, RegClass::Float)).unwrap(), arm::registers::D17);
    assert_eq!(env.preg(arm::registers::S3), env.preg(arm::registers::D1));
    assert_eq!(env.preg(arm::registers::Q0), None);
}

#[test]
fn registers_that_need_saving_are_not_preferred() {
    let env = Env::new(&LINUX, [Some(aarch64::types::I64), Some(aarch64::types::V128), None]).unwrap();
    let costly = env.machine_env().non_preferred_regs_by_class.into_iter().flatten();
    assert_eq!(
        names(aarch64::MACHINE, costly.map(|preg| env.reg(preg).unwrap())),
        "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x30 v8 v9 v10 v11 v12 v13 v14 v15"
    );
}

#[test]
fn clobbers_follow_the_type_and_the_callee() {
    let clobbered = |ty, callee: aarch64::Target| {
        Env::new(&LINUX, [None, Some(ty), None]).unwrap().clobbers(&callee).len()
    };
    assert_eq!(clobbered(aarch64::types::F64, LINUX), 24);
    assert_eq!(clobbered(aarch64::types::V128, LINUX), 32);
    assert_eq!(clobbered(aarch64::types::V128, LINUX.under(aarch64::conventions::AAPCS64_SVE)), 16);
}

#[test]
fn what_regalloc2_cannot_describe_is_an_error() {
    fn error<const W: usize>(target: &Target<W>, first: Type, second: Option<Type>) -> String {
        Env::new(target, [Some(first), second, None]).unwrap_err().to_string()
    }
    regdefs::machine!(mod odd = inline r#"
        [[registers]]
        bank = "many"
        names = ["r0-r63"]
        bits = 8
        [[registers]]
        bank = "twins"
        names = ["a", "b"]
        bits = 8
        encoding = [0, 0]
        shares_encoding = true
    "#);
    assert_eq!(
        error(&ARMHF, arm::types::F32, Some(arm::types::F64)),
        "regalloc2 cannot describe `f64` in `s0`: it overlaps a register that is already taken; \
         give one type for each bank"
    );
    assert!(error(&SYSV, x86::types::V512, None).contains("`v512`: no allocatable register"));
    assert!(error(&SYSV, x86::types::I128, None).contains("`i128` in `rax`: it takes several registers"));
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    let only_high = thumb1.reserve_all(arm::MACHINE.members(arm::classes::LO_REGS));
    assert!(error(&only_high, arm::types::I32, None).contains("`i32` in `r8`: it lacks a direct load"));
    let odd = odd::target(odd::modes::DEFAULT, odd::conventions::DEFAULT);
    assert!(error(&odd, odd::types::MANY, None).contains("`r63`: it needs an encoding below 64"));
    assert!(error(&odd, odd::types::TWINS, None).contains("`b`: another register has its encoding"));
}

/// Has Ion allocate more values than there are registers, and reads its answer in the target's terms.
fn run_ion<const W: usize>(target: &Target<W>, types: [Option<Type>; 3]) {
    let env = Env::new(target, types).unwrap();
    for (class, ty) in [RegClass::Int, RegClass::Float, RegClass::Vector].into_iter().zip(types) {
        let Some(ty) = ty else { continue };
        let function = AcrossACall::new(class, env.clobbers(target));
        let options = RegallocOptions { validate_ssa: true, ..Default::default() };
        let output = regalloc2::run(&function, env.machine_env(), &options).unwrap();
        let mut checker = Checker::new(&function, env.machine_env());
        checker.prepare(&output);
        checker.run().unwrap();

        let starts = |insts: std::ops::Range<usize>| {
            let pregs = insts.map(|inst| output.inst_allocs(Inst::new(inst))[0].as_reg().unwrap());
            pregs.map(|preg| Reg::from_index(env.reg(preg).unwrap().index())).collect::<regdefs::RegSet<W>>()
        };
        let before = starts(0..VALUES);
        let after = starts(VALUES + 1..2 * VALUES + 1);
        assert!((before | after).is_subset(target.default_starts(ty)), "{target:?}");
        // A value that was never stored was in its register during the call.
        let stored: PRegSet = (output.edits.iter())
            .filter_map(|(_, regalloc2::Edit::Move { from, to })| from.as_reg().filter(|_| to.is_stack()))
            .collect();
        let unstored = before.iter().filter(|&reg| !stored.contains(env.preg(reg).unwrap()));
        assert!(unstored.into_iter().all(|reg| !target.clobbered(ty).contains(reg)), "{target:?}");
    }
}

const VALUES: usize = 40;

/// Defines each value, makes a call, uses each value and returns.
struct AcrossACall {
    operands: Vec<Option<Operand>>,
    clobbers: PRegSet,
}

impl AcrossACall {
    fn new(class: RegClass, clobbers: PRegSet) -> Self {
        let each = |operand: fn(VReg) -> Operand| {
            (0..VALUES).map(move |value| Some(operand(VReg::new(value, class)))).chain([None])
        };
        Self { operands: each(Operand::reg_def).chain(each(Operand::reg_use)).collect(), clobbers }
    }
}

#[rustfmt::skip]
impl Function for AcrossACall {
    fn num_insts(&self) -> usize { self.operands.len() }
    fn num_blocks(&self) -> usize { 1 }
    fn num_vregs(&self) -> usize { VALUES }
    fn entry_block(&self) -> Block { Block::new(0) }
    fn block_insns(&self, _: Block) -> InstRange { InstRange::new(Inst::new(0), Inst::new(self.num_insts())) }
    fn block_succs(&self, _: Block) -> &[Block] { &[] }
    fn block_preds(&self, _: Block) -> &[Block] { &[] }
    fn block_params(&self, _: Block) -> &[VReg] { &[] }
    fn is_ret(&self, inst: Inst) -> bool { inst.index() + 1 == self.num_insts() }
    fn is_branch(&self, _: Inst) -> bool { false }
    fn branch_blockparams(&self, _: Block, _: Inst, _: usize) -> &[VReg] { &[] }
    fn inst_operands(&self, inst: Inst) -> &[Operand] { self.operands[inst.index()].as_slice() }
    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        if inst.index() == VALUES { self.clobbers } else { PRegSet::empty() }
    }
    fn spillslot_size(&self, _: RegClass) -> usize { 1 }
}
