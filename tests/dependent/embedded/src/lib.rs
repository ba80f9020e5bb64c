//! Two machines and the allocator, under another name, on edition 2021 and without `std`.
#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs)]

extern crate alloc;

use alloc::vec::Vec;
use regs::{Allocator, Builder, Error, Operand, Target, Type};

regs::machine!(pub mod small = "small.toml");
regs::machine!(pub mod large = inline r#"
    [[registers]]
    bank = "gpr"
    names = ["r0-r99"]
    bits = 16
"#);

/// How many slots each machine needs to keep three values.
pub fn slots() -> Result<[usize; 2], Error> {
    Ok([
        count(&small::target(small::modes::DEFAULT, small::conventions::DEFAULT), small::types::GPR)?,
        count(&large::target(large::modes::DEFAULT, large::conventions::DEFAULT), large::types::GPR)?,
    ])
}

fn count<const W: usize>(target: &Target<W>, ty: Type) -> Result<usize, Error> {
    let mut function = Builder::new();
    let values: Vec<_> = (0..3).map(|_| function.value(ty)).collect();
    for operand in [Operand::write, Operand::read] {
        for &value in &values {
            function.inst("op", [operand(value)]);
        }
    }
    function.ret([]);
    Ok(Allocator::default().run(target, &function)?.slots().len())
}

/// The assembly writer does without `std` too.
pub use regdefs_machines::assembly::AVR;

/// This clashes with the handler of `std`, if anything links that in.
#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
