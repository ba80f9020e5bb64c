//! Gives the unwinder a table for the code, so that backtraces and panics pass through it.

use std::ops::Range;

use gimli::write::{self, Address, CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry};
use gimli::{Encoding, Format, LittleEndian, Register, X86_64};
use regdefs::Unwind;

pub struct Routine {
    pub bytes: Range<usize>,
    /// Each holds from an offset in the routine.
    pub rules: Vec<(usize, Unwind)>,
}

#[allow(unsafe_code)]
pub fn register(code: &'static [u8], routines: &[Routine]) -> crate::Result<()> {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    common.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    let mut table = write::FrameTable::default();
    let common = table.add_cie(common);
    for Routine { bytes, rules } in routines {
        let start = Address::Constant(code[bytes.start..].as_ptr() as u64);
        let mut entry = FrameDescriptionEntry::new(start, bytes.len() as u32);
        rules.iter().for_each(|&(offset, rule)| entry.add_instruction(offset as u32, for_gimli(rule)));
        table.add_fde(common, entry);
    }
    let mut section = write::EhFrame(write::EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section)?;

    unsafe extern "C" {
        fn __register_frame(section: *const u8);
    }
    // SAFETY: The section ends with an entry of length zero, and it and the code live for ever.
    unsafe { __register_frame([section.slice(), &[0; 4]].concat().leak().as_ptr()) };
    Ok(())
}

fn for_gimli(rule: Unwind) -> CallFrameInstruction {
    use CallFrameInstruction::{Cfa, Offset, Restore};
    match rule {
        Unwind::Cfa { register, offset } => Cfa(Register(register), offset.bytes as i32),
        Unwind::Saved { register, offset } => Offset(Register(register), offset.bytes as i32),
        Unwind::Restored { register } => Restore(Register(register)),
    }
}
