//! Registers and memory, and how a value's bytes lie in them.

use std::collections::HashMap;
use std::ops::Range;

use regdefs::{Address, Offset, Reg, Slot, SlotShape, Target, Type};

use super::bytes::{self, Byte, Bytes, UNKNOWN};

/// Scalable registers have this many times their least width.
pub const SCALE: usize = 3;

/// The offsets in a run of its first and last registers.
pub type Part = (usize, usize);

/// Where a value is read or written.
#[derive(Clone, Debug)]
pub enum Spot {
    /// The start of a run.
    Reg(Reg),
    Memory(i64),
    /// Where no frame is laid out, each slot is a memory of its own, of so many bytes.
    Slot(Slot, usize),
    Immediate(Bytes),
}

pub struct Cpu<'a, const W: usize> {
    target: &'a Target<W>,
    /// By number. What lies past the end of one is unknown.
    pub registers: Vec<Bytes>,
    /// By address.
    pub memory: Vec<Byte>,
    slots: HashMap<Slot, Bytes>,
    last_identity: u64,
}

pub fn scaled(bytes: u32, scalable: bool) -> usize {
    bytes as usize * if scalable { SCALE } else { 1 }
}

pub fn room(shape: SlotShape) -> usize {
    scaled(shape.bytes, shape.scalable)
}

pub fn length(offset: Offset) -> i64 {
    offset.bytes + SCALE as i64 * offset.scalable
}

impl<'a, const W: usize> Cpu<'a, W> {
    /// Each register has something of the caller's.
    pub fn new(target: &'a Target<W>) -> Self {
        let mut cpu = Self {
            target,
            registers: Vec::new(),
            memory: Vec::new(),
            slots: HashMap::new(),
            last_identity: 0,
        };
        for reg in target.machine().registers() {
            let bytes = cpu.new_bytes(cpu.width(reg));
            cpu.registers.push(bytes);
        }
        cpu
    }

    /// Bytes that have never been seen before.
    pub fn new_bytes(&mut self, len: usize) -> Bytes {
        self.last_identity += 1;
        bytes::of(self.last_identity, len)
    }

    pub fn size(&self, ty: Type) -> usize {
        scaled(self.target.type_bits(ty).div_ceil(8), self.target.slot_shape(ty).scalable)
    }

    pub fn read(&self, ty: Type, spot: &Spot) -> Bytes {
        let size = self.size(ty);
        let mut bytes = vec![UNKNOWN; size];
        match *spot {
            Spot::Reg(start) => {
                match self.target.constant(start).filter(|_| self.target.span(ty, start) == 1) {
                    Some(bits) => bytes = bytes::of_literal(bits, size),
                    None => self
                        .shares(ty, start)
                        .for_each(|(reg, share)| copy(&self.registers[reg], &mut bytes[share])),
                }
            }
            Spot::Memory(address) => copy(&self.memory[address as usize..], &mut bytes),
            Spot::Slot(slot, _) => copy(self.slots.get(&slot).map_or(&[], Vec::as_slice), &mut bytes),
            Spot::Immediate(ref constant) => copy(constant, &mut bytes),
        }
        if self.target.is_big_endian() && matches!(spot, Spot::Memory(_) | Spot::Slot(..)) {
            bytes.reverse();
        }
        bytes
    }

    /// Writes those of a value's bytes that are in the part. Any that are missing are unknown.
    pub fn write(&mut self, ty: Type, spot: &Spot, bytes: &[Byte], part: Option<Part>) {
        let mut bytes = bytes.to_vec();
        bytes.resize(self.size(ty), UNKNOWN);
        if self.target.is_big_endian() && matches!(spot, Spot::Memory(_) | Spot::Slot(..)) {
            bytes.reverse();
        }
        match *spot {
            Spot::Reg(start) => {
                for (offset, (reg, share)) in self.shares(ty, start).enumerate() {
                    if part.is_none_or(|(first, last)| (first..=last).contains(&offset)) {
                        self.registers[reg] = bytes[share].to_vec();
                    }
                }
            }
            Spot::Memory(address) => copy(&bytes, &mut self.memory[address as usize..]),
            Spot::Slot(slot, room) => {
                bytes.truncate(room);
                self.slots.insert(slot, bytes);
            }
            Spot::Immediate(_) => {}
        }
    }

    /// The bytes of a value that a part of it has, or all if it is whole.
    pub fn extent(&self, ty: Type, start: Option<Reg>, part: Option<Part>) -> Range<usize> {
        let share = |at| Some(self.shares(ty, start?).nth(at)?.1);
        let ends = part.and_then(|(first, last)| share(first).zip(share(last)));
        ends.map_or(0..self.size(ty), |(first, last)| first.start.min(last.start)..first.end.max(last.end))
    }

    /// Makes a register, or each of a view's, point to an address.
    pub fn point(&mut self, pointer: Reg, address: i64) {
        for reg in pointer.registers() {
            self.registers[reg.index()] = bytes::of_address(address, self.width(reg));
        }
    }

    /// `None` if the base holds no address.
    pub fn address(&self, Address { base, offset }: Address) -> Option<i64> {
        let mut held = base.registers().map(|reg| bytes::address(*self.registers[reg.index()].first()?));
        let first = held.next()??;
        held.all(|other| other == Some(first)).then_some(first + length(offset))
    }

    pub fn destroy(&mut self, view: Reg) {
        view.registers().for_each(|reg| self.registers[reg.index()].clear());
    }

    fn width(&self, reg: Reg) -> usize {
        scaled(self.target.bits(reg).div_ceil(8), self.target.is_scalable(reg))
    }

    /// Each register of a run, and the bytes of the value that it has.
    fn shares(&self, ty: Type, start: Reg) -> impl Iterator<Item = (usize, Range<usize>)> + use<W> {
        let span = self.target.span(ty, start);
        let size = self.size(ty);
        let whole = scaled(self.target.bits(start).div_ceil(8), self.target.slot_shape(ty).scalable);
        let each = if size.div_ceil(whole) == span { whole } else { size.div_ceil(span.max(1)) };
        let is_big_endian = self.target.is_big_endian();
        (0..span).map(move |at| {
            let bytes = size.min(at * each)..size.min((at + 1) * each);
            (start.index() + at, if is_big_endian { size - bytes.end..size - bytes.start } else { bytes })
        })
    }
}

/// As many bytes as both have.
pub fn copy(from: &[Byte], to: &mut [Byte]) {
    let len = from.len().min(to.len());
    to[..len].copy_from_slice(&from[..len]);
}
