//! Borrows registers and memory at the top of the stack, for what an instruction cannot do by itself.

use regdefs::{Address, Lowered, Reg, RegSet, SlotAccess, Type};

use super::output::fixed;
use super::{Direction, Error, Output, Result};

#[allow(clippy::missing_errors_doc)]
impl<const W: usize> Output<'_, W> {
    /// Gives `work` a register that `suits` and is not the base of `address`: the spare one, or else an address
    /// register that is borrowed meanwhile. It gets the address too, as that is during the loan.
    pub fn with_register(
        &mut self,
        suits: impl Fn(Reg) -> bool,
        address: Address,
        work: impl FnOnce(&mut Self, Reg, Address) -> Result,
    ) -> Result {
        let reg = self.lendable(&suits, address).ok_or_else(no_register)?;
        self.with_loan(&mut [reg].into_iter(), address, |out, address| work(out, reg, address))
    }

    /// The same for the start of a run that holds a type, of any bank if need be.
    pub(super) fn with_relay(
        &mut self,
        ty: Type,
        suits: impl Fn(Reg) -> bool,
        address: Address,
        work: impl FnOnce(&mut Self, Reg, Address) -> Result,
    ) -> Result {
        let target = self.target();
        let holds = |reg: Reg| (1..=reg.count()).contains(&target.span(ty, reg)) && suits(reg);
        if self.lendable(&holds, address).is_some() {
            return self.with_register(holds, address, work);
        }
        let needed = RegSet::from_iter(target.frame_pointer()).with(address.base);
        let is_free = |start| target.run(ty, start).is_disjoint(needed);
        let start = target.default_starts(ty).iter().find(|&start| is_free(start) && suits(start));
        let start = start.ok_or_else(no_register)?;
        self.with_loan(&mut target.run(ty, start).iter(), address, |out, address| work(out, start, address))
    }

    fn lendable(&self, suits: &dyn Fn(Reg) -> bool, address: Address) -> Option<Reg> {
        let target = self.target();
        let others =
            target.address_registers().iter().copied().filter(|&reg| target.allocatable().contains(reg));
        let is_apart = |reg: Reg| !RegSet::<W>::EMPTY.with(reg).touches(address.base);
        self.scratch.into_iter().chain(others).find(|&reg| suits(reg) && is_apart(reg))
    }

    /// Puts `work` between a push and a pop of each register, but for the spare one.
    fn with_loan(
        &mut self,
        regs: &mut dyn Iterator<Item = Reg>,
        mut address: Address,
        work: impl FnOnce(&mut Self, Address) -> Result,
    ) -> Result {
        let spare = self.scratch.take();
        let mut debts = alloc::vec::Vec::new();
        for reg in regs.filter(|&reg| Some(reg) != spare) {
            let loan = SlotAccess { address, through: Some(reg), is_borrowed: true };
            let (before, _, give_back) = loan.lowered(self.target());
            for lowered in before {
                match lowered {
                    Lowered::Address { address: moved, .. } => address = moved,
                    borrow => self.lowered(borrow)?,
                }
            }
            debts.extend(give_back);
        }
        work(self, address)?;
        debts.into_iter().rev().try_for_each(|give_back| self.lowered(give_back))?;
        self.scratch = spare;
        Ok(())
    }

    /// An address as it is once the stack pointer has been lowered.
    pub fn lowered_by(&self, address: Address, bytes: i64) -> Address {
        if self.is_stack_pointer(address.base) { address + fixed(bytes) } else { address }
    }

    /// Lowers the stack pointer by so many bytes, and stores a register at the bottom of them.
    pub fn push_into(&mut self, reg: Reg, bytes: u32) -> Result {
        let ty = self.type_filling(reg, self.target().present_bits(reg), false)?;
        self.move_stack_pointer(fixed(-i64::from(bytes)))?;
        self.access(Direction::Store, ty, reg, self.top_of_stack()?)
    }

    /// Undoes that.
    pub fn pop_from(&mut self, reg: Reg, bytes: u32) -> Result {
        let ty = self.type_filling(reg, self.target().present_bits(reg), false)?;
        self.access(Direction::Load, ty, reg, self.top_of_stack()?)?;
        self.move_stack_pointer(fixed(bytes.into()))
    }

    fn top_of_stack(&self) -> Result<Address> {
        self.on_stack((self.target().stack_bias() + self.linkage_bytes()).into())
    }

    /// What must stay free above the stack pointer at all times.
    fn linkage_bytes(&self) -> u32 {
        if self.target().has_back_chain() { self.target().home_bytes() } else { 0 }
    }

    /// Gives `work` so many bytes at the top of the stack.
    pub(super) fn with_temporary(
        &mut self,
        bytes: u32,
        work: impl FnOnce(&mut Self, Address) -> Result,
    ) -> Result {
        let room = self.temporary_room(bytes);
        self.move_stack_pointer(fixed(-room))?;
        work(self, self.top_of_stack()?)?;
        self.move_stack_pointer(fixed(room))
    }

    /// How far that lowers the stack pointer. Slots may lie in the red zone.
    pub(super) fn temporary_room(&self, bytes: u32) -> i64 {
        (bytes + self.target().red_zone_bytes() + self.linkage_bytes())
            .next_multiple_of(self.target().stack_align())
            .into()
    }
}

fn no_register() -> Error {
    Error::new("it needs another register, and none can be borrowed")
}
