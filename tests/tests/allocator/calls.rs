//! Entries, calls and returns made from signatures.

use regdefs::{
    AbiOp, Allocator, ArgPlace, Builder, Calls, ClientSlot, Function, Inst, Machine, Operand, Signature,
};
use regdefs::{Strategy, Target, Transfer, Type, Value, text};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

const SYSV: x86::Target = x86::target(x86::modes::M64, x86::conventions::SYSV);

/// A function that hands its arguments to another of the same signature, and gives back that one's results.
fn forward<const W: usize>(code: &mut impl Calls, target: &Target<W>, signature: Signature<'_>) {
    let mut values = |types: &[Type]| Vec::from_iter(types.iter().map(|&ty| code.new_value(ty)));
    let (mut arguments, results) = (values(signature.arguments()), values(signature.results()));
    let entry = code.add_entry(target, signature, &arguments).unwrap();
    if signature.has_result_in_memory() {
        arguments.insert(0, entry.result_pointer().unwrap());
    }
    code.add_call(target, signature, &[], &arguments, &results).unwrap();
    code.add_return(&entry, &results).unwrap();
}

#[track_caller]
fn check<const W: usize>(target: &Target<W>, signature: Signature<'_>, expected: &str) -> Builder {
    let mut f = Builder::new();
    forward(&mut f, target, signature);
    let printed = text::print(target, &f, None).to_string();
    let lines = Vec::from_iter(printed.lines().skip(1).map(str::trim));
    assert_eq!(lines, Vec::from_iter(expected.trim().lines().map(str::trim)), "{printed}");
    f
}

#[test]
fn a_pair_in_registers_that_are_no_run_goes_in_parts() {
    use x86::types::I128;
    check(
        &SYSV,
        Signature::new(&[I128], &[I128]),
        "%2:i64 @rdi, %3:i64 @rsi = args
         %0:i128 in GENERAL_REGS part 0 fresh = copy %2 in GENERAL_REGS
         %0 in GENERAL_REGS part 1 = copy %3 in GENERAL_REGS
         %4:i64 in GENERAL_REGS = copy %0 in GENERAL_REGS part 0
         %5:i64 in GENERAL_REGS = copy %0 in GENERAL_REGS part 1
         call %4 @rdi, %5 @rsi, def %1:i128 @rax
         ret %1 @rax",
    );
}

#[test]
fn a_variadic_call_counts_its_vector_registers_on_system_v_and_doubles_them_on_win64() {
    use x86::types::{F64, I64};
    let signature = Signature::new(&[I64, F64], &[]).variadic(1);
    let f = check(
        &SYSV,
        signature,
        "%0:i64 @rdi, %1:f64 @zmm0 = args
         %2:i8 = count
         call %0 @rdi, %1 @zmm0, %2 @rax
         ret",
    );
    assert_eq!(f.abi_op(Inst(1)), Some(AbiOp::Count(1)));
    check(
        &SYSV.under(x86::conventions::WIN64),
        signature,
        "%0:i64 @rcx, %1:f64 @zmm1 = args
         call %0 @rcx, %1 @zmm1, %1 @rdx
         ret",
    );
}

#[test]
fn what_goes_by_reference_is_loaded_and_stored() {
    use x86::types::{F80, V128};
    let f = check(
        &SYSV.under(x86::conventions::WIN64),
        Signature::new(&[V128], &[F80]),
        "%2:i64 @rcx, %3:i64 @rdx = args
         %0:v128 early = load %3
         %4:i64 = address
         %5:i64 = address
         call %4 @rcx, %0 in client1, %5 @rdx
         %6:i64 = address
         %1:f80 early = load %6
         store %1, %2
         ret %2 @rax",
    );
    let addresses = [2, 3, 5].map(|inst| f.abi_op(Inst(inst)).unwrap());
    assert_eq!(addresses, [0, 1, 0].map(AbiOp::Address));
    assert_eq!(f.frame_options().outgoing_bytes, 32);
}

#[test]
fn a_value_is_split_between_the_last_register_and_the_stack() {
    use riscv::types::{F64, I32, I64};
    let f = check(
        &riscv::target(riscv::modes::RV32E, riscv::conventions::ILP32E),
        Signature::new(&[I32, I64, I64, F64], &[]),
        "%0:i32 @a0, %1:i64 @a1, %2:i64 @a3, %4:i32 @a5, %5:i32 in client0 = args
         %3:f64 in GENERAL_REGS part 0 fresh = copy %4 in GENERAL_REGS
         %3 in GENERAL_REGS part 1 = copy %5 in GENERAL_REGS
         %6:i32 in GENERAL_REGS = copy %3 in GENERAL_REGS part 0
         %7:i32 in GENERAL_REGS = copy %3 in GENERAL_REGS part 1
         call %0 @a0, %1 @a1, %2 @a3, %6 @a5, %7 in client1
         ret",
    );
    assert_eq!(f.client_slots(), [ClientSlot::Incoming(0), ClientSlot::Outgoing(0)]);
}

#[test]
fn a_value_in_a_bank_that_its_type_does_not_fit_is_split_and_joined() {
    check(
        &aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS),
        Signature::new(&[aarch64::types::V128], &[]).variadic(0),
        "%1:i64 @x0, %2:i64 @x1 = args
         %0:v128 early = join %1, %2
         %3:i64 early, %4:i64 early = split %0
         call %3 @x0, %4 @x1
         ret",
    );
}

#[test]
fn apples_odd_pair_is_taken_only_where_it_is_named() {
    use aarch64::{registers as r, types};
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::APPLE);
    let source = "%a:i64 @x0, %b:i128 @x1 = args \n casp %b \n call %a @x0, %b @x1 \n ret";
    let f = text::parse(&target, source).unwrap().function;
    let mut allocator = Allocator::default();
    let allocation = allocator.run(&target, &f).unwrap();
    regdefs::check(&target, &f, allocation).unwrap();
    assert!(allocation.reg::<aarch64::kind::Gpr>(Inst(1), 0).unwrap().encoding().is_multiple_of(2));
    assert!(!target.starts(aarch64::classes::GENERAL_REGS, types::I128).contains(r::X1));

    // A caller under another convention has no such pair, and passes two halves.
    let linux = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
    let callee = linux.under(aarch64::conventions::APPLE);
    let pair = callee.arguments(&[types::I64, types::I128]).last().unwrap();
    assert!(pair.parts().map(|part| part.place).eq([r::X1, r::X2].map(|reg| ArgPlace::Reg(reg.any()))));
}

#[test]
fn an_argument_aligned_beyond_the_stack_realigns_the_frame() {
    let target = SYSV.with(x86::features::AVX);
    let mut f = Builder::new();
    forward(&mut f, &target, Signature::new(&[x86::types::V256], &[]).variadic(0));
    let frame = Allocator::default().run_with_frame(&target, &f, &f.frame_options()).unwrap().1;
    assert_eq!(frame.realign, Some(32));
}

#[test]
fn values_that_differ_from_the_signature_are_refused() {
    use x86::types::{F64, I64};
    let mut f = Builder::new();
    let (x, signature) = (f.value(I64), Signature::new(&[F64], &[F64]));
    let entry = f.add_entry(&SYSV, Signature::new(&[I64], &[]), &[x]).unwrap();
    for (result, reason) in [
        (f.add_entry(&SYSV, signature, &[x]).map(|entry| entry.inst()), "signature's arguments"),
        (f.add_call(&SYSV, signature, &[], &[], &[]), "signature's arguments"),
        (f.add_call(&SYSV, Signature::new(&[], &[F64]), &[], &[], &[x]), "signature's results"),
        (f.add_call(&SYSV, Signature::with_result_in_memory(&[]), &[], &[], &[]), "address of the result"),
        (f.add_return(&entry, &[x]), "signature's results"),
    ] {
        assert!(result.unwrap_err().to_string().contains(reason), "{reason}");
    }
    assert_eq!(f.inst_count(), 1);
}

#[test]
fn a_callee_that_pops_is_told_to_the_frame() {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    let mut f = Builder::new();
    forward(&mut f, &target, Signature::new(&[z80::types::I16; 4], &[]));
    let options = f.frame_options();
    assert_eq!(
        (options.popped_bytes, options.transfers),
        (4, &[(Inst(1), Transfer::Call { popped_bytes: 4 })][..])
    );
}

#[test]
fn a_tail_call_reuses_the_incoming_arguments_if_its_own_fit_there() {
    use x86::types::{F64, I64};
    let (mut f, types) = (Builder::new(), [I64; 9]);
    let values = types.map(|ty| f.value(ty));
    let entry = f.add_entry(&SYSV, Signature::new(&types[..8], &[I64]), &values[..8]).unwrap();
    for (count, result, reason) in [(9, I64, "cannot take the place"), (1, F64, "results are not where")] {
        let refused =
            f.add_tail_call(&entry, Signature::new(&types[..count], &[result]), &[], &values[..count]);
        assert!(refused.unwrap_err().to_string().contains(reason));
    }
    let jump = f.add_tail_call(&entry, Signature::new(&types[..7], &[I64]), &[], &values[1..8]).unwrap();
    assert_eq!(f.client_slots(), [0, 8, 0].map(ClientSlot::Incoming));
    assert_eq!(f.frame_options().transfers, [(jump, Transfer::TailCall { popped_bytes: 0 })]);
    let mut allocator = Allocator::default();
    let (allocation, frame) = allocator.run_with_frame(&SYSV, &f, &f.frame_options()).unwrap();
    regdefs::check(&frame.target(&SYSV), &f, allocation).unwrap();
}

#[derive(Default)]
struct OwnIr {
    value_count: u32,
    slots: Vec<ClientSlot>,
    insts: Vec<(AbiOp, Vec<Operand>)>,
}

impl Calls for OwnIr {
    fn new_value(&mut self, ty: Type) -> Value {
        self.value_count += 1;
        Value::new(self.value_count - 1, ty)
    }

    fn new_client_slot(&mut self, slot: ClientSlot) -> u32 {
        self.slots.push(slot);
        self.slots.len() as u32 - 1
    }

    fn new_inst(&mut self, op: AbiOp, operands: &[Operand]) -> Inst {
        self.insts.push((op, operands.into()));
        Inst(self.insts.len() as u32 - 1)
    }
}

#[test]
fn random_signatures_allocate_under_every_convention() {
    fn each_target<const W: usize>(machine: Machine<W>) {
        for (mode, convention) in
            machine.modes().flat_map(|mode| machine.conventions().map(move |it| (mode, it)))
        {
            let Some(bare) = machine.target(mode, convention) else { continue };
            for target in [bare, machine.features().fold(bare, Target::with)] {
                regdefs_tests::seeds(30).for_each(|seed| allocate_random(&target, seed));
            }
        }
    }
    [x86::MACHINE, aarch64::MACHINE, arm::MACHINE, riscv::MACHINE].into_iter().for_each(each_target);
    [avr::MACHINE, z80::MACHINE, i386::MACHINE, m68k::MACHINE, s390x::MACHINE]
        .into_iter()
        .for_each(each_target);
    [powerpc::MACHINE, mips::MACHINE, loongarch::MACHINE].into_iter().for_each(each_target);
}

fn allocate_random<const W: usize>(target: &Target<W>, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let known = Vec::from_iter(target.machine().types().filter(|&ty| !target.default_starts(ty).is_empty()));
    let mut types = |most| Vec::from_iter((0..rng.usize(0..=most)).map(|_| *rng.choice(&known).unwrap()));
    let (arguments, mut results) = (types(16), types(3));
    if results.iter().any(|&ty| target.slot_shape(ty).scalable) {
        results.truncate(1);
    }
    let groups =
        Vec::from_iter((0..arguments.len() / 3).filter(|_| rng.bool()).map(|at| 3 * at..3 * at + 2 + at % 2));
    let mut signature = match rng.u8(0..8) {
        0 => Signature::with_result_in_memory(&arguments),
        _ => Signature::new(&arguments, &results),
    };
    signature = signature.with_groups(&groups).unwrap();
    if rng.u8(0..3) == 0 {
        signature = signature.variadic(rng.usize(0..=arguments.len()));
    }

    let (mut f, mut own) = (Builder::new(), OwnIr::default());
    forward(&mut f, target, signature);
    forward(&mut own, target, signature);
    let built = (0..f.inst_count() as u32)
        .map(Inst)
        .map(|inst| (f.abi_op(inst).unwrap(), f.operands(inst).collect()));
    assert!(built.eq(own.insts) && f.client_slots() == own.slots);

    let describe = |error: &dyn std::fmt::Display| {
        format!("seed {seed}, {target:?}: {error}\n{}", text::print(target, &f, None))
    };
    let mut allocator =
        Allocator::new([Strategy::Fast, Strategy::Priority, Strategy::Coloring][seed as usize % 3]);
    let result = allocator.run_with_frame(target, &f, &f.frame_options());
    let (allocation, frame) = result.unwrap_or_else(|error| panic!("{}", describe(&error)));
    regdefs::check(&frame.target(target), &f, allocation)
        .unwrap_or_else(|error| panic!("{}", describe(&error)));
}
