//! Assembles whole functions with small, huge, dynamic, realigned and probed frames, for every bundled target.

use regdefs::{
    Allocator, Block, Builder, ClientSlot, FrameOptions, FramePointer, Listing, SlotShape, Target, text,
};
use regdefs_machines::assembly::Writer;

use crate::machines::{Isa, for_each_machine};

for_each_machine!(assemble_all);

/// What makes one frame differ from the next.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many values of each type live across the middle of the function.
    pub live: usize,
    pub calls: bool,
    pub local_bytes: u32,
    pub local_align: u32,
    pub outgoing_bytes: u32,
    pub dynamic: bool,
    pub probe_bytes: Option<u32>,
    pub frame_pointer: FramePointer,
}

/// Every mode under every convention, with no further feature and with all.
fn assemble_all<const W: usize>(isa: &Isa<W>) {
    let machine = isa.syntax.machine();
    let bare =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let mut targets =
        Vec::from_iter(bare.flat_map(|bare| [bare, machine.features().fold(bare, Target::with)]));
    targets.dedup();
    for target in &targets {
        let mut source = String::new();
        let mut writer = Writer::new(isa.syntax, target, &mut source).with_format(isa.format());
        for (number, shape) in shapes(target).into_iter().enumerate() {
            with_listing(isa, target, shape, |listing| {
                let written = writer.function(&format!("shape{number}"), listing);
                written.unwrap_or_else(|error| panic!("{target:?}, {shape:?}: {error}"));
            });
        }
        let complaints = isa.complaints(target, &source);
        assert!(complaints.is_empty(), "{target:?}:\n{complaints:.2000}");
    }
}

pub fn shapes<const W: usize>(target: &Target<W>) -> Vec<Shape> {
    let is_small = target.bits(target.stack_pointer().unwrap()) == 16;
    let small = Shape {
        live: 2,
        calls: true,
        local_bytes: 16,
        local_align: 1,
        outgoing_bytes: 0,
        dynamic: false,
        probe_bytes: None,
        frame_pointer: FramePointer::IfNeeded,
    };
    let huge = if is_small { 1000 } else { 600_000 };
    let page = if is_small { 256 } else { 4096 };
    let sizes = [
        small,
        Shape { calls: false, ..small },
        Shape { live: 20, ..small },
        Shape { live: 20, frame_pointer: FramePointer::Always, ..small },
        Shape { local_bytes: huge, ..small },
        Shape { outgoing_bytes: huge, ..small },
        Shape { live: 20, local_bytes: 2 * page, probe_bytes: Some(page), ..small },
        Shape { calls: false, local_bytes: huge, probe_bytes: Some(page), ..small },
        Shape { local_bytes: if is_small { 20_000 } else { 200_000_000 }, ..small },
    ];
    let each_way = |size| {
        let ways = [(false, 1), (true, 1), (false, 128), (true, 128)];
        ways.map(|(dynamic, local_align)| Shape { dynamic, local_align, ..size })
    };
    sizes.into_iter().flat_map(each_way).collect()
}

/// Lays out a function that keeps values of every type, and that has each kind of client slot. Its own
/// instructions have no code.
pub fn with_listing<const W: usize>(
    isa: &Isa<W>,
    target: &Target<W>,
    shape: Shape,
    work: impl FnOnce(&Listing<'_, Builder>),
) {
    let machine = target.machine();
    let base_pointer = machine.register(isa.base_pointer).unwrap();
    if shape.dynamic && shape.local_align > 1 && shape.calls && target.call_used().contains(base_pointer) {
        // The Z80 has no second register that survives a call.
        return;
    }
    let mut before = String::new();
    let mut after = String::new();
    for ty in machine.types().filter(|&ty| !target.default_starts(ty).is_empty()) {
        let name = machine.type_name(ty);
        for number in 0..shape.live {
            before += &format!("%{name}_{number}:{name} = \"\"\n");
            after += &format!("\"\" %{name}_{number}\n");
        }
        if !target.slot_shape(ty).scalable {
            after += &format!(".const %{name}:{name} = 4607182418800017409\n\"\" %{name}\n");
        }
    }
    let middle = if shape.calls { "\"\" %a in client1 !call" } else { "" };
    let pointer = machine.type_name(target.pointer_type());
    let source = format!(
        ".address %local:{pointer} client2\n%a:i16 in client0 = args\n\"\" %a\n{before}{middle}\n{after}\
         %b:i16 = \"\" %local\n\"\" %b in client2\n%c:i16 in client2 = \"\"\n\"\" %c\nret"
    );
    let function = text::parse(target, &source).unwrap().function;

    let local = SlotShape {
        bytes: shape.local_bytes,
        align: shape.local_align.max(target.stack_align()),
        scalable: false,
    };
    let beyond_home = target.home_bytes();
    let options = FrameOptions {
        client_slots: &[
            ClientSlot::Incoming(beyond_home + 32),
            ClientSlot::Outgoing(beyond_home),
            ClientSlot::Local(local),
        ],
        outgoing_bytes: shape.outgoing_bytes,
        dynamic: shape.dynamic,
        base_pointer: Some(base_pointer),
        probe_bytes: shape.probe_bytes,
        frame_pointer: shape.frame_pointer,
        red_zone: true,
        ..FrameOptions::default()
    };
    let mut allocator = Allocator::default();
    let result = allocator.run_with_frame(target, &function, &options);
    let (allocation, frame) = result.unwrap_or_else(|error| panic!("{target:?}, {shape:?}: {error}"));
    work(&frame.code(target, &function, allocation, [Block(0)]).unwrap());
}
