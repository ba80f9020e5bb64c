//! Runs SDCC's code in an emulator.

use std::{collections::HashMap, fs, path::Path};

use iz80::{Reg8, Reg16};
use regdefs::Reg;
use regdefs_machines::z80::registers as r;

use super::{Addresses, Cpu, MOST_STEPS, PC, REGISTER_STRIDE, execute, little_endian};

const BYTES: [(Reg, Reg8); 7] = [
    (r::A.any(), Reg8::A),
    (r::B.any(), Reg8::B),
    (r::C.any(), Reg8::C),
    (r::D.any(), Reg8::D),
    (r::E.any(), Reg8::E),
    (r::H.any(), Reg8::H),
    (r::L.any(), Reg8::L),
];
const WORDS: [(Reg, Reg16); 3] =
    [(r::IX.any(), Reg16::IX), (r::IY.any(), Reg16::IY), (r::SP.any(), Reg16::SP)];

pub struct Z80 {
    memory: Memory,
    addresses: Addresses,
    symbols: HashMap<String, usize>,
}

struct Memory(Vec<u8>);

impl Z80 {
    pub fn compile(addresses: Addresses, folder: &Path) -> Self {
        execute(folder, "sdcc -mz80 --sdcccall 1 --no-std-crt0 --max-allocs-per-node 10 --no-peep cases.c");
        execute(folder, &format!("makebin -s {} cases.ihx cases.bin", addresses.block));
        let mut memory = fs::read(folder.join("cases.bin")).unwrap();
        memory.resize(1 << 16, 0);
        let symbol = |line: &str| {
            let (name, address) = line.strip_prefix("DEF _")?.split_once(" 0x")?;
            Some((name.into(), usize::from_str_radix(address, 16).unwrap()))
        };
        let symbols =
            fs::read_to_string(folder.join("cases.noi")).unwrap().lines().filter_map(symbol).collect();
        Self { memory: Memory(memory), addresses, symbols }
    }
}

impl Cpu for Z80 {
    fn symbol(&self, name: &str) -> usize {
        self.symbols[name]
    }

    fn run(&mut self, block: &mut [u8]) -> Result<(), String> {
        let mut cpu = iz80::Cpu::new_z80();
        let image = |reg: Reg| REGISTER_STRIDE * reg.index();
        let word = |at: usize| little_endian(&block[at..at + 2]) as u16;
        BYTES.into_iter().for_each(|(reg, theirs)| cpu.registers().set8(theirs, block[image(reg)]));
        WORDS.into_iter().for_each(|(reg, theirs)| cpu.registers().set16(theirs, word(image(reg))));
        cpu.registers().set_pc(word(PC));
        let shared = self.addresses.block..self.addresses.block + block.len();
        self.memory.0[shared.clone()].copy_from_slice(block);

        let is_trapped = (0..MOST_STEPS).any(|_| {
            cpu.execute_instruction(&mut self.memory);
            usize::from(cpu.registers().pc()) == self.addresses.trap
        });
        block.copy_from_slice(&self.memory.0[shared]);
        BYTES.into_iter().for_each(|(reg, theirs)| block[image(reg)] = cpu.registers().get8(theirs));
        for (reg, theirs) in WORDS {
            block[image(reg)..][..2].copy_from_slice(&cpu.registers().get16(theirs).to_le_bytes());
        }
        if is_trapped { Ok(()) } else { Err("their code ran away".into()) }
    }
}

impl iz80::Machine for Memory {
    fn peek(&mut self, address: u16) -> u8 {
        self.0[usize::from(address)]
    }

    fn poke(&mut self, address: u16, value: u8) {
        self.0[usize::from(address)] = value;
    }

    fn port_in(&mut self, _: u16) -> u8 {
        panic!("compiled code uses no ports")
    }

    fn port_out(&mut self, _: u16, _: u8) {
        panic!("compiled code uses no ports")
    }
}
