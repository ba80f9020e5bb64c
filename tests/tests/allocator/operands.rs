//! What a client writes about an operand means what it seems to, or is an error that names the cause.

use std::panic::catch_unwind;

use regdefs::{Allocator, Builder, Function, Inst, Operand, kind::Any};
use regdefs_machines::x86::{self, registers as r, types};

use crate::SYSV;

#[test]
fn a_typed_register_that_is_not_there_panics_with_what_is() {
    let mut f = Builder::new();
    let [a, b] = [(); 2].map(|()| f.value(types::I64));
    let inst = f.inst("args", [Operand::write(a).at(r::RDI), Operand::write(b).in_client_slot(3)]).id();
    f.ret([Operand::read(a), Operand::read(b)]);
    let allocation = Allocator::default().run(&SYSV, &f).unwrap().clone();
    assert_eq!(allocation.expect_reg::<x86::kind::Gpr>(inst, 0), r::RDI);

    let messages = [
        catch_unwind(|| _ = allocation.expect_reg::<x86::kind::Zmm>(inst, 0)),
        catch_unwind(|| _ = allocation.expect_reg::<x86::kind::Gpr>(inst, 1)),
        catch_unwind(|| _ = allocation.expect_reg::<Any>(inst, 2)),
    ];
    assert_eq!(
        messages.map(|panic| *panic.unwrap_err().downcast::<String>().unwrap()),
        [
            "inst0, operand 0: asked for a `zmm` register, but it is in `rdi`",
            "inst0, operand 1: asked for a `gpr` register, but it is in client slot 3",
            "inst0, operand 2: asked for a register, but the instruction has 2 operands",
        ]
    );
}

#[test]
fn a_builders_clobbers_add_up() {
    let mut f = Builder::new();
    f.inst("first", []).clobbers(x86::RegSet::from(r::RBX));
    f.inst("second", [])
        .clobbers_regs([r::AH, r::DH])
        .clobbers_regs([r::K1])
        .clobbers(x86::RegSet::from(r::RCX));
    let expected = [x86::RegSet::from(r::RBX), x86::RegSet::from([r::RAX, r::RDX, r::RCX]).with(r::K1)];
    for (inst, set) in (0..).map(Inst).zip(expected) {
        assert_eq!(f.clobbers(inst).as_ref(), set.as_words());
    }
}
