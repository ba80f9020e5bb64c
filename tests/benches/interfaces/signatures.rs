//! Recovers the signatures of a corpus function, and makes its entry, calls and returns from them again.

use regdefs::{
    AbiOp, Block, Calls, ClientSlot, Constraint, Function, Inst, Operand, Signature, Target, Type, Value,
};
use std::hint::black_box;

/// An instruction that destroys at least so many registers is a call.
const CALL_CLOBBERS: u32 = 8;

pub struct Signatures {
    arguments: Values,
    /// The arguments and the results of each.
    calls: Vec<(Values, Values)>,
    returns: Vec<Values>,
}

#[derive(Default)]
struct Values {
    values: Vec<Value>,
    types: Vec<Type>,
}

impl Signatures {
    /// What a convention passes are the operands that are in fixed registers.
    pub fn of(f: &impl Function) -> Self {
        let passed = |inst, writes: bool| {
            let fixed = f.operands(inst).filter(|it| matches!(it.constraint, Constraint::Reg(_)));
            let values = Vec::from_iter(fixed.filter(|it| it.writes() == writes).filter_map(|it| it.value));
            Values { types: values.iter().map(|value| value.ty).collect(), values }
        };
        let blocks = (0..f.block_count() as u32).map(Block);
        let is_call = |&inst: &Inst| {
            f.clobbers(inst).as_ref().iter().map(|word| word.count_ones()).sum::<u32>() >= CALL_CLOBBERS
        };
        let calls = blocks.clone().flat_map(|block| f.insts(block)).filter(is_call);
        let exits = blocks.filter(|&block| f.successors(block).next().is_none());
        let mut returns =
            Vec::from_iter(exits.filter_map(|block| Some(passed(f.insts(block).last()?, false))));
        // An exit with other operands than the fullest is a trap.
        returns.sort_by_key(|results| std::cmp::Reverse(results.types.len()));
        let results = returns.first().map(|results| results.types.clone());
        returns.retain(|it| Some(&it.types) == results.as_ref());
        Self {
            arguments: f.insts(f.entry()).next().map(|inst| passed(inst, true)).unwrap_or_default(),
            calls: calls.map(|inst| (passed(inst, false), passed(inst, true))).collect(),
            returns,
        }
    }

    pub fn lower<const W: usize>(&self, target: &Target<W>) {
        let results = self.returns.first().map_or(&[][..], |results| &results.types);
        let entry = Sink
            .add_entry(target, Signature::new(&self.arguments.types, results), &self.arguments.values)
            .unwrap();
        for (arguments, results) in &self.calls {
            let signature = Signature::new(&arguments.types, &results.types);
            Sink.add_call(target, signature, &[], &arguments.values, &results.values).unwrap();
        }
        for results in &self.returns {
            Sink.add_return(&entry, &results.values).unwrap();
        }
    }
}

/// Stores nothing, since a client stores these instructions however it comes by their operands.
struct Sink;

impl Calls for Sink {
    fn new_value(&mut self, ty: Type) -> Value {
        black_box(Value::new(0, ty))
    }

    fn new_client_slot(&mut self, slot: ClientSlot) -> u32 {
        black_box((slot, 0)).1
    }

    fn new_inst(&mut self, op: AbiOp, operands: &[Operand]) -> Inst {
        black_box((op, operands, Inst(0))).2
    }
}
