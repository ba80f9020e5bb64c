//! The room that arguments take on the stack.
//!
//! Most conventions give room only to the arguments that find no register. One with `fill = "offset"` lays all of
//! them out in a *block*, passes the first bytes of that in registers, and starts the stack with the rest. On
//! MIPS's o32, whose registers hold 16 bytes, `f(int, double, int)` is:
//!
//! ```text
//! offset in the block   0     4     8       16
//! holds                 int         double  int
//! passed in             a0          a2 a3   the first slot of the stack
//! ```
//!
//! The others are the case in which registers hold no bytes of the block.

use super::layout::{append, round_up};
use crate::{SlotShape, Target};

#[derive(Clone, Copy)]
pub(super) struct Stack {
    /// The offset from the stack pointer of the first argument there.
    start: u32,
    /// How many bytes of the block lie in registers.
    in_registers: u32,
    /// Where the block ends so far.
    end: u32,
    /// What the stack pointer must be a multiple of.
    pub align: u32,
    /// Whether some argument is passed here, and does not only have room here.
    pub is_used: bool,
}

impl Stack {
    #[inline]
    pub fn new<const W: usize>(target: &Target<W>, start: u32, in_registers: u32) -> Self {
        Self { start, in_registers, end: 0, align: target.stack_align(), is_used: false }
    }

    /// Whether arguments in registers take room too.
    #[inline]
    pub fn holds_all(&self) -> bool {
        self.in_registers > 0
    }

    /// Takes whole slots for a value, and returns its offset in the block.
    #[inline]
    pub fn reserve(&mut self, shape: SlotShape, slot: u32) -> u32 {
        let align = shape.align.max(slot);
        self.align = self.align.max(shape.align);
        append(&mut self.end, SlotShape { bytes: round_up(shape.bytes, align), align, ..shape })
    }

    /// Leaves the rest of the registers' bytes empty.
    #[inline]
    pub fn skip_registers(&mut self) {
        self.end = self.end.max(self.in_registers);
    }

    /// Passes something at this offset in the block, and returns its offset from the stack pointer. `None` if it
    /// starts among the registers' bytes.
    #[inline]
    pub fn pass_at(&mut self, offset: u32) -> Option<u32> {
        let beyond = offset.checked_sub(self.in_registers)?;
        self.is_used = true;
        Some(self.start.saturating_add(beyond))
    }

    #[inline]
    pub fn start(&self) -> u32 {
        self.start
    }

    #[inline]
    pub fn block_bytes(&self) -> u32 {
        self.end
    }

    /// What the arguments take of the stack itself.
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.end.saturating_sub(self.in_registers)
    }
}
