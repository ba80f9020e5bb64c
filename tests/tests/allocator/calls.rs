//! Entries, calls and returns made from signatures.

use regdefs::{
    AbiOp, Allocator, ArgPlace, Builder, Calls, ClientSlot, Function, Inst, Machine, Operand, Signature,
};
use regdefs::{Allocation, Frame, Safepoint, Strategy, Target, Transfer, Type, Value, text};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

const SYSV: x86::Target = x86::target(x86::modes::M64, x86::conventions::SYSV);

/// A function that hands its arguments to another of the same signature, and gives back that one's results.
fn forward<const W: usize>(code: &mut impl Calls, target: &Target<W>, signature: Signature<'_>) {
    let mut values = |types: &[Type]| Vec::from_iter(types.iter().map(|&ty| code.new_value(ty)));
    let mut arguments = values(signature.arguments());
    let results = values(signature.results());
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
    let x = f.value(I64);
    let signature = Signature::new(&[F64], &[F64]);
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
    let mut f = Builder::new();
    let types = [I64; 9];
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

fn allocate<const W: usize>(target: &Target<W>, f: &Builder) -> (Allocation, Frame) {
    let mut allocator = Allocator::default();
    let (allocation, frame) = allocator.run_with_frame(target, f, &f.frame_options()).unwrap();
    regdefs::check(&frame.target(target), f, allocation).unwrap();
    (allocation.clone(), frame)
}

regdefs::machine!(mod popping = inline r#"
    registers = { bank = "gpr", names = ["r0-r6", "sp"], bits = 64 }
    frame = { stack_pointer = "sp", stack_align = 16, pushed = ["gpr"], address_registers = ["r6"] }
    conventions.exact = { args = ["r0"], callee_pops = true }
    conventions.aligned = { args = ["r0"], callee_pops = { aligned = true } }
"#);

#[test]
fn a_tail_call_whose_callee_pops_ends_its_arguments_where_the_callers_end() {
    use ClientSlot::{BelowIncoming, Incoming};
    let slots = |convention, ours: usize, theirs: usize| {
        let target = popping::target(popping::modes::DEFAULT, convention);
        let types = [popping::types::GPR; 6];
        let mut f = Builder::new();
        let values = types.map(|ty| f.value(ty));
        let entry = f.add_entry(&target, Signature::new(&types[..ours], &[]), &values[..ours]).unwrap();
        let passed = Vec::from_iter((0..theirs).map(|at| values[(at + 1) % ours]));
        f.add_tail_call(&entry, Signature::new(&types[..theirs], &[]), &[], &passed)?;
        allocate(&target, &f);
        Ok::<_, regdefs::Error>(f.client_slots()[ours - 1..].to_vec())
    };
    use popping::conventions::{ALIGNED, EXACT};
    assert_eq!(slots(EXACT, 4, 2).unwrap(), [Incoming(16)]);
    assert_eq!(slots(EXACT, 2, 4).unwrap(), [BelowIncoming(16), BelowIncoming(8), Incoming(0)]);
    assert!(slots(EXACT, 3, 2).unwrap_err().to_string().contains("misalign"));
    assert_eq!(slots(ALIGNED, 3, 2).unwrap(), [Incoming(0)]);
    assert_eq!(slots(ALIGNED, 1, 2).unwrap(), [BelowIncoming(16)]);
}

#[test]
fn on_the_z80_a_tail_call_may_pop_fewer_bytes() {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    let types = [z80::types::I16; 5];
    let mut f = Builder::new();
    let values = types.map(|ty| f.value(ty));
    let entry = f.add_entry(&target, Signature::new(&types, &[]), &values).unwrap();
    f.add_tail_call(&entry, Signature::new(&types[..3], &[]), &[], &values[..3]).unwrap();
    assert_eq!(f.client_slots(), [0, 2, 4, 4].map(ClientSlot::Incoming));
    allocate(&target, &f);
}

#[test]
fn a_member_narrower_than_its_slot_is_reached_through_its_address() {
    use arm::types::{I8, I64};
    let f = check(
        &arm::target(arm::modes::THUMB1, arm::conventions::AAPCS),
        Signature::new(&[I64, I64, I8, I8], &[]).with_groups(&[0..1, 2..4]).unwrap(),
        "%0:i64 @r0_r1, %1:i64 @r2_r3 = args
         %4:i32 = address
         %2:i8 early = load %4
         %5:i32 = address
         %3:i8 early = load %5
         %6:i32 = address
         store %2, %6
         %7:i32 = address
         store %3, %7
         call %0 @r0_r1, %1 @r2_r3
         ret",
    );
    assert_eq!(
        f.client_slots(),
        [[0, 1].map(ClientSlot::Incoming), [0, 1].map(ClientSlot::Outgoing)].concat()
    );
}

#[test]
fn a_variadic_function_stores_the_registers_that_its_named_arguments_leave() {
    fn entered<const W: usize>(target: &Target<W>, types: &[Type]) -> (ClientSlot, Vec<u32>, usize) {
        let mut f = Builder::new();
        let named = Vec::from_iter(types.iter().map(|&ty| f.value(ty)));
        let (entry, unnamed) = f.add_variadic_entry(target, Signature::new(types, &[]), &named).unwrap();
        f.add_return(&entry, &[]).unwrap();
        allocate(target, &f);
        let ops = (0..f.inst_count() as u32).filter_map(|inst| f.abi_op(Inst(inst)));
        let stores = ops.filter(|op| matches!(op, AbiOp::Store(_))).count();
        (f.client_slots()[unnamed.stack as usize], unnamed.offsets, stores)
    }
    use x86::types::{F64, I64};
    assert_eq!(entered(&SYSV, &[I64, F64, I64]), (ClientSlot::Incoming(0), vec![16, 64], 11));
    assert_eq!(entered(&SYSV.under(x86::conventions::WIN64), &[F64]), (ClientSlot::Incoming(8), vec![], 3));
    let rv64 = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D);
    assert_eq!(entered(&rv64, &[riscv::types::I64; 5]), (ClientSlot::BelowIncoming(24), vec![], 3));
    assert_eq!(entered(&rv64, &[riscv::types::I64; 9]), (ClientSlot::Incoming(8), vec![], 0));

    let mut f = Builder::new();
    let undescribed = popping::target(popping::modes::DEFAULT, popping::conventions::EXACT);
    let refused = f.add_variadic_entry(&undescribed, Signature::new(&[], &[]), &[]);
    assert!(refused.unwrap_err().to_string().contains("variadic_saves"));
    assert_eq!(f.inst_count(), 0);
}

#[test]
fn a_call_may_be_a_safepoint_with_clobbers_that_records_values_and_has_a_landing_pad() {
    use x86::{
        registers as r,
        types::{I64, I128},
    };
    // Results in registers, in parts, and in memory.
    let swapped = SYSV.with_returns(&[r::RAX.any()]);
    for (target, types) in
        [(SYSV, &[I64][..]), (SYSV.under(x86::conventions::WIN64), &[I128]), (swapped, &[I64; 3])]
    {
        let mut f = Builder::new();
        let [object, state, exception] = [I64; 3].map(|ty| f.value(ty));
        f.set_reference(object);
        let results = Vec::from_iter(types.iter().map(|&ty| f.value(ty)));
        let entry = f.add_entry(&target, Signature::new(&[I64; 2], &[]), &[object, state]).unwrap();
        let [next, pad] = [f.block(), f.block()];
        let own = [Operand::read(state).anywhere(), Operand::write(exception).at(r::RAX).on_successor(1)];
        let amend = |f: &mut Builder, call| {
            f.amend(call)
                .safepoint(Safepoint::Slots)
                .clobbers_regs([r::RBX])
                .to(next, [])
                .to_unsplittable(pad, []);
            f.switch_to(next);
        };
        let call = f.add_invoke(&target, Signature::new(&[], types), &own, &[], &results, amend).unwrap();
        f.inst("keep", results.iter().chain([&object]).map(|&value| Operand::read(value)));
        f.add_return(&entry, &[]).unwrap();
        f.switch_to(pad);
        f.inst("handle", [exception, object].map(Operand::read));
        f.add_return(&entry, &[]).unwrap();

        let (allocation, _) = allocate(&target, &f);
        assert_eq!(allocation.stack_map(call).len(), 1);
        assert!(allocation.saves().iter().any(|save| save.reg == r::RBX));
    }
}

#[test]
fn the_frame_stands_wherever_an_address_is_taken() {
    use x86::types::I64;
    let save_block = |takes_address: bool| {
        let mut f = Builder::new();
        let [quick, slow] = [f.block(), f.block()];
        let nothing = Signature::new(&[], &[]);
        let entry = f.add_entry(&SYSV, nothing, &[]).unwrap();
        if takes_address {
            let slot = f.client_slot(ClientSlot::Local(SYSV.slot_shape(I64)));
            let address = f.value(I64);
            f.new_inst(AbiOp::Address(slot), &[Operand::write(address)]);
            f.new_inst(AbiOp::Store(0), &[Operand::read(address); 2]);
        }
        f.inst("branch", []).to(quick, []).to(slow, []);
        f.switch_to(quick);
        f.add_return(&entry, &[]).unwrap();
        f.switch_to(slow);
        f.add_call(&SYSV, nothing, &[], &[], &[]).unwrap();
        f.add_return(&entry, &[]).unwrap();
        let (allocation, frame) = allocate(&SYSV, &f);
        frame.save_block(&allocation).0
    };
    assert_eq!([false, true].map(save_block), [2, 0]);
}

/// The places are those that clang 19 gives a call of this signature.
#[test]
fn sparc_gives_each_argument_the_registers_of_its_slot() {
    use crate::frame::shapes::{SPARC, sparc::conventions::CALLER, sparc::types::*};
    let types = [I32, F32, F64, I64, I128, F128, I64, F32, F64];
    let signature = Signature::new(&types, &[F64]);
    let caller = SPARC.under(CALLER);
    let shown = caller.arguments(&types).map(|argument| match argument.start() {
        ArgPlace::Reg(reg) => caller.machine().name(reg).into(),
        ArgPlace::Stack(offset) => offset.to_string(),
    });
    assert_eq!(Vec::from_iter(shown).join(" "), "o0 f3 f4 o3 o4 f12 192 f19 f20");
    assert_eq!(caller.arguments(&types).totals().stack_bytes, 216);

    let mut f = Builder::new();
    let arguments = types.map(|ty| f.value(ty));
    let result = f.value(F64);
    let entry = f.add_entry(&SPARC, signature, &arguments).unwrap();
    f.add_call(&caller, signature, &[], &arguments, &[result]).unwrap();
    f.add_return(&entry, &[result]).unwrap();
    allocate(&SPARC, &f);
}

#[test]
fn ebpf_has_no_room_for_a_sixth_argument() {
    use crate::frame::shapes::{BPF, bpf::types::I64};
    let is_allocated = |count| {
        let mut f = Builder::new();
        forward(&mut f, &BPF, Signature::new(&[I64; 6][..count], &[I64]));
        Allocator::default().run_with_frame(&BPF, &f, &f.frame_options()).is_ok()
    };
    assert_eq!([5, 6].map(is_allocated), [true, false]);
}

#[test]
fn a_call_may_return_twice() {
    let mut f = Builder::new();
    let amend = |f: &mut Builder, call| {
        f.amend(call).returns_twice();
    };
    let call = f.add_call_with(&SYSV, Signature::new(&[], &[]), &[], &[], &[], amend).unwrap();
    assert!(f.returns_twice(call) && f.call(call) == Some(x86::conventions::SYSV));
}

#[test]
fn a_function_that_saves_nothing_still_keeps_values_in_what_its_helpers_save() {
    let source = "%a:i64 @x0, %b:f64 @v0 = args \n call \n ret %a @x0, %b @v0";
    let usual =
        aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64).with_strict_order(true);
    let f = text::parse(&usual, source).unwrap().function;
    let saves = |target: &aarch64::Target| {
        let (allocation, _) = allocate(target, &f);
        let stores =
            allocation.edits().iter().filter(|edit| matches!(edit, regdefs::Edit::Store { .. })).count();
        (Vec::from_iter(allocation.saves().iter().map(|save| aarch64::MACHINE.name(save.reg))), stores)
    };
    assert_eq!(saves(&usual), (vec!["x19", "x30", "v8"], 0));
    assert_eq!(saves(&usual.saving_nothing()), (vec!["x30"], 0));
}

#[test]
fn a_move_between_vector_registers_sets_vtype_unless_that_is_live() {
    let target = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D_VECTOR);
    let source =
        "%a:vm1 @v8 = args \n first %a @v9 \n set def @vtype \n second %a @v9, %a @v10, @vtype \n ret";
    let f = text::parse(&target, source).unwrap().function;
    let (allocation, _) = allocate(&target, &f);
    let rule = allocation.edits()[0].rule(&target).unwrap();
    let live = regdefs::LiveRegisters::new(&target, &f);
    assert_eq!([1, 3].map(|inst| rule.must_spare(live.before(Inst(inst)))), [false, true]);
    assert_eq!(rule.sparing_cost, Some(2));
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
    let arguments = types(16);
    let mut results = types(3);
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

    let mut f = Builder::new();
    let mut own = OwnIr::default();
    forward(&mut f, target, signature);
    forward(&mut own, target, signature);
    if signature.named() == Some(arguments.len()) || seed.is_multiple_of(4) {
        let mut f = Builder::new();
        let named = Vec::from_iter(arguments.iter().map(|&ty| f.value(ty)));
        let (entry, _) = f.add_variadic_entry(target, Signature::new(&arguments, &[]), &named).unwrap();
        f.add_return(&entry, &[]).unwrap();
        allocate(target, &f);
    }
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
