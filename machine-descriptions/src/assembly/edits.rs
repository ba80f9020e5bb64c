//! Writes moves, loads, stores and constants, by way of other registers or the stack where no edit does them.

use regdefs::{Address, Code, Lowered, Offset, Reg, SlotAccess, Type};

use super::output::fixed;
use super::{Direction, Error, Output, Result};

#[allow(clippy::missing_errors_doc)]
impl<const W: usize> Output<'_, W> {
    /// Copies a value between two of its type's starts.
    pub fn copy(&mut self, ty: Type, to: Reg, from: Reg) -> Result {
        let (to, from) = (self.start(ty, to)?, self.start(ty, from)?);
        if to == from {
            return Ok(());
        }
        if self.target().move_rule(ty, from, to).is_some() {
            return self.edit(Code::Move { ty, from, to });
        }
        self.with_temporary(self.fixed_size(ty)?, |out, memory| {
            out.access(Direction::Store, ty, from, memory)?;
            out.access(Direction::Load, ty, to, memory)
        })
    }

    /// Loads or stores a value at any address. If that is out of reach, or the register has no way to memory, it
    /// uses the spare register or borrows one.
    pub fn access(&mut self, way: Direction, ty: Type, reg: Reg, address: Address) -> Result {
        let target = self.target();
        let reg = self.start(ty, reg)?;
        let has_rule = |reg| way.pick(target.load_rule(ty, reg), target.store_rule(ty, reg)).is_some();
        if !has_rule(reg) {
            let relays = |relay: Reg| {
                let (to, from) = way.pick((reg, relay), (relay, reg));
                has_rule(relay) && target.move_rule(ty, from, to).is_some()
            };
            return self.with_relay(ty, relays, address, |out, relay, address| {
                if way == Direction::Store {
                    out.copy(ty, relay, reg)?;
                }
                out.access(way, ty, relay, address)?;
                if way == Direction::Load { out.copy(ty, reg, relay) } else { Ok(()) }
            });
        }
        let edit = |address, through| {
            let access = SlotAccess { address, through, is_borrowed: false };
            way.pick(Code::Load { ty, from: access, to: reg }, Code::Store { ty, from: reg, to: access })
        };
        if target.reaches(ty, reg, address) {
            return self.edit(edit(address, None));
        }
        // A load of one register can compute the address in the spare register even if that is its destination.
        let run = target.run(ty, reg);
        if way == Direction::Load && run.len() == 1 && self.scratch == Some(reg) {
            return self.edit(edit(address, Some(reg)));
        }
        // The base itself will do, since it is put back.
        self.with_register(
            |base| !run.touches(base),
            self.on_stack(0)?,
            |out, base, top| out.edit(edit(out.lowered_by(address, top.offset.bytes), Some(base))),
        )
    }

    /// Sets a register to an address.
    pub fn set_address(&mut self, to: Reg, address: Address) -> Result {
        match to.index() == address.base.index() && address.offset == Offset::default() {
            true => Ok(()),
            false => self.syntax.set_address(self, to, address),
        }
    }

    /// Sets a value to these bits, sign-extended if it has more than 64.
    pub fn constant(&mut self, ty: Type, to: Reg, number: i64) -> Result {
        let target = self.target();
        let to = self.start(ty, to)?;
        let size = self.fixed_size(ty)?;
        let span = target.span(ty, to);
        // What one load takes is made at once too, if it has a name.
        let at_once = target.load_rule(ty, to).map_or(1, |rule| span.min(rule.at_once.into()));
        let at_once = target.part_view(ty, to, 0, at_once).count();
        let mut is_written = true;
        for part in (0..span).step_by(at_once) {
            let (before, bits) = target.part_bits(ty, to, part, at_once);
            let share = self.share(number, target.type_bits(ty), before, bits);
            is_written = is_written
                && self.syntax.constant(self, target.part_view(ty, to, part, at_once), share, bits)?;
        }
        if is_written {
            return Ok(());
        }

        let pointer = target.pointer_type();
        let word_bits = target.type_bits(pointer);
        let elsewhere = self.on_stack(0)?;
        self.with_register(
            |_| true,
            elsewhere,
            |out, relay, _| {
                let word =
                    |out: &mut Self, number, bits| match out.syntax.constant(out, relay, number, bits)? {
                        true => Ok(()),
                        false => Err(out.cannot_name(relay)),
                    };
                if target.span(ty, relay) == relay.count() && target.move_rule(ty, relay, to).is_some() {
                    word(out, out.share(number, word_bits, 0, word_bits), word_bits)?;
                    return out.copy(ty, to, relay);
                }
                let bits = (8 * size).next_multiple_of(word_bits);
                out.with_temporary(bits / 8, |out, memory| {
                    for before in (0..bits).step_by(word_bits as usize) {
                        word(out, out.share(number, bits, before, word_bits), word_bits)?;
                        out.access(Direction::Store, pointer, relay, memory + fixed((before / 8).into()))?;
                    }
                    out.access(Direction::Load, ty, to, memory + out.low_end(bits / 8, size))
                })
            },
        )
    }

    /// The `bits` of a number of `whole` bits that lie `before` bits into it in memory, sign-extended.
    fn share(&self, number: i64, whole: u32, before: u32, bits: u32) -> i64 {
        let below = if self.target().is_big_endian() { whole - before - bits } else { before };
        let unused = 64u32.saturating_sub(bits);
        number >> below.min(63) << unused >> unused
    }

    /// Where the low `bytes` of a value of `whole` bytes lie in it.
    pub(super) fn low_end(&self, whole: u32, bytes: u32) -> Offset {
        fixed(if self.target().is_big_endian() { whole.saturating_sub(bytes).into() } else { 0 })
    }

    pub(super) fn fixed_size(&self, ty: Type) -> Result<u32> {
        match self.target().slot_shape(ty).scalable {
            true => Err(Error::new(format_args!(
                "`{}` is scalable, so this needs an instruction of your own",
                self.target().machine().type_name(ty)
            ))),
            false => Ok(self.target().slot_shape(ty).bytes),
        }
    }

    /// The register at which a view starts, if the type fits there.
    fn start(&self, ty: Type, reg: Reg) -> Result<Reg> {
        let machine = self.target().machine();
        match self.target().span(ty, reg) {
            0 => Err(Error::new(format_args!(
                "`{}` does not fit `{}`",
                machine.type_name(ty),
                machine.name(reg)
            ))),
            _ => Ok(Reg::from_index(reg.index())),
        }
    }

    /// Writes a move, load or store that the target has.
    pub(super) fn edit(&mut self, code: Code<'_>) -> Result {
        code.lowered(self.target(), self.live).try_for_each(|lowered| self.lowered(lowered))
    }

    pub(super) fn lowered(&mut self, lowered: Lowered<'_>) -> Result {
        let syntax = self.syntax;
        match lowered {
            Lowered::Move { from, to, piece } => syntax.copy(self, to, from, piece),
            Lowered::Load { from, to, piece } => syntax.access(self, Direction::Load, to, from, piece),
            Lowered::Store { from, to, piece } => syntax.access(self, Direction::Store, from, to, piece),
            Lowered::Address { address, to } => {
                // The spare register may be the very one that is being set, or hold what is being stored.
                let scratch = self.scratch.take();
                self.set_address(to, address)?;
                self.scratch = scratch;
                Ok(())
            }
            Lowered::Borrow { reg, bytes } if 8 * bytes == self.target().bits(reg) => syntax.push(self, reg),
            Lowered::GiveBack { reg, bytes } if 8 * bytes == self.target().bits(reg) => syntax.pop(self, reg),
            Lowered::Borrow { reg, bytes } => self.push_into(reg, bytes),
            Lowered::GiveBack { reg, bytes } => self.pop_from(reg, bytes),
            Lowered::Remat { .. } | Lowered::Other(_) => {
                unreachable!("only moves, loads and stores are lowered")
            }
        }
    }

    /// Adds to the stack pointer.
    pub fn move_stack_pointer(&mut self, by: Offset) -> Result {
        let sp = self.stack_pointer()?;
        self.set_address(sp, Address { base: sp, offset: by })
    }

    /// A type whose loads and stores carry just so many bits of a register or run.
    pub(super) fn type_filling(&self, reg: Reg, bits: u32, scalable: bool) -> Result<Type> {
        let target = self.target();
        let fills = |&ty: &Type| {
            target.type_bits(ty) == bits
                && target.slot_shape(ty).scalable == scalable
                && target.span(ty, reg) == reg.count()
        };
        core::iter::once(target.pointer_type()).chain(target.machine().types()).find(fills).ok_or_else(|| {
            Error::new(format_args!(
                "no type has the {bits} bits of `{}` to be saved",
                target.machine().name(reg)
            ))
        })
    }
}
