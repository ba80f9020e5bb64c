//! The names that mean something to a `Builder`, as they do in the text form.

use regdefs::{Allocator, Builder, Function, InstBuilder, Operand, Strategy};
use regdefs_machines::x86::registers::{RAX, RBX};
use regdefs_machines::x86::types::I64;

use crate::SYSV;

/// Each way to add an instruction, and whether its name then means something.
const WAYS: [(Add, bool); 3] = [
    (|f, name, operands| f.inst(name, operands.iter().copied()), true),
    (|f, name, operands| f.inst(&name.to_uppercase(), operands.iter().copied()), true),
    (|f, name, operands| f.quoted_inst(name, operands.iter().copied()), false),
];

type Add = for<'f> fn(&'f mut Builder, &str, &[Operand]) -> InstBuilder<'f>;

#[test]
fn a_value_leaves_a_call_used_register_for_a_bare_call() {
    for (add, is_meant) in WAYS {
        let mut f = Builder::new();
        let value = f.value(I64);
        f.inst("make", [Operand::write(value).at(RAX)]);
        let call = add(&mut f, "call", &[]).id();
        f.ret([Operand::read(value).at(RAX)]);
        assert_eq!(f.call(call).map(|callee| SYSV.resolve(callee)), is_meant.then_some(SYSV.convention()));
        for strategy in Strategy::ALL {
            let edits = Allocator::new(strategy).run(&SYSV, &f).unwrap().edits().len();
            assert_eq!(edits, if is_meant { 2 } else { 0 });
        }
    }
}

#[test]
fn a_bare_copy_is_deleted() {
    for (add, is_meant) in WAYS {
        let mut f = Builder::new();
        let [from, to] = [I64; 2].map(|ty| f.value(ty));
        f.inst("make", [Operand::write(from)]);
        let copy = add(&mut f, "copy", &[Operand::write(to), Operand::read(from)]).id();
        f.ret([Operand::read(to)]);
        assert_eq!(Allocator::default().run(&SYSV, &f).unwrap().is_deleted(copy), is_meant);
    }
}

#[test]
fn a_bare_ret_ends_its_block() {
    for (add, is_meant) in WAYS {
        let mut f = Builder::new();
        add(&mut f, "ret", &[]);
        assert_eq!(Allocator::default().run(&SYSV, &f).is_ok(), is_meant);
    }
}

#[test]
fn bare_args_write_no_register() {
    for (add, is_meant) in WAYS {
        let mut f = Builder::new();
        let value = f.value(I64);
        add(&mut f, "args", &[Operand::write(value).at(RBX)]);
        f.ret([Operand::read(value).at(RAX)]);
        assert_eq!(Allocator::default().run(&SYSV, &f).unwrap().saves().is_empty(), is_meant);
    }
}
