//! Writes the directives for unwind tables: DWARF's call frame information, or the codes of Windows.

use alloc::vec::Vec;
use core::fmt;

use regdefs::{Frame, Offset, Unwind, WindowRule};

use super::{Error, Format, Output, Result};

const DW_CFA_DEF_CFA_EXPRESSION: u8 = 0x0f;
const DW_CFA_EXPRESSION: u8 = 0x10;
const DW_OP_CONSTS: u8 = 0x11;
const DW_OP_DIV: u8 = 0x1b;
const DW_OP_MUL: u8 = 0x1e;
const DW_OP_PLUS: u8 = 0x22;
const DW_OP_BREGX: u8 = 0x92;

/// The table that a function gets, and what it says at the end of the text so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Tables {
    None,
    Dwarf { stack_pointer: u16, cfa: Cfa },
    Windows(Window),
}

/// The rule for the canonical frame address.
#[derive(Clone, Copy, PartialEq)]
pub struct Cfa {
    pub register: u16,
    pub offset: Offset,
}

/// Where the text stands for Windows, whose codes describe a prologue, and on Arm64 each epilogue too.
#[derive(Clone, Copy, PartialEq)]
pub enum Window {
    Closed,
    Open {
        /// Whether every instruction needs a code, as on Arm64.
        counts: bool,
        /// Whether the last instruction has none yet.
        is_owed: bool,
    },
}

impl Tables {
    /// `false` if that is not known.
    pub fn follows_stack_pointer(self) -> bool {
        matches!(self, Self::Dwarf { stack_pointer, cfa } if cfa.register == stack_pointer)
    }
}

impl<const W: usize> Output<'_, W> {
    /// Tells DWARF's table that the last instruction added this to the stack pointer.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn stack_moved(&mut self, by: Offset) -> Result {
        match self.tables {
            Tables::Dwarf { stack_pointer, cfa } if cfa.register == stack_pointer => {
                self.rule(Unwind::Cfa { register: stack_pointer, offset: cfa.offset - by })
            }
            _ => Ok(()),
        }
    }

    /// Whether this is a part of a prologue or an epilogue that Windows' codes describe.
    pub fn wants_seh(&self) -> bool {
        matches!(self.tables, Tables::Windows(Window::Open { .. }))
    }

    /// Gives the last instruction its directive for Windows, where that is wanted.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn seh(&mut self, directive: fmt::Arguments<'_>) -> Result {
        let Tables::Windows(Window::Open { is_owed, .. }) = &mut self.tables else { return Ok(()) };
        *is_owed = false;
        self.directive(directive)
    }

    /// Where each instruction needs a code, gives the last one an empty code if it has none.
    #[inline]
    pub(super) fn describe_last_instruction(&mut self, another_follows: bool) -> Result {
        let Tables::Windows(Window::Open { counts: true, is_owed }) = &mut self.tables else { return Ok(()) };
        match core::mem::replace(is_owed, another_follows) {
            true => self.directive(format_args!(".seh_nop")),
            false => Ok(()),
        }
    }

    /// Whether the function's table is of Windows' sort that describes every instruction of its epilogues too.
    /// That is so where calls do not push, since the unwinder cannot then recognise an epilogue by its pops.
    pub(super) fn describes_epilogues(&self) -> bool {
        matches!(self.tables, Tables::Windows(_)) && self.target().return_address().is_some()
    }

    pub(super) fn open_window(&mut self) {
        self.tables = Tables::Windows(Window::Open { counts: self.describes_epilogues(), is_owed: false });
    }

    pub(super) fn close_window(&mut self, directive: &str) -> Result {
        if !self.wants_seh() {
            return Ok(());
        }
        self.describe_last_instruction(false)?;
        self.tables = Tables::Windows(Window::Closed);
        self.directive(format_args!("{directive}"))
    }

    pub(super) fn start_tables(&mut self, frame: &Frame) -> Result {
        if self.format() == Format::Coff && self.target().prologue_first() {
            self.tables = Tables::Windows(Window::Closed);
            self.open_window();
            self.directive(format_args!(".seh_proc {}", self.symbol()))?;
            return if frame.prologue().is_empty() { self.close_window(".seh_endprologue") } else { Ok(()) };
        }
        let Some(Unwind::Cfa { register, offset }) = frame.unwind_on_entry() else { return Ok(()) };
        self.tables = Tables::Dwarf { stack_pointer: register, cfa: Cfa { register, offset } };
        self.text("\t.cfi_startproc\n")
    }

    pub(super) fn end_tables(&mut self) -> Result {
        match self.tables {
            Tables::None => Ok(()),
            Tables::Dwarf { .. } => self.text("\t.cfi_endproc\n"),
            Tables::Windows(_) => self.text("\t.seh_endproc\n"),
        }
    }

    pub(super) fn window_rule(&mut self, rule: WindowRule) -> Result {
        let Tables::Dwarf { .. } = self.tables else { return Ok(()) };
        self.text("\t.cfi_window_save\n")?;
        let Some([outside, inside]) = rule.return_address else { return Ok(()) };
        writeln!(self, "\t.cfi_register {outside}, {inside}")
    }

    /// Writes a rule to DWARF's table, if the function has one and the rule is news.
    ///
    /// # Errors
    /// If the rule has a scalable offset, and the syntax no [`vector_length`](super::Syntax::vector_length).
    pub fn rule(&mut self, rule: Unwind) -> Result {
        let Tables::Dwarf { cfa, .. } = &mut self.tables else { return Ok(()) };
        match rule {
            Unwind::Cfa { register, offset } => {
                let old = core::mem::replace(cfa, Cfa { register, offset });
                if old == *cfa {
                    Ok(())
                } else if offset.scalable != 0 {
                    let mut expression = Vec::from([DW_OP_BREGX]);
                    unsigned(&mut expression, register.into());
                    signed(&mut expression, 0);
                    self.escape(Vec::from([DW_CFA_DEF_CFA_EXPRESSION]), expression, offset)
                } else if old.register == register && old.offset.scalable == 0 {
                    writeln!(self, "\t.cfi_def_cfa_offset {}", offset.bytes)
                } else {
                    writeln!(self, "\t.cfi_def_cfa {register}, {}", offset.bytes)
                }
            }
            Unwind::Saved { register, offset } if offset.scalable != 0 => {
                let mut head = Vec::from([DW_CFA_EXPRESSION]);
                unsigned(&mut head, register.into());
                // The unwinder starts this expression with the canonical frame address on its stack.
                self.escape(head, Vec::new(), offset)
            }
            Unwind::Saved { register, offset } => {
                writeln!(self, "\t.cfi_offset {register}, {}", offset.bytes)
            }
            Unwind::Restored { register } => writeln!(self, "\t.cfi_restore {register}"),
        }
    }

    /// Writes a call frame instruction whose expression ends by adding an offset.
    fn escape(&mut self, mut bytes: Vec<u8>, mut expression: Vec<u8>, offset: Offset) -> Result {
        let Some((length, least)) = self.syntax.vector_length() else {
            return Err(Error::new("the frame is scalable, and this syntax has no `vector_length`"));
        };
        let apply = |expression: &mut Vec<u8>, number, operator| {
            expression.push(DW_OP_CONSTS);
            signed(expression, number);
            expression.push(operator);
        };
        apply(&mut expression, offset.bytes, DW_OP_PLUS);
        expression.push(DW_OP_BREGX);
        unsigned(&mut expression, length.into());
        signed(&mut expression, 0);
        if offset.scalable % least == 0 {
            apply(&mut expression, offset.scalable / least, DW_OP_MUL);
        } else {
            apply(&mut expression, offset.scalable, DW_OP_MUL);
            apply(&mut expression, least, DW_OP_DIV);
        }
        expression.push(DW_OP_PLUS);

        unsigned(&mut bytes, expression.len() as u64);
        let mut separator = "\t.cfi_escape ";
        for byte in bytes.into_iter().chain(expression) {
            write!(self, "{}{byte:#04x}", core::mem::replace(&mut separator, ", "))?;
        }
        self.text("\n")
    }
}

/// Appends a number in LEB128.
fn unsigned(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn signed(bytes: &mut Vec<u8>, mut number: i64) {
    while !(-0x40..0x40).contains(&number) {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8 & 0x7f);
}
