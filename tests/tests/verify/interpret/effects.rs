//! Homes, the collector, and defs that exist on one successor.

use regdefs::{Function, HomeAccess, Inst, Place, Safepoint, Slot, Value};

use super::{Bytes, Outcome, Run};

impl<const W: usize> Run<'_, W> {
    /// Gives each value that has a home new contents, there.
    pub fn fill_homes(&mut self) {
        for (value, home) in self.homes() {
            self.give_new_contents(value, home);
        }
    }

    pub fn compare_homes(&self, inst: Inst) -> Outcome {
        if self.program.home_access(inst) == HomeAccess::None {
            return Ok(());
        }
        self.homes().into_iter().try_for_each(|(value, home)| self.expect(value, home, None))
    }

    /// Moves every object, by adding one to each byte of its address. Only the roots follow, so every other
    /// copy of a reference is wrong from now on, and so is any other value that lies in a root.
    pub fn collect(&mut self, inst: Inst) -> Outcome {
        let Some(safepoint) = self.program.safepoint(inst) else { return Ok(()) };
        let relocate = |bytes: &mut Bytes| bytes.iter_mut().flatten().for_each(|it| *it = it.wrapping_add(1));
        for root in self.allocation.stack_map(inst) {
            self.expect(root.value, root.place, None)?;
            if safepoint == Safepoint::Slots && matches!(root.place, Place::Reg(_)) {
                return Err(format!("the collector cannot reach {root:?}"));
            }
            let mut bytes = self.read(root.value.ty, root.place);
            relocate(&mut bytes);
            self.write(root.value.ty, root.place, &bytes, None);
        }
        let references =
            (0..).zip(&mut self.values).filter(|(index, _)| self.program.references.contains(index));
        references.for_each(|(_, bytes)| relocate(bytes));
        Ok(())
    }

    /// Makes the defs of a terminator that are on this successor.
    pub fn define_on_edge(&mut self, terminator: Inst, edge: usize) {
        for (operand, &place) in self.program.operands(terminator).zip(self.allocation.places(terminator)) {
            match operand.value.filter(|_| operand.successor().map(usize::from) == Some(edge)) {
                Some(value) if self.program.constant(value).is_some() => {
                    self.write(value.ty, place, &self.value(value), None);
                }
                Some(value) => self.give_new_contents(value, place),
                None => {}
            }
        }
    }

    fn give_new_contents(&mut self, value: Value, place: Place) {
        let size = self.size(value.ty);
        let bytes = Bytes::from_iter(self.rng.bytes(size).map(Some));
        self.write(value.ty, place, &bytes, None);
        self.values[value.index as usize] = bytes;
    }

    fn homes(&self) -> Vec<(Value, Place)> {
        let home = |&value| Some((value, Place::Slot(Slot::Client(self.program.home(value)?))));
        self.homed.iter().filter_map(home).collect()
    }
}
