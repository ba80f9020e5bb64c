//! What scalable vectors ask of the writer: expressions in unwind tables, and a valid `vtype` for RISC-V's moves.

use std::collections::BTreeMap;
use std::fs;

use gimli::{BaseAddresses, CfaRule, EhFrame, EvaluationResult, LittleEndian, RegisterRule};
use gimli::{UnwindContext, UnwindExpression, UnwindSection};
use regdefs::{ClientSlot, FrameOptions, Inst, Offset, SlotShape, Target, Transfer};
use regdefs_machines::{aarch64, riscv};

use crate::machines::{AARCH64, Isa, RISCV};
use crate::tools::{folder, shell};

const RVV: riscv::Target = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D_VECTOR);
const STACK_POINTER: u64 = 0x10_0000;

#[test]
fn a_move_sets_vtype_first_unless_that_is_live() {
    let moves = |operands: &str, set: &str| {
        let source = format!("%v:vm1 @v8 = args\n{set}\n\"\" %v @v9{operands}\nret");
        let (file, _) = RISCV.write_function(&RVV, "f", &source, &FrameOptions::default()).unwrap();
        assert_eq!(RISCV.complaints(&RVV, &file), "");
        let mnemonics = file.lines().filter_map(|line| line.split_whitespace().next());
        Vec::from_iter(mnemonics.filter(|it| it.starts_with('v'))).join(" ")
    };
    assert_eq!(moves("", ""), "vsetivli vmv1r.v");
    // The value is still wanted in `v8` once `vtype` is set, so the move cannot come earlier.
    let set = "%v @v8, @vtype = \"vsetvli zero, a0, e8, m1, ta, ma\" %v @v8";
    assert_eq!(moves(", @vtype", set), "vsetvli vmv1r.v");
}

#[test]
fn an_unwinder_finds_the_saves_of_sve() {
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64_SVE);
    // AADWARF64 gives VG the number 46, and it counts 64-bit granules.
    evaluate_frame(&AARCH64, &target, "aarch64", "x19, v8, v9, v20, p4, p5", |bytes| (46, bytes / 8));
}

#[test]
fn an_unwinder_finds_the_saves_of_rvv() {
    // The psABI numbers the control registers from 4096, and `vlenb` is 0xc22.
    evaluate_frame(&RISCV, &RVV, "riscv64", "s1, v1, v2, v24", |bytes| (7202, bytes));
}

/// `length` gives the register that measures vectors of so many bytes, and its value.
fn evaluate_frame<const W: usize>(
    isa: &Isa<W>,
    target: &Target<W>,
    triple: &str,
    clobbers: &str,
    length: fn(u64) -> (u16, u64),
) {
    let locals = [(4096, true), (200, false)]
        .map(|(bytes, scalable)| ClientSlot::Local(SlotShape { bytes, align: 16, scalable }));
    // A trap has no epilogue, so the table's last row is that of the body.
    let options = FrameOptions {
        client_slots: &locals,
        transfers: &[(Inst(1), Transfer::Trap)],
        ..FrameOptions::default()
    };
    let source = format!("nop !clobbers({clobbers})\nnop !end");
    let (file, frame) = isa.write_function(target, "f", &source, &options).unwrap();
    assert!(frame.frame_pointer.is_none() && frame.saves.iter().any(|(_, at)| at.scalable != 0));

    let folder = folder(triple);
    fs::write(folder.join("f.s"), &file).unwrap();
    shell(
        &format!("llvm-mc-19 -filetype=obj -triple={triple} f.s -o f.o && ld.lld-19 -e f f.o -o f"),
        &folder,
    );
    shell("llvm-objcopy-19 -O binary --only-section=.eh_frame f table", &folder);
    let table = fs::read(folder.join("table")).unwrap();

    let sp = target.dwarf(target.stack_pointer().unwrap()).unwrap();
    for vector_bytes in [16, 64, 256] {
        let scaled = |offset: Offset| offset.bytes + offset.scalable * vector_bytes as i64 / 16;
        let on_entry = STACK_POINTER.wrapping_add_signed(scaled(frame.size));
        let saves = frame
            .saves
            .iter()
            .map(|&(save, at)| (target.dwarf(save.reg).unwrap(), on_entry.wrapping_add_signed(scaled(at))));
        let registers = BTreeMap::from([(sp, STACK_POINTER), length(vector_bytes)]);
        assert_eq!(
            last_row(&table, &registers),
            (on_entry, saves.collect()),
            "{vector_bytes} bytes:\n{file}"
        );
    }
}

/// The canonical frame address, and the address of each save. Registers go by their DWARF numbers.
fn last_row(table: &[u8], registers: &BTreeMap<u16, u64>) -> (u64, BTreeMap<u16, u64>) {
    let section = EhFrame::new(table, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(1 << 20);
    let mut entries = section.entries(&bases);
    let entry = loop {
        if let gimli::CieOrFde::Fde(partial) = entries.next().unwrap().unwrap() {
            break partial.parse(EhFrame::cie_from_offset).unwrap();
        }
    };
    let mut context = UnwindContext::new();
    let last = entry.end_address() - 1;
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, last).unwrap();

    let evaluate = |expression: &UnwindExpression<usize>, first: Option<u64>| {
        let mut evaluation = expression.get(&section).unwrap().evaluation(entry.cie().encoding());
        first.into_iter().for_each(|value| evaluation.set_initial_value(value));
        let mut state = evaluation.evaluate().unwrap();
        while let EvaluationResult::RequiresRegister { register, .. } = state {
            state = evaluation.resume_with_register(gimli::Value::Generic(registers[&register.0])).unwrap();
        }
        match evaluation.result()[..] {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => address,
            ref other => panic!("{other:?} is no address"),
        }
    };
    let CfaRule::Expression(expression) = row.cfa() else { panic!("the frame address does not scale") };
    let frame_address = evaluate(expression, None);
    let saves = row.registers().map(|(register, rule)| match rule {
        RegisterRule::Offset(offset) => (register.0, frame_address.wrapping_add_signed(*offset)),
        RegisterRule::Expression(expression) => (register.0, evaluate(expression, Some(frame_address))),
        other => panic!("{other:?} is no save"),
    });
    (frame_address, saves.collect())
}
