//! Adds an offset of any size, on a machine that adds a short immediate or a register and has no flags to mind.

use regdefs::{Address, Reg};

use super::output::{at, fixed};
use super::{Output, Result};

/// More strides than this are refused, where there is no register to build the distance in.
const MOST_STRIDES: i64 = 64;

/// A machine's two additions. Each takes its destination first.
pub struct Adder<const W: usize> {
    /// Immediates run from minus this to one less than this.
    pub reach: i64,
    pub add_immediate: fn(&mut Output<'_, W>, Reg, Reg, i64) -> Result,
    pub add_register: fn(&mut Output<'_, W>, Reg, Reg, Reg) -> Result,
}

impl<const W: usize> Adder<W> {
    pub fn is_short(&self, bytes: i64) -> bool {
        (-self.reach..self.reach).contains(&bytes)
    }

    /// Needs: an offset with no scalable part.
    pub fn set_address(&self, out: &mut Output<'_, W>, to: Reg, Address { base, offset }: Address) -> Result {
        let bytes = offset.bytes;
        let is_sp = out.is_stack_pointer(to);
        let moves_stack = is_sp && to == base;
        let stride = self.reach - i64::from(out.target().stack_align());
        let strides = if out.spare().is_some() { 2 } else { MOST_STRIDES };
        if self.is_short(bytes) {
            (self.add_immediate)(out, to, base, bytes)?;
        } else if moves_stack && bytes.abs() <= strides * stride {
            let first = stride * bytes.signum();
            self.set_address(out, to, at(to, first))?;
            return self.set_address(out, to, at(to, bytes - first));
        } else if is_sp {
            self.add_through(out, to, at(base, bytes), out.scratch()?)?;
        } else if to != base {
            self.add_through(out, to, at(base, bytes), to)?;
        } else {
            out.with_register(
                |_| true,
                at(base, bytes),
                |out, work, address| self.add_through(out, to, address, work),
            )?;
        }
        if moves_stack { out.stack_moved(fixed(bytes)) } else { Ok(()) }
    }

    fn add_through(&self, out: &mut Output<'_, W>, to: Reg, address: Address, work: Reg) -> Result {
        out.constant(out.target().pointer_type(), work, address.offset.bytes)?;
        (self.add_register)(out, to, address.base, work)
    }
}
