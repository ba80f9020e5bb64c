//! Prints the steps and edits of a listing. The native tests run what this prints.

use regdefs::{
    Address, Code, Edit, FrameAction, FrameStep, Offset, Reg, Save, Slot, SlotAccess, Target, Type,
};

use super::printers::Printer;

impl<const W: usize> Printer<W> {
    /// The instructions that are not the client's own.
    pub fn code(&self, target: &Target<W>, code: Code) -> Vec<String> {
        match code {
            Code::Prologue(steps) | Code::Epilogue(steps) => {
                steps.iter().flat_map(|step| self.step(target, step)).collect()
            }
            Code::Step(step) => self.step(target, step),
            Code::Move { ty, from, to } => self.copy(target, ty, from, to),
            Code::Load { ty, from, to } => self.access(target, ty, to, from, true),
            Code::Store { ty, from, to } => self.access(target, ty, from, to, false),
            Code::Label(_) | Code::Inst { .. } => Vec::new(),
            _ => panic!("a function of one block has no {code:?}"),
        }
    }

    pub fn step(&self, target: &Target<W>, &FrameStep { action, scratch, .. }: &FrameStep) -> Vec<String> {
        let sp = target.stack_pointer().unwrap();
        let at_sp = |offset| Address { base: sp, offset };
        let set = |to, address| (self.set_pointer)(target, to, address, scratch);
        match action {
            FrameAction::MoveStackPointer(by) => set(sp, at_sp(by)),
            FrameAction::SetFramePointer(fp, address) => set(fp, address),
            FrameAction::ResetStackPointer(address) => set(sp, address),
            FrameAction::SetBasePointer(base) => set(base, at_sp(Offset::default())),
            FrameAction::Realign(align) => (self.realign)(target, align, scratch),
            FrameAction::Push(save) => vec![(self.push)(&(self.name)(target, save.reg), false)],
            FrameAction::Pop(save) => vec![(self.push)(&(self.name)(target, save.reg), true)],
            FrameAction::Save(save, address) => self.save(target, save, address, scratch, false),
            FrameAction::Restore(save, address) => self.save(target, save, address, scratch, true),
            FrameAction::Probe { depth, interval } => {
                let scratch = scratch.expect("a probe has a scratch register");
                let byte = target.machine().value_type("i8").unwrap();
                let touch = |page: i64| {
                    let address = at_sp(Offset { bytes: -page * i64::from(interval), scalable: 0 });
                    self.access(
                        target,
                        byte,
                        scratch,
                        SlotAccess { address, through: Some(scratch), is_borrowed: false },
                        true,
                    )
                };
                (1..=(depth.bytes + depth.scalable) / i64::from(interval)).flat_map(touch).collect()
            }
            FrameAction::PopArguments(_) => panic!("these functions pop nothing"),
        }
    }

    /// A save is a store of the type that fills it, by way of the scratch register if need be.
    fn save(
        &self,
        target: &Target<W>,
        save: Save,
        address: Address,
        scratch: Option<Reg>,
        loads: bool,
    ) -> Vec<String> {
        let reg = Reg::from_index(save.reg.index());
        let fills = |&ty: &Type| {
            target.span(ty, reg) == save.reg.count()
                && target.type_bits(ty) == save.bits
                && target.slot_shape(ty).scalable == target.is_save_scalable(reg)
        };
        let ty = target.machine().types().find(fills).unwrap_or_else(|| panic!("no type fills {save:?}"));
        let scratch = || scratch.expect("this save needs a scratch register");
        if target.store_cost(ty, reg).is_some() {
            let through = (!target.reaches(ty, reg, address)).then(scratch);
            return self.access(target, ty, reg, SlotAccess { address, through, is_borrowed: false }, loads);
        }
        let access = self.access(
            target,
            ty,
            scratch(),
            SlotAccess { address, through: None, is_borrowed: false },
            loads,
        );
        match loads {
            true => [access, self.copy(target, ty, scratch(), reg)].concat(),
            false => [self.copy(target, ty, reg, scratch()), access].concat(),
        }
    }

    pub fn access(
        &self,
        target: &Target<W>,
        ty: Type,
        reg: Reg,
        access: SlotAccess,
        loads: bool,
    ) -> Vec<String> {
        assert!(!access.is_borrowed, "these functions name no register");
        let slot = Slot::Spill(0);
        let edit = if loads {
            Edit::Load { ty, from: slot, to: reg }
        } else {
            Edit::Store { ty, from: reg, to: slot }
        };
        let Some(base) = access.through else { return self.isa.edit(target, edit, access.address) };
        let address = Address { base, offset: Offset::default() };
        let transfer = match self.walk.filter(|_| !target.is_near(address)) {
            Some(walk) => target.run(ty, reg).iter().flat_map(|part| walk(part, loads)).collect(),
            None => self.isa.edit(target, edit, address),
        };
        [(self.set_pointer)(target, base, access.address, None), transfer].concat()
    }

    pub fn copy(&self, target: &Target<W>, ty: Type, from: Reg, to: Reg) -> Vec<String> {
        self.isa.edit(target, Edit::Move { ty, from, to }, Address { base: from, offset: Offset::default() })
    }
}
