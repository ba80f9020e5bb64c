//! The tables of Arm's exception-handling ABI, which describe only the whole frame.
//!
//! Their unwinder pops, so this describes the frame from the top down, as if each save had been pushed.

use regdefs::{Frame, Offset, Save};

use super::{List, Output, is_core};
use crate::arm::RegSet;
use crate::assembly::Result;

/// The most `s` registers that one `.vsave` takes.
const MOST_SINGLES: usize = 32;

pub fn describe(out: &mut Output<'_>, frame: &Frame) -> Result {
    out.directive(format_args!(".fnstart"))?;
    let mut described = 0;
    for pushed in frame.saves.chunk_by(is_pushed_with).flat_map(|saves| saves.chunks(MOST_SINGLES)) {
        let regs = RegSet::from_iter(pushed.iter().map(|(save, _)| save.reg));
        let top = -pushed[0].1.bytes - 4;
        pad(out, top - described)?;
        out.directive(format_args!(
            ".{}save {}",
            if regs.iter().all(is_core) { "" } else { "v" },
            List(regs)
        ))?;
        described = top + 4 * regs.len() as i64;
    }
    pad(out, frame.size.bytes - described)?;
    let Some((pointer, at)) = frame.frame_pointer else { return Ok(()) };
    out.directive(format_args!(".setfp {}, sp, #{}", out.name(pointer), frame.size.bytes + at.bytes))
}

/// Whether one push could have made a save and the one below it.
fn is_pushed_with((upper, upper_at): &(Save, Offset), (lower, lower_at): &(Save, Offset)) -> bool {
    let is_in_order = match is_core(upper.reg) {
        true => lower.reg.index() < upper.reg.index(),
        false => lower.reg.index() + 1 == upper.reg.index(),
    };
    is_in_order && is_core(upper.reg) == is_core(lower.reg) && lower_at.bytes + 4 == upper_at.bytes
}

fn pad(out: &mut Output<'_>, bytes: i64) -> Result {
    if bytes == 0 { Ok(()) } else { out.directive(format_args!(".pad #{bytes}")) }
}
