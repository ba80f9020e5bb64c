//! Assembles whole frames: small, huge, dynamic and realigned, for every bundled target.

mod code;
pub mod printers;
mod windows;

use regdefs::{Allocator, Block, ClientSlot, Code, FrameOptions, SlotShape, Target, text};

use printers::Printer;

#[test]
fn x86_frames() {
    assemble_all(&printers::X86);
    assemble_all(&printers::I386);
}

#[test]
fn aarch64_frames() {
    assert!(assemble_all(&printers::AARCH64) > 0);
}

#[test]
fn riscv_frames() {
    assert!(assemble_all(&printers::RISCV) > 0);
}

#[test]
fn arm_frames() {
    assert!(assemble_all(&printers::ARM) > 0);
}

#[test]
fn avr_frames() {
    assert!(assemble_all(&printers::AVR) > 0);
}

#[test]
fn z80_frames() {
    assert!(assemble_all(&printers::Z80) > 0);
}

#[test]
fn m68k_frames() {
    assert!(assemble_all(&printers::M68K) > 0);
}

/// What makes one frame differ from the next.
#[derive(Clone, Copy, Debug)]
struct Shape {
    /// How many values of each type live across the middle of the function.
    live: usize,
    calls: bool,
    local_bytes: u32,
    local_align: u32,
    outgoing_bytes: u32,
    dynamic: bool,
}

/// Every mode under every convention, with no further feature and with all. Gives the number of targets on which
/// the assembler refuses the same code without its address register.
fn assemble_all<const W: usize>(printer: &Printer<W>) -> usize {
    let (machine, mut in_need) = (printer.isa.machine, 0);
    let bare =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let mut targets =
        Vec::from_iter(bare.flat_map(|bare| [bare, machine.features().fold(bare, Target::with)]));
    targets.dedup();
    for target in &targets {
        let (mut lines, mut unaided) = (Vec::new(), Vec::new());
        for shape in shapes(target) {
            with_code(printer, target, shape, |code| {
                lines.extend(printer.code(target, code));
                unaided.extend(without_address_register(code).map(|code| printer.code(target, code)));
            });
        }
        let assembler = (printer.isa.assembler)(target);
        let (mode, convention) =
            (machine.mode_name(target.mode()), machine.convention_name(target.convention()));
        let complaints = assembler.complaints(&lines);
        assert!(complaints.is_empty(), "{mode}, {convention}:\n{complaints:.2000}");
        unaided.truncate(20);
        in_need += usize::from(!assembler.complaints(&unaided.concat()).is_empty());
    }
    in_need
}

fn shapes<const W: usize>(target: &Target<W>) -> Vec<Shape> {
    let huge = if target.bits(target.stack_pointer().unwrap()) == 16 { 1000 } else { 70_000 };
    let small =
        Shape { live: 2, calls: true, local_bytes: 16, local_align: 1, outgoing_bytes: 0, dynamic: false };
    let sizes = [
        small,
        Shape { calls: false, ..small },
        Shape { live: 20, ..small },
        Shape { local_bytes: huge, ..small },
        Shape { outgoing_bytes: huge, ..small },
    ];
    let each_way = |size| {
        [(false, 1), (true, 1), (false, 128), (true, 128)].map(|(dynamic, local_align)| Shape {
            dynamic,
            local_align,
            ..size
        })
    };
    sizes.into_iter().flat_map(each_way).collect()
}

/// Lays out a function that keeps values of every type, and that has each kind of client slot.
fn with_code<const W: usize>(printer: &Printer<W>, target: &Target<W>, shape: Shape, each: impl FnMut(Code)) {
    let machine = target.machine();
    let base_pointer = machine.register(printer.base_pointer).unwrap();
    if shape.dynamic && shape.local_align > 1 && shape.calls && target.call_used().contains(base_pointer) {
        // The Z80 has no second register that survives a call.
        return;
    }
    let (mut before, mut after) = (String::new(), String::new());
    for ty in
        machine.types().filter(|&ty| !target.default_starts(ty).is_empty()).map(|ty| machine.type_name(ty))
    {
        for number in 0..shape.live {
            before += &format!("%{ty}_{number}:{ty} = make\n");
            after += &format!("take %{ty}_{number}\n");
        }
    }
    let middle = if shape.calls { "call %a in client1" } else { "nop" };
    let source = format!(
        "%a:i16 in client0 = args\ntake %a\n{before}{middle}\n{after}\
         %b:i16 = make\nkeep %b in client2\n%c:i16 in client2 = fetch\ntake %c\nret"
    );
    let function = text::parse(target, &source).unwrap().function;

    let align = shape.local_align.max(target.stack_align());
    let local = SlotShape { bytes: shape.local_bytes, align, scalable: false };
    let options = FrameOptions {
        client_slots: &[ClientSlot::Incoming(32), ClientSlot::Outgoing(0), ClientSlot::Local(local)],
        outgoing_bytes: shape.outgoing_bytes,
        dynamic: shape.dynamic,
        base_pointer: Some(base_pointer),
        red_zone: true,
        ..FrameOptions::default()
    };
    let mut allocator = Allocator::default();
    let result = allocator.run_with_frame(target, &function, &options);
    let (allocation, frame) = result.unwrap_or_else(|error| panic!("{shape:?}: {error}"));
    frame.code(target, &function, allocation, [Block(0)]).unwrap().iter().for_each(each);
}

fn without_address_register(mut code: Code) -> Option<Code> {
    let (Code::Load { from: access, .. } | Code::Store { to: access, .. }) = &mut code else { return None };
    access.through.take()?;
    Some(code)
}
