//! Plays the caller of a compiled callee, and the callee of a compiled caller.

mod variadic;

use regdefs::{ArgPart, ArgPlace, Argument, Passing, Reg, Target, Type};

use crate::case::Case;
use crate::cpu::images::Image;
use crate::cpu::{self, Addresses, BLOCK_BYTES, Cpu, PC, RECEIVED, REFERENCED, SENT, STRIDE};
use crate::platforms::Platform;

/// The first member of the large struct.
const LARGE_BYTES: usize = 8;
/// Room above the arguments, which a callee must leave alone.
const GUARD_BYTES: usize = 64;
/// It also boxes a single in one of RISC-V's double registers.
const FILLER: u8 = 0xff;

pub struct Exchange<'a, const W: usize> {
    target: &'a Target<W>,
    cpu: &'a mut dyn Cpu,
    addresses: Addresses,
    image: Image,
    case: &'a Case,
    passing: Passing<'a, W>,
    /// The bytes of each argument, then of each result.
    values: Vec<Vec<u8>>,
    block: Vec<u8>,
    /// Where in the block the arguments on the stack start.
    stack: usize,
}

impl<'a, const W: usize> Exchange<'a, W> {
    pub fn new(platform: &'a Platform<W>, cpu: &'a mut dyn Cpu, case: &'a Case) -> Self {
        let Platform { ref target, image, .. } = *platform;
        let addresses = platform.toolchain.addresses();
        let mut rng = fastrand::Rng::with_seed(case.seed);
        let sizes = case.arguments.iter().chain(&case.results).map(|&ty| size(target, ty));
        // These bytes make a normal number in every format, once an extended one has its explicit leading bit.
        let mut bytes = |size| {
            let byte = |at| match (size, at) {
                (10, 7) | (12, 4) => rng.u8(0x90..0xf0),
                (12, 2 | 3) => 0,
                _ => rng.u8(0x10..0x70),
            };
            Vec::from_iter((0..size).map(byte))
        };
        let values = sizes.chain(case.returns_large_struct.then_some(LARGE_BYTES)).map(&mut bytes).collect();
        let passing = target.passing(case.signature());
        Self { target, cpu, addresses, image, case, passing, values, block: Vec::new(), stack: 0 }
    }

    pub fn call_theirs(&mut self) -> Result<(), String> {
        let totals = self.passing.arguments().totals();
        let first_result = self.case.arguments.len();
        let end = self.prepare_call(totals.stack_bytes as usize, totals.stack_align as usize);
        for (index, argument) in self.passing.arguments().enumerate() {
            let mut bytes = self.values[index].clone();
            if argument.by_reference().is_some() {
                self.put(REFERENCED + STRIDE * index, &bytes);
                bytes = self.pointer_to(REFERENCED + STRIDE * index);
            }
            self.write(argument.parts(), &bytes);
            self.write(copy(argument), &bytes);
        }
        if let Some((part, count)) = totals.count {
            self.write([part], &u64::from(count).to_le_bytes()[..size(self.target, part.ty)]);
        }
        let memory = self.pointer_to(REFERENCED + STRIDE * first_result);
        if let Some(pointer) = self.passing.result_pointer() {
            self.write(pointer.parts(), &memory);
        }

        self.call("callee")?;
        self.expect_received(0..first_result)?;
        self.expect_stack_pointer(self.stack + totals.popped_bytes as usize)?;
        require(
            self.block[end..].iter().all(|&byte| byte == FILLER),
            "the callee wrote above its arguments",
        )?;
        for (index, result) in (first_result..).zip(self.passing.results()) {
            let holds = match result.by_reference() {
                Some(offset) => {
                    self.has(REFERENCED + STRIDE * first_result + offset as usize, &self.values[index])
                }
                None => self.holds(result.parts(), &self.values[index]),
            };
            require(holds, format!("their result is not at {result:?}"))?;
        }
        if self.case.returns_large_struct {
            let holds = self.has(REFERENCED + STRIDE * first_result, &self.values[first_result]);
            require(holds, "their result is not in our memory")?;
        }
        let returned = self.passing.returned_pointer();
        require(returned.is_none_or(|it| self.holds(it.parts(), &memory)), "the address did not come back")
    }

    pub fn answer_theirs(&mut self) -> Result<(), String> {
        let totals = self.passing.arguments().totals();
        let first_result = self.case.arguments.len();
        self.prepare_call(self.target.home_bytes() as usize, self.target.stack_align() as usize);
        let outer_stack = self.stack;
        self.call("caller")?;

        let link = self.return_address(self.stack_pointer());
        self.stack = self.stack_pointer() + self.target.return_address_bytes() as usize;
        require(self.stack.is_multiple_of(totals.stack_align as usize), "their stack is less aligned")?;
        for (index, argument) in self.passing.arguments().enumerate() {
            let bytes = &self.values[index];
            let holds = match argument.by_reference() {
                Some(_) => self.has(self.pointee(argument)?, bytes),
                None => self.holds(argument.parts(), bytes),
            };
            // GCC doubles only the unnamed floats on Win64, where Microsoft's document asks for all.
            let is_named = self.case.named_arguments().is_none_or(|named| index < named);
            let is_copied = is_named || self.holds(copy(argument), bytes);
            require(holds && is_copied, format!("their argument {index} is not at {argument:?}"))?;
        }
        if let Some((part, count)) = totals.count {
            require(self.block[self.spots([part], &[0])[0].0] == count as u8, "their count differs")?;
        }

        self.check_definition()?;

        let memory = self.passing.result_pointer().map(|pointer| self.pointee(pointer)).transpose()?;
        cpu::clear_results(self.target, &mut self.block, FILLER);
        for (index, result) in (first_result..).zip(self.passing.results()) {
            let bytes = self.values[index].clone();
            match result.by_reference().zip(memory) {
                Some((offset, memory)) => self.put(memory + offset as usize, &bytes),
                None => self.write(result.parts(), &bytes),
            }
        }
        if let Some(memory) = memory.filter(|_| self.case.returns_large_struct) {
            self.put(memory, &self.values[first_result].clone());
        }
        if let Some((returned, memory)) = self.passing.returned_pointer().zip(memory) {
            self.write(returned.parts(), &self.pointer_to(memory));
        }
        self.set_stack_pointer(self.stack + totals.popped_bytes as usize);
        self.put(PC, &self.address(self.number(link)));
        self.cpu.run(&mut self.block)?;
        self.expect_received(first_result..self.values.len())?;
        self.expect_stack_pointer(outer_stack)
    }

    /// Their caller stops at the trap, and goes on into each function that `ours` has written for the case.
    pub fn let_them_call_ours(&mut self) -> Result<(), String> {
        for function in self.case.named.map(|_| "define").into_iter().chain(["forward"]) {
            self.prepare_call(self.target.home_bytes() as usize, self.target.stack_align() as usize);
            self.call("caller")?;
            self.jump_to(function)
                .and_then(|()| self.expect_received(0..self.values.len()))
                .and_then(|()| self.expect_stack_pointer(self.stack))
                .map_err(|fault| format!("with our `{function}`, {fault}"))?;
        }
        Ok(())
    }

    /// Starts a fresh block, with a stack that has this alignment and no more. Returns where the arguments end.
    fn prepare_call(&mut self, stack_bytes: usize, align: usize) -> usize {
        self.block = vec![FILLER; BLOCK_BYTES];
        cpu::clear_results(self.target, &mut self.block, FILLER);
        for index in 0..self.values.len() {
            self.put(SENT + STRIDE * index, &self.values[index].clone());
        }
        self.stack = (BLOCK_BYTES - GUARD_BYTES - stack_bytes) / (2 * align) * (2 * align) - align;
        self.stack + stack_bytes
    }

    fn call(&mut self, function: &str) -> Result<(), String> {
        let top = self.stack - self.target.return_address_bytes() as usize;
        self.set_stack_pointer(top);
        self.put(self.return_address(top), &self.address(self.addresses.trap));
        self.jump_to(function)
    }

    fn jump_to(&mut self, function: &str) -> Result<(), String> {
        self.put(PC, &self.address(self.cpu.symbol(&format!("{function}{}", self.case.seed))));
        self.cpu.run(&mut self.block)
    }

    fn expect_received(&self, mut values: std::ops::Range<usize>) -> Result<(), String> {
        let wrong = values.find(|&index| !self.has(RECEIVED + STRIDE * index, &self.values[index]));
        wrong.map_or(Ok(()), |index| Err(format!("they did not receive value {index}")))
    }

    fn expect_stack_pointer(&self, expected: usize) -> Result<(), String> {
        let error = self.stack_pointer() as isize - expected as isize;
        require(error == 0, format!("the stack pointer is off by {error}"))
    }

    /// Where in the block the return address is, on entry with this top of the stack.
    fn return_address(&self, top: usize) -> usize {
        self.target.return_address().map_or(top, |link| cpu::register(self.target, link))
    }

    /// Where in the block the last byte in use on the stack is.
    fn stack_pointer(&self) -> usize {
        let pointer = self.number(cpu::register(self.target, self.target.stack_pointer().unwrap()));
        (pointer + self.target.stack_bias() as usize).wrapping_sub(self.addresses.block)
    }

    fn set_stack_pointer(&mut self, top: usize) {
        let pointer = self.pointer_to(top - self.target.stack_bias() as usize);
        self.put(cpu::register(self.target, self.target.stack_pointer().unwrap()), &pointer);
    }

    /// Where in the block an argument that is an address points.
    fn pointee(&self, argument: Argument) -> Result<usize, String> {
        let spots = self.spots(argument.parts(), &self.address(0));
        let bytes =
            Vec::from_iter(spots.iter().flat_map(|(at, bytes)| &self.block[*at..][..bytes.len()]).copied());
        let offset = self.number_in(&bytes).wrapping_sub(self.addresses.block);
        require(offset < BLOCK_BYTES, format!("there is no address at {argument:?}")).map(|()| offset)
    }

    /// Where in the block each piece of a value lies, and its bytes there.
    fn spots(&self, parts: impl IntoIterator<Item = ArgPart>, mut bytes: &[u8]) -> Vec<(usize, Vec<u8>)> {
        let mut spots = Vec::new();
        for ArgPart { ty, place } in parts {
            let part = bytes.split_off(..size(self.target, ty).min(bytes.len())).unwrap();
            match place {
                ArgPlace::Stack(offset) => spots.push((self.stack + offset as usize, part.into())),
                ArgPlace::Reg(start) => spots.extend(self.in_run(ty, start, part)),
            }
        }
        spots
    }

    fn in_run(&self, ty: Type, start: Reg, bytes: &[u8]) -> Vec<(usize, Vec<u8>)> {
        let run = self.target.run(ty, start);
        assert!(!run.is_empty(), "{ty:?} does not fit {start:?}");
        let width = self.target.bits(start) as usize / 8;
        let in_register = |(reg, bytes): (Reg, &[u8])| {
            let (offset, bytes) = (self.image)(self.target.machine().name(reg), width, bytes);
            (cpu::register(self.target, reg) + offset, bytes)
        };
        run.iter().zip(bytes.chunks(width)).map(in_register).collect()
    }

    fn write(&mut self, parts: impl IntoIterator<Item = ArgPart>, bytes: &[u8]) {
        for (at, bytes) in self.spots(parts, bytes) {
            self.put(at, &bytes);
            cpu::mark_x87_in_use(&mut self.block, at, &bytes);
        }
    }

    fn holds(&self, parts: impl IntoIterator<Item = ArgPart>, bytes: &[u8]) -> bool {
        self.spots(parts, bytes).iter().all(|(at, bytes)| self.has(*at, bytes))
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.block[at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn has(&self, at: usize, bytes: &[u8]) -> bool {
        self.block.get(at..).is_some_and(|rest| rest.starts_with(bytes))
    }

    fn number(&self, at: usize) -> usize {
        self.number_in(&self.block[at..][..self.pointer_bytes()])
    }

    fn number_in(&self, bytes: &[u8]) -> usize {
        cpu::little_endian(&self.in_their_order(bytes))
    }

    fn in_their_order(&self, bytes: &[u8]) -> Vec<u8> {
        if self.target.is_big_endian() { bytes.iter().rev().copied().collect() } else { bytes.into() }
    }

    fn pointer_to(&self, offset: usize) -> Vec<u8> {
        self.address(self.addresses.block + offset)
    }

    fn address(&self, address: usize) -> Vec<u8> {
        self.in_their_order(&address.to_le_bytes()[..self.pointer_bytes()])
    }

    fn pointer_bytes(&self) -> usize {
        size(self.target, self.target.pointer_type())
    }
}

fn size<const W: usize>(target: &Target<W>, ty: Type) -> usize {
    target.type_bits(ty) as usize / 8
}

fn copy(argument: Argument) -> Option<ArgPart> {
    argument.copy().map(|reg| ArgPart { ty: argument.ty(), place: ArgPlace::Reg(reg) })
}

fn require(holds: bool, fault: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}
