//! Runs the entry of a variadic function on the state that its compiled caller left, and has C read the rest.

use std::collections::HashMap;

use regdefs::{
    AbiOp, ArgPart, ArgPlace, Builder, Calls, ClientSlot, Constraint, Function, Inst, Operand, Value,
};

use super::{Exchange, size};
use crate::case::LIST_VALUE;
use crate::cpu::{self, SENT, STRIDE};

/// How far below the arguments the local is, and the stack of the function that reads them.
const LOCAL_DEPTH: usize = 384;
const READER_DEPTH: usize = 768;

impl<const W: usize> Exchange<'_, W> {
    /// Needs: their caller has just called us. Leaves everything as it was.
    pub(super) fn check_definition(&mut self) -> Result<(), String> {
        let Some(named) = self.case.named_arguments() else { return Ok(()) };
        let mut f = Builder::new();
        let values = Vec::from_iter(self.case.arguments[..named].iter().map(|&ty| f.value(ty)));
        let (_, unnamed) = f.add_variadic_entry(self.target, self.case.signature_of(named), &values).unwrap();
        let block = self.block.clone();
        let stack = self.stack;
        self.run_stores(&f);

        let address = |slot: u32| self.addresses.block + self.place_of(f.client_slots()[slot as usize]);
        let offset = |list: usize| unnamed.offsets.get(list).map_or(0, |&offset| offset as usize);
        let list = [address(unnamed.stack), unnamed.save_area.map_or(0, address), offset(0), offset(1)];
        for (index, number) in (LIST_VALUE..).zip(list) {
            self.put(SENT + STRIDE * index, &self.address(number));
        }
        self.stack -= READER_DEPTH;
        cpu::clear_results(self.target, &mut self.block, super::FILLER);
        self.call("reader")?;
        self.expect_received(named..self.case.arguments.len())
            .map_err(|fault| format!("in our `va_list`, {fault}"))?;
        self.block = block;
        self.stack = stack;
        Ok(())
    }

    /// The other instructions only put the named arguments together.
    fn run_stores(&mut self, f: &Builder) {
        let mut registers = HashMap::<Value, Vec<u8>>::new();
        let mut addresses = HashMap::<Value, usize>::new();
        for inst in (0..f.inst_count() as u32).map(Inst) {
            let value = |position: usize| f.operands(inst).nth(position).unwrap().value.unwrap();
            match f.abi_op(inst).unwrap() {
                AbiOp::Entry { .. } => registers.extend(f.operands(inst).filter_map(|def| self.arrived(def))),
                AbiOp::Address(slot) => {
                    addresses.insert(value(0), self.place_of(f.client_slots()[slot as usize]));
                }
                AbiOp::Store(offset) => {
                    self.put(addresses[&value(1)] + offset as usize, &registers[&value(0)])
                }
                _ => {}
            }
        }
    }

    /// The value that an operand of the entry defines in a register, and the bytes there.
    fn arrived(&self, def: Operand) -> Option<(Value, Vec<u8>)> {
        let Constraint::Reg(start) = def.constraint else { return None };
        let value = def.value?;
        let part = ArgPart { ty: value.ty, place: ArgPlace::Reg(start) };
        let spots = self.spots([part], &vec![0; size(self.target, value.ty)]);
        Some((
            value,
            spots.iter().flat_map(|(at, bytes)| &self.block[*at..][..bytes.len()]).copied().collect(),
        ))
    }

    fn place_of(&self, slot: ClientSlot) -> usize {
        match slot {
            ClientSlot::Incoming(offset) => self.stack + offset as usize,
            ClientSlot::BelowIncoming(depth) => self.stack - depth as usize,
            ClientSlot::Local(shape) => (self.stack - LOCAL_DEPTH).next_multiple_of(shape.align as usize),
            other => panic!("an entry has no use for {other:?}"),
        }
    }
}
