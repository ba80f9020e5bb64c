//! Unwinds with `gimli`, where there is no library that does.
//!
//! In place of throwing, the driver prints a line: `snapshot`, the function's name, and then in hexadecimal the three
//! outermost functions, the values that the guard gave the kept registers, every register, and the stack.

use std::{fs, path::Path};

use gimli::{BaseAddresses, CfaRule, EhFrame, LittleEndian, RegisterRule, UnwindContext, UnwindSection};

use crate::platforms::Platform;
use crate::tools::{execute, from_hex};

/// What is wrong with the way back from each snapshot, in the driver's words.
pub fn faults<const W: usize>(platform: &Platform<W>, folder: &Path, snapshots: &[&str]) -> Vec<String> {
    execute(folder, "llvm-objcopy-19 --dump-section .eh_frame=tables program");
    let sections = execute(folder, "llvm-objdump-19 --section-headers program");
    let header = sections.lines().find(|line| line.contains(" .eh_frame ")).unwrap();
    let address = u64::from_str_radix(header.split_whitespace().nth(3).unwrap(), 16).unwrap();
    let bytes = fs::read(folder.join("tables")).unwrap();
    let tables = EhFrame::new(&bytes, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(address);

    let target = &platform.target;
    let number = |reg: Option<regdefs::Reg>| usize::from(target.dwarf(reg.unwrap()).unwrap());
    let [sp, ra] = [target.stack_pointer(), target.return_address()].map(number);
    let mut context = UnwindContext::new();
    let mut faults = Vec::new();
    for snapshot in snapshots {
        let fields = Vec::from_iter(snapshot.split(' '));
        let name = fields[1];
        let [outermost, before, mut registers, stack] = [2, 3, 4, 5].map(|at| words(fields[at]));
        let bottom = registers[sp];
        let mut functions = Vec::new();
        // The guard has no table.
        while let Ok(entry) = tables.fde_for_address(&bases, registers[ra] - 1, EhFrame::cie_from_offset) {
            functions.push(entry.initial_address());
            let row =
                entry.unwind_info_for_address(&tables, &bases, &mut context, registers[ra] - 1).unwrap();
            let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
                panic!("{name}: {row:?}")
            };
            let cfa = registers[usize::from(register.0)].wrapping_add_signed(offset);
            for (register, rule) in row.registers() {
                let &RegisterRule::Offset(offset) = rule else { panic!("{name}: {rule:?}") };
                let position = cfa.wrapping_add_signed(offset).wrapping_sub(bottom) / 8;
                registers[usize::from(register.0)] = stack.get(position as usize).copied().unwrap_or(1);
            }
            registers[sp] = cfa;
            if functions.len() > 8 {
                break;
            }
        }
        if !functions.ends_with(&outermost) || registers[sp] != bottom + 8 * stack.len() as u64 {
            faults.push(format!("{name}: wrong backtrace"));
        }
        for ((_, reg), cell) in platform.named(platform.kept).zip(before.chunks(2)) {
            if registers[number(Some(reg))] != cell[0] {
                faults.push(format!("{name}: unwinding lost {}", target.machine().name(reg)));
            }
        }
    }
    faults
}

fn words(hex: &str) -> Vec<u64> {
    from_hex(hex).chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect()
}
