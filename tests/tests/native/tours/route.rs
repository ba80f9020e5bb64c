//! Makes a random function that only moves values from its input to its output.

use std::ops::Range;

use fastrand::Rng;
use regdefs::{
    AbiOp, Access, Builder, Calls, ClientSlot, Operand, Reg, Signature, SlotShape, Target, Type, Value,
};

use super::Flags;

/// The emulators give scalable registers twice their least width.
const SCALE: u32 = 2;

pub struct Route {
    pub seed: u64,
    pub function: Builder,
    pub probe_bytes: Option<u32>,
    pub input: Vec<u8>,
    /// Each byte of the output that is known.
    pub expected: Vec<Option<u8>>,
    /// Where each value ends in the output, and what it has been through.
    stories: Vec<(Range<usize>, String)>,
}

/// A value on its way.
struct Traveller {
    value: Value,
    bytes: Vec<u8>,
    story: String,
}

struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    rng: Rng,
    route: Route,
    types: Vec<Type>,
    /// The input and the output.
    pointers: [Value; 2],
}

impl Route {
    /// Odd seeds have slots out of reach, and of those every other is probed. Some frames are realigned.
    pub fn random<const W: usize>(target: &Target<W>, flags: Option<Flags>, seed: u64) -> Self {
        let pointer = target.pointer_type();
        let is_small = target.type_bits(pointer) == 16;
        let mut function = Builder::new();
        let pointers = [function.value(pointer), function.value(pointer)];
        let parameters = [pointer; 2];
        let entry = function.add_entry(target, Signature::new(&parameters, &[]), &pointers).unwrap();
        let page = if is_small { 128 } else { 4096 };
        let probe_bytes = (seed % 4 == 3).then_some(page);
        let route = Self { seed, function, probe_bytes, input: vec![], expected: vec![], stories: vec![] };
        let types = target.machine().types().filter(|&ty| !target.default_starts(ty).is_empty()).collect();
        let mut generator = Generator { target, rng: Rng::with_seed(seed), route, types, pointers };

        if seed % 2 == 1 {
            // Whichever pointer the slots are reached from, one of these lies between.
            let bytes = if is_small { 700 } else { 600_000 };
            let align = if seed % 8 == 5 && !is_small { 128 } else { 1 };
            generator.route.function.client_slot(ClientSlot::Local(SlotShape {
                bytes,
                align,
                scalable: false,
            }));
            generator.route.function.client_slot(ClientSlot::Outgoing(bytes));
        }
        for _ in 0..if is_small { 20 } else { 60 } {
            generator.party(flags);
        }
        generator.route.function.add_return(&entry, &[]).unwrap();
        generator.route
    }

    /// The story of each value that has not arrived.
    pub fn lost(&self, output: &[u8]) -> Vec<String> {
        let is_wrong = |at: usize| self.expected[at].is_some_and(|byte| output.get(at) != Some(&byte));
        let lost = self.stories.iter().filter(|(range, _)| range.clone().any(is_wrong));
        lost.map(|(range, story)| format!("{story}: {:02x?}", output.get(range.clone()))).collect()
    }
}

impl<const W: usize> Generator<'_, W> {
    /// A few values set out, make their stops in turn, and arrive.
    fn party(&mut self, flags: Option<Flags>) {
        let mut party = Vec::from_iter((0..self.rng.usize(1..4)).map(|_| self.set_out()));
        let flags = flags.filter(|_| self.rng.bool());
        let operand =
            |access| flags.map(|it| Operand::fixed(access, self.target.machine().register(it.name).unwrap()));
        let [set, check] = [Access::Def, Access::Use].map(operand);
        self.route.function.inst(flags.map_or("", |flags| flags.set), set);
        for _ in 0..self.rng.usize(1..8) {
            let traveller = self.rng.usize(..party.len());
            self.stop(&mut party[traveller]);
        }
        self.route.function.inst(flags.map_or("", |flags| flags.check), check);
        party.into_iter().for_each(|traveller| self.arrive(traveller));
    }

    fn set_out(&mut self) -> Traveller {
        let target = self.target;
        let ty = *self.rng.choice(&self.types).unwrap();
        let name = target.machine().type_name(ty);
        let value = self.route.function.value(ty);
        let mut bytes = self.pattern(ty);
        if target.type_bits(ty) <= 64 && !target.slot_shape(ty).scalable && self.rng.u8(..4) == 0 {
            match self.rng.u8(..4) {
                0 => bytes.fill(0),
                1 if name.starts_with('i') => bytes.fill(0xff),
                _ => {}
            }
            let mut digits = bytes.clone();
            if !target.is_big_endian() {
                digits.reverse();
            }
            let number = digits[1..]
                .iter()
                .fold(i64::from(digits[0] as i8), |high, &byte| high << 8 | i64::from(byte));
            self.route.function.set_constant(value, target.default_class(ty));
            self.route.function.set_constant_bits(value, number);
            let copy = self.route.function.value(ty);
            self.route.function.copy(copy, value);
            return Traveller { value: copy, bytes, story: format!("{name}, the constant {number:#x}") };
        }
        let at = self.route.input.len().next_multiple_of(target.slot_shape(ty).align as usize);
        self.route.input.resize(at, 0);
        self.route.input.extend(&bytes);
        self.route.function.new_inst(
            AbiOp::Load(at as u32),
            &[Operand::write(value).early(), Operand::read(self.pointers[0])],
        );
        Traveller { value, bytes, story: name.into() }
    }

    /// Bytes that are a moderate number in any format of float, so that no unit changes them.
    fn pattern(&mut self, ty: Type) -> Vec<u8> {
        let shape = self.target.slot_shape(ty);
        let bits = self.target.type_bits(ty);
        if bits < 8 {
            let mut bytes = vec![0; shape.bytes as usize];
            bytes[0] = self.rng.u8(..1 << bits);
            return bytes;
        }
        let length = bits / 8 * if shape.scalable { SCALE } else { 1 };
        let mut bytes = Vec::from_iter((0..length).map(|_| self.rng.u8(0x31..0x4f)));
        // Extended precision spells out its leading one, and on the m68k has padding before that.
        match bits {
            80 => bytes[7] |= 0x80,
            96 => bytes[2..5].copy_from_slice(&[0, 0, 0xc1]),
            _ => {}
        }
        bytes
    }

    fn stop(&mut self, traveller: &mut Traveller) {
        let target = self.target;
        let old = traveller.value;
        let machine = target.machine();
        let fits = |ty| target.fits(ty) & target.starts_within(target.allocatable(), ty);
        let mut anywhere = |ty| -> Reg {
            // A frame pointer may be needed.
            let pointer = regdefs::RegSet::<W>::EMPTY.with(target.frame_pointer().unwrap());
            let starts = fits(ty).iter().filter(|&start| target.run(ty, start).is_disjoint(pointer));
            self.rng.choice(Vec::from_iter(starts)).unwrap()
        };
        let start = anywhere(old.ty);
        // These have their bits in the same places in every bank. PowerPC and s390x keep a scalar in a vector's high half.
        let is_plain = |ty: &Type| match machine.type_name(*ty) {
            "v128" => !target.is_big_endian() && !target.has_back_chain(),
            // The m68k's unit converts it.
            "f64" => machine.value_type("ptr").is_none(),
            name => matches!(name, "i8" | "i16" | "i32" | "i64" | "i128"),
        };
        let narrower = self
            .types
            .iter()
            .copied()
            .filter(|ty| is_plain(ty) && target.type_bits(*ty) <= target.type_bits(old.ty));
        let narrower = Vec::from_iter(
            narrower.filter(|_| is_plain(&old.ty)).map(|ty| (ty, anywhere(ty))).filter(|it| it.1 != start),
        );

        match self.rng.u8(..8) {
            0..4 => {
                self.route.function.inst("", [Operand::modify(old).at(start)]);
                traveller.story += &format!(", {}", machine.name(start));
            }
            4 | 5 => {
                let slot = self.local(old.ty);
                traveller.value = self.route.function.value(old.ty);
                let operands = [
                    Operand::write(traveller.value).in_client_slot(slot),
                    Operand::read(old).in_client_slot(slot),
                ];
                self.route.function.inst("", operands);
                traveller.story += ", a slot";
            }
            6 if !narrower.is_empty() => {
                let (ty, to) = self.rng.choice(narrower).unwrap();
                traveller.value = self.route.function.value(ty);
                let mut names = Vec::new();
                let operands =
                    [(Operand::write(traveller.value), ty, to), (Operand::read(old), old.ty, start)];
                let operands = operands.map(|(operand, ty, reg)| {
                    let is_in_slot = self.rng.u8(..3) == 0;
                    names.push(if is_in_slot { "a slot" } else { machine.name(reg) });
                    if is_in_slot { operand.in_client_slot(self.local(ty)) } else { operand.at(reg) }
                });
                self.route.function.inst("copy", operands);
                let length = target.type_bits(ty) as usize / 8;
                let low = if target.is_big_endian() { traveller.bytes.len() - length } else { 0 };
                traveller.bytes = traveller.bytes[low..low + length].into();
                traveller.story +=
                    &format!(", a copy from {} to {} in {}", names[1], machine.type_name(ty), names[0]);
            }
            _ => {
                let slot = self.local(old.ty);
                let pointer = target.pointer_type();
                let address = self.route.function.value(pointer);
                self.route.function.set_address(address, slot);
                traveller.value = self.route.function.value(old.ty);
                self.route.function.new_inst(AbiOp::Store(0), &[Operand::read(old), Operand::read(address)]);
                self.route.function.inst("", [Operand::write(traveller.value).in_client_slot(slot)]);
                traveller.story += ", an address";
            }
        }
    }

    fn local(&mut self, ty: Type) -> u32 {
        self.route.function.client_slot(ClientSlot::Local(self.target.slot_shape(ty)))
    }

    fn arrive(&mut self, Traveller { value, bytes, story }: Traveller) {
        let shape = self.target.slot_shape(value.ty);
        let expected = &mut self.route.expected;
        let at = expected.len().next_multiple_of(shape.align as usize);
        expected.resize(at, None);
        expected.extend(bytes.iter().copied().map(Some));
        expected.resize(expected.len().max(at + shape.bytes as usize), None);
        self.route.stories.push((at..at + bytes.len(), story));
        self.route
            .function
            .new_inst(AbiOp::Store(at as u32), &[Operand::read(value), Operand::read(self.pointers[1])]);
    }
}
