//! Writes a function as assembly. The corpus and the shapes have no mnemonics, so each template is a typical one.

use std::fmt::Write;

use regdefs::{Code, Function, Listing, Target};
use regdefs_machines::assembly::{Syntax, Writer};

/// By the number of operands. Only calls have more than three, and their templates name none.
const TEMPLATES: [&str; 5] = ["nop", "push {0}", "movq {1}, {0}", "addq {2}, {1}, {0}", "call some_function"];

/// Never inlined, so that a profile shows it.
#[inline(never)]
pub fn write<const W: usize>(
    syntax: &dyn Syntax<W>,
    target: &Target<W>,
    listing: &Listing<'_, impl Function>,
    text: &mut dyn Write,
) {
    let written =
        Writer::new(syntax, target, text).function_with("some_function", listing, |body, code| match code {
            Code::Inst { inst, .. } => {
                body.template(TEMPLATES[listing.allocation().places(inst).len().min(4)])
            }
            Code::Branch { block, .. } if listing.targets(block).nth(1).is_some() => {
                body.template("jne {to 0}")
            }
            Code::Branch { .. } => body.template("jump"),
            _ => body.write(code),
        });
    written.unwrap();
}
