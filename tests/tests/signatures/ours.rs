//! Makes functions of each signature with `Calls`, and writes their assembly, for C to call.
//!
//! `forward` hands its arguments to the compiled callee. `define` is variadic, and does what that callee does: it
//! stores its named arguments, has C's `va_arg` read the rest, and returns the values that were sent.

use regdefs::{AbiOp, Allocator, Block, Builder, Calls, Code, Operand, Signature, Target, Type, Value};
use regdefs_machines::assembly::{Format, Syntax, Writer};

use crate::case::{Case, LIST_VALUE};
use crate::cpu::{RECEIVED, SENT, STRIDE};
use crate::platforms::Platform;

pub fn file<const W: usize>(platform: &Platform<W>, syntax: &dyn Syntax<W>, cases: &[Case]) -> String {
    let target = &platform.target;
    let mut file = String::new();
    let mut writer = Writer::new(syntax, target, &mut file).with_format(Format::Elf);
    let mut allocator = Allocator::default();
    for case in cases {
        let defined = case.named_arguments().map(|named| ("define", "reader", define(platform, case, named)));
        for (name, callee, f) in defined.into_iter().chain([("forward", "callee", forward(target, case))]) {
            let name = format!("{name}{}", case.seed);
            let (allocation, frame) = allocator.run_with_frame(target, &f, &f.frame_options()).expect(&name);
            let listing = frame.code(target, &f, allocation, [Block(0)]).expect(&name);
            let written = writer.function_with(&name, &listing, |body, code| match code {
                Code::Inst { inst, .. } => match f.abi_op(inst).unwrap() {
                    AbiOp::Call { .. } => body.call(&format!("{callee}{}", case.seed)),
                    op => body.abi_op(op),
                },
                _ => body.write(code),
            });
            written.expect(&name);
        }
    }
    file
}

fn forward<const W: usize>(target: &Target<W>, case: &Case) -> Builder {
    let mut f = Builder::new();
    let mut arguments = values(&mut f, &case.arguments);
    let results = values(&mut f, &case.results);
    let entry = f.add_entry(target, case.signature(), &arguments).unwrap();
    if case.returns_large_struct {
        arguments.insert(0, entry.result_pointer().unwrap());
    }
    f.add_call(target, case.signature(), &[], &arguments, &results).unwrap();
    f.add_return(&entry, &results).unwrap();
    f
}

fn define<const W: usize>(platform: &Platform<W>, case: &Case, named: usize) -> Builder {
    let target = &platform.target;
    let shared = |area: usize, index: usize| platform.toolchain.addresses().block + area + STRIDE * index;
    let mut f = Builder::new();
    let arguments = values(&mut f, &case.arguments[..named]);
    let (entry, unnamed) = f.add_variadic_entry(target, case.signature_of(named), &arguments).unwrap();
    for (index, &value) in arguments.iter().enumerate() {
        let address = constant(&mut f, target, shared(RECEIVED, index));
        store(&mut f, value, address);
    }

    let mut list = Vec::new();
    for slot in [unnamed.stack, unnamed.save_area.unwrap_or(unnamed.stack)] {
        let address = f.value(target.pointer_type());
        f.set_address(address, slot);
        list.push(address);
    }
    list.extend(unnamed.offsets.iter().map(|&offset| constant(&mut f, target, offset as usize)));
    for (index, value) in (LIST_VALUE..).zip(list) {
        let address = constant(&mut f, target, shared(SENT, index));
        store(&mut f, value, address);
    }
    f.add_call(target, Signature::new(&[], &[]), &[], &[], &[]).unwrap();

    let large = [platform.value_type("i64")];
    let results = values(&mut f, if case.returns_large_struct { &large } else { &case.results });
    for (index, &value) in (case.arguments.len()..).zip(&results) {
        let address = constant(&mut f, target, shared(SENT, index));
        f.new_inst(AbiOp::Load(0), &[Operand::write(value).early(), Operand::read(address)]);
    }
    if case.returns_large_struct {
        store(&mut f, results[0], entry.result_pointer().unwrap());
    }
    f.add_return(&entry, &results[..case.results.len()]).unwrap();
    f
}

fn values(f: &mut Builder, types: &[Type]) -> Vec<Value> {
    types.iter().map(|&ty| f.value(ty)).collect()
}

fn constant<const W: usize>(f: &mut Builder, target: &Target<W>, number: usize) -> Value {
    let value = f.value(target.pointer_type());
    f.set_constant(value, target.default_class(value.ty));
    f.set_constant_bits(value, number as i64);
    value
}

fn store(f: &mut Builder, value: Value, address: Value) {
    f.new_inst(AbiOp::Store(0), &[Operand::read(value), Operand::read(address)]);
}
