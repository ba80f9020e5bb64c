//! Interprets a compiler's assembly for AVR. The cases need only moves, loops that copy, and arithmetic on addresses.

use std::{collections::HashMap, path::Path};

use regdefs_machines::avr::registers as r;

use super::{Addresses, Cpu, MOST_STEPS, PC, REGISTER_STRIDE, execute};

/// The address of the first instruction. Each counts as one.
const ORIGIN: usize = 0x100;
/// Data memory starts with the registers, and has the I/O registers, the stack pointer among them, after those.
const IO: usize = 0x20;
const SP: usize = IO + 0x3d;
const GCC_NAMES: [(&str, usize); 5] =
    [("__tmp_reg__", 0), ("__zero_reg__", 1), ("__SP_L__", 0x3d), ("__SP_H__", 0x3e), ("__SREG__", 0x3f)];

pub struct Avr {
    /// Each instruction's name and operands.
    code: Vec<Vec<String>>,
    symbols: HashMap<String, usize>,
    addresses: Addresses,
}

struct State {
    memory: Vec<u8>,
    pc: usize,
    carry: bool,
    zero: bool,
}

impl Avr {
    pub fn compile(compiler: &str, addresses: Addresses, folder: &Path) -> Self {
        let assembly = execute(
            folder,
            &format!("{compiler} -mmcu=atmega328p -O1 -w -fno-strict-aliasing -S cases.c -o -"),
        );
        let mut code = Vec::new();
        let mut symbols = HashMap::new();
        for line in assembly.lines().filter_map(|line| line.split(';').next()).map(str::trim) {
            if let Some(label) = line.strip_suffix(':') {
                symbols.insert(label.into(), ORIGIN + code.len());
            } else if line.starts_with(char::is_alphabetic) {
                // GCC's loops branch back to the latest label `0`.
                let start = || format!("brne {}", symbols["0"]);
                let line = if line == "brne 0b" { start() } else { line.replace(',', " ") };
                code.push(line.split_whitespace().map(String::from).collect());
            }
        }
        Self { code, symbols, addresses }
    }
}

impl Cpu for Avr {
    fn symbol(&self, name: &str) -> usize {
        self.symbols[name]
    }

    fn run(&mut self, block: &mut [u8]) -> Result<(), String> {
        let shared = self.addresses.block..self.addresses.block + block.len();
        let sp = REGISTER_STRIDE * r::SP.index();
        // Each byte of the registers: its address, and where its image is.
        let images = || (0..32).map(|reg| (reg, REGISTER_STRIDE * reg)).chain([(SP, sp), (SP + 1, sp + 1)]);
        let mut state = State { memory: vec![0; 1 << 16], pc: 0, carry: false, zero: false };
        state.memory[shared.clone()].copy_from_slice(block);
        images().for_each(|(address, image)| state.memory[address] = block[image]);
        state.memory[r::ZERO_REG.index()] = 0;
        state.pc = state.word(shared.start + PC);

        for _ in 0..MOST_STEPS {
            if state.pc == self.addresses.trap {
                block.copy_from_slice(&state.memory[shared]);
                images().for_each(|(address, image)| block[image] = state.memory[address]);
                return Ok(());
            }
            let Some(words) = self.code.get(state.pc.wrapping_sub(ORIGIN)) else { break };
            state.pc += 1;
            state.step(&Vec::from_iter(words.iter().map(String::as_str)));
        }
        Err("their code ran away".into())
    }
}

impl State {
    fn step(&mut self, words: &[&str]) {
        match *words {
            ["mov" | "lds" | "ld" | "ldd" | "sts" | "st" | "std", to, from] => {
                let to = self.address(to);
                let from = self.address(from);
                self.memory[to] = self.memory[from];
            }
            ["movw", to, from] => self.set_word(number(to), self.word(number(from))),
            ["ldi", to, value] => self.memory[number(to)] = number(value) as u8,
            ["in", to, port] => self.memory[number(to)] = self.memory[IO + number(port)],
            ["out", port, from] => self.memory[IO + number(port)] = self.memory[number(from)],
            ["adiw", pair, value] => self.set_word(number(pair), self.word(number(pair)) + number(value)),
            ["sbiw", pair, value] => {
                self.set_word(number(pair), self.word(number(pair)).wrapping_sub(number(value)))
            }
            ["subi", reg, value] => self.subtract(reg, number(value) as u8, false),
            ["sbci", reg, value] => self.subtract(reg, number(value) as u8, self.carry),
            ["sbc", reg, other] => self.subtract(reg, self.memory[number(other)], self.carry),
            ["dec", reg] => self.subtract(reg, 1, false),
            ["brne", to] => self.pc = if self.zero { self.pc } else { number(to) },
            ["clr", reg] => self.memory[number(reg)] = 0,
            // GCC uses it only after `set`.
            ["bld", reg, bit] => self.memory[number(reg)] |= 1 << number(bit),
            // A short way to make room on the stack.
            ["rcall", "."] => self.set_word(SP, self.word(SP) - 2),
            ["push", reg] => self.push(self.memory[number(reg)]),
            ["pop", reg] => self.memory[number(reg)] = self.pop(),
            ["icall"] => {
                (self.pc as u16).to_be_bytes().into_iter().for_each(|byte| self.push(byte));
                self.pc = self.word(r::Z.index());
            }
            ["ret"] => self.pc = u16::from_le_bytes([self.pop(), self.pop()]).into(),
            ["cli" | "set"] => {}
            _ => panic!("`{}` is not interpreted", words.join(" ")),
        }
    }

    fn subtract(&mut self, reg: &str, amount: u8, borrow: bool) {
        let result = i16::from(self.memory[number(reg)]) - i16::from(amount) - i16::from(borrow);
        (self.memory[number(reg)], self.carry, self.zero) = (result as u8, result < 0, result == 0);
    }

    /// Of a register, a fixed address, or one such as `Z`, `Y+3`, `X+` or `-X`, whose pointer this moves.
    fn address(&mut self, operand: &str) -> usize {
        let Some(position) = operand.find(['X', 'Y', 'Z']) else { return number(operand) };
        let pair = r::X.index() + 2 * usize::from(operand.as_bytes()[position] - b'X');
        let old = self.word(pair);
        match (&operand[..position], &operand[position + 1..]) {
            ("-", _) => {
                self.set_word(pair, old - 1);
                old - 1
            }
            (_, "+") => {
                self.set_word(pair, old + 1);
                old
            }
            (_, "") => old,
            (_, displacement) => old + number(displacement),
        }
    }

    fn push(&mut self, byte: u8) {
        let sp = self.word(SP);
        self.memory[sp] = byte;
        self.set_word(SP, sp - 1);
    }

    fn pop(&mut self) -> u8 {
        self.set_word(SP, self.word(SP) + 1);
        self.memory[self.word(SP)]
    }

    fn word(&self, address: usize) -> usize {
        super::little_endian(&self.memory[address..address + 2])
    }

    fn set_word(&mut self, address: usize, word: usize) {
        self.memory[address..address + 2].copy_from_slice(&(word as u16).to_le_bytes());
    }
}

/// A register's number, or the low 16 bits of an expression.
fn number(text: &str) -> usize {
    let argument = |function| text.strip_prefix(function)?.strip_suffix(')');
    let value = if let Some(position) = GCC_NAMES.iter().position(|name| name.0 == text) {
        GCC_NAMES[position].1
    } else if let Some(inner) = argument("lo8(") {
        number(inner) % 256
    } else if let Some(inner) = argument("hi8(") {
        number(inner) / 256
    } else if let Some((left, right)) = text.rsplit_once('+') {
        number(left) + number(right)
    } else if let Some((left, right)) = text.rsplit_once('-') {
        number(left).wrapping_sub(number(right))
    } else if text.is_empty() {
        0
    } else {
        text.trim_start_matches('r').parse().unwrap_or_else(|_| panic!("`{text}` is not a number"))
    };
    value % (1 << 16)
}
