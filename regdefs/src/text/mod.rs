//! Functions and allocations as text, in the machine's own names, for tests and bug reports.
//!
//! ```text
//! %a:i64 @rdi, %n:i64 @rsi = args
//! %sum:i64 tied 1 = add %a, %n or memory
//! ret %sum @rax
//! ```
//!
//! What [`print()`] writes, [`parse`] reads back with the same numbers, names and frequencies.
//! `docs/text-form.md` in the repository is the reference.

mod lex;
mod mentions;
mod parse;
mod print;
mod symbols;

use alloc::{format, string::String, vec::Vec};
use core::fmt;

pub(crate) use print::Printer;

use crate::{Allocation, Builder, Function, Inst, Site, Target, Value};

/// Reads a function, and its allocation if the text has one. Only the spelling is checked: the
/// allocator and the checker judge the rest.
pub fn parse<const W: usize>(target: &Target<W>, text: &str) -> Result<Parsed, ParseError> {
    parse::run(target, text)
}

/// Shows a function, and its allocation if one is given. `{:#}` numbers every instruction.
pub fn print<'a, const W: usize, F: Function>(
    target: &'a Target<W>,
    function: &'a F,
    allocation: Option<&'a Allocation>,
) -> impl fmt::Display + 'a {
    print::shown(move |out| Printer::new(target, function, allocation).function(out))
}

/// What a text holds.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// The function.
    pub function: Builder,
    /// Its allocation, if the text has places or lines that start with `+`.
    pub allocation: Option<Allocation>,
    values: Vec<Value>,
    /// By number; 0 for a number that is not used.
    inst_lines: Vec<u32>,
    block_lines: Vec<u32>,
}

impl Parsed {
    /// An error at a site, told in the text's own terms: with its line, and with names for values.
    pub fn describe(&self, site: Site, error: impl fmt::Display) -> String {
        let mut told = self.line(site).map_or(String::new(), |line| format!("line {line}: "));
        let mut follows_sign = false;
        for piece in format!("{error}").split_inclusive('%') {
            let (digits, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            let value = self.values.iter().find(|value| follows_sign && digits.parse() == Ok(value.index));
            told.extend([value.and_then(|&value| self.function.value_name(value)).unwrap_or(digits), rest]);
            follows_sign = true;
        }
        told
    }

    /// The line, counting from 1, that holds the [site](crate::Error::site) of an error.
    pub fn line(&self, site: Site) -> Option<usize> {
        let line = match site {
            Site::Function => None,
            Site::Block(block) | Site::Param(block, _) => self.block_lines.get(block.0 as usize),
            Site::Inst(inst) | Site::Operand(inst, _) => self.inst_lines.get(inst.0 as usize),
            Site::Edge(block, _) => {
                self.block_lines.get(block.0 as usize)?;
                self.inst_lines.get(self.function.insts(block).last()?.0 as usize)
            }
        };
        line.filter(|&&line| line != 0).map(|&line| line as usize)
    }

    /// The first value with this name or number, written with or without its `%`.
    pub fn value(&self, name: &str) -> Option<Value> {
        let name = name.strip_prefix('%').unwrap_or(name);
        let named = self.values.iter().find(|&&value| self.function.value_name(value) == Some(name));
        named.or_else(|| self.values.iter().find(|value| name.parse() == Ok(value.index))).copied()
    }

    /// The lowest-numbered instruction with this name.
    pub fn inst(&self, name: &str) -> Option<Inst> {
        (0..self.inst_lines.len() as u32).map(Inst).find(|&inst| self.function.inst_name(inst) == name)
    }
}

/// A mistake in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseError {
    /// Its line, counting from 1.
    pub line: usize,
    /// Its column in characters, counting from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl core::error::Error for ParseError {}
