//! Passes a listing's unwind rules through `gimli`'s writer and reader.

use gimli::write::{self, CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry};
use gimli::{
    BaseAddresses, CfaRule, DebugFrame, LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection,
};
use regdefs::{Offset, Unwind};

/// What an unwinder knows at one address.
pub struct Row {
    pub frame_address: (u16, i64),
    pub saved: Vec<(u16, i64)>,
}

/// A row for each of `length` addresses, given each rule with the address from which it holds. `bytes` gives
/// the length of an offset on the processor at hand.
pub fn rows(
    on_entry: Unwind,
    rules: &[(usize, Unwind)],
    length: usize,
    bytes: impl Fn(Offset) -> i64,
) -> Vec<Row> {
    let instruction = |rule| match rule {
        Unwind::Cfa { register, offset } => {
            CallFrameInstruction::Cfa(Register(register), bytes(offset) as i32)
        }
        Unwind::Saved { register, offset } => {
            CallFrameInstruction::Offset(Register(register), bytes(offset) as i32)
        }
        Unwind::Restored { register } => CallFrameInstruction::Restore(Register(register)),
    };
    let encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 1, address_size: 8 };
    let mut common = CommonInformationEntry::new(encoding, 1, -1, Register(0));
    common.add_instruction(instruction(on_entry));
    let mut entry = FrameDescriptionEntry::new(write::Address::Constant(0), length as u32);
    rules.iter().for_each(|&(at, rule)| entry.add_instruction(at as u32, instruction(rule)));
    let mut table = write::FrameTable::default();
    let common = table.add_cie(common);
    table.add_fde(common, entry);
    let mut section = write::DebugFrame(write::EndianVec::new(LittleEndian));
    table.write_debug_frame(&mut section).unwrap();

    let (mut section, bases) = (DebugFrame::new(section.slice(), LittleEndian), BaseAddresses::default());
    section.set_address_size(8);
    let entry = section.fde_for_address(&bases, 0, DebugFrame::cie_from_offset).unwrap();
    let (mut context, mut rows) = (UnwindContext::new(), Vec::new());
    let mut table = entry.rows(&section, &bases, &mut context).unwrap();
    while let Some(row) = table.next_row().unwrap() {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            panic!("no expression was written")
        };
        let saved = row.registers().filter_map(|(register, rule)| match *rule {
            RegisterRule::Offset(offset) => Some((register.0, offset)),
            _ => None,
        });
        let saved = Vec::from_iter(saved);
        rows.resize_with(row.end_address() as usize, || Row {
            frame_address: (register.0, offset),
            saved: saved.clone(),
        });
    }
    rows
}
