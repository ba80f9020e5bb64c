//! Runs tours on the 8-bit machines.

use std::{fs, path::Path};

use iz80::{Machine, PlainMachine, Reg16};

use super::route::Route;
use crate::tools::{execute, from_hex};

/// Prints on the first serial port, and stops the simulator by sleeping with interrupts off.
const AVR_LIBRARY: &str = "#include <avr/io.h>
static void put(char character) {
    UCSR0B = 1 << TXEN0;
    while (!(UCSR0A & 1 << UDRE0)) {}
    UDR0 = character;
}
// The simulator shows the text line by line, and cuts a long one.
static void putchar(char character) {
    static unsigned char column;
    put(character == '\\n' ? '/' : character);
    if (character == '\\n' || ++column % 64 == 0) put('\\n');
}
";

pub fn avr(folder: &Path, assembly: &str, routes: &[Route]) -> Vec<Vec<u8>> {
    let main = "int main(void) { run(); __asm__(\"cli\\n sleep\"); }\n";
    fs::write(folder.join("driver.c"), format!("{AVR_LIBRARY}{}{main}", super::driver(routes))).unwrap();
    fs::write(folder.join("tours.s"), assembly).unwrap();
    execute(folder, "avr-gcc -mmcu=atmega1284p -O1 -fno-builtin driver.c tours.s -o program");
    let shown = execute(folder, "timeout 60 simavr --mcu atmega1284p --freq 1000000 program 2>&1 >/dev/null");
    // Each line is between escapes for its colour, which end in `m`.
    let text = shown.split('\x1b').filter_map(|piece| Some(piece.split_once('m')?.1));
    let text = String::from_iter(text.flat_map(str::chars).filter(|it| it.is_ascii_hexdigit() || *it == '/'));
    text.split_terminator('/').map(from_hex).collect()
}

const INPUT: u16 = 0xc000;
const OUTPUT: u16 = 0xd000;
const STACK: u16 = 0xff00;
const RETURN: u16 = 0xfff0;

pub fn z80(folder: &Path, assembly: &str, routes: &[Route]) -> Vec<Vec<u8>> {
    fs::write(folder.join("tours.s"), assembly).unwrap();
    execute(
        folder,
        "z80-unknown-coff-as tours.s -o tours.o && z80-unknown-coff-ld -Ttext 0 tours.o -o program",
    );
    let symbols =
        execute(folder, "z80-unknown-coff-objcopy -O binary program image && z80-unknown-coff-nm program");
    let image = fs::read(folder.join("image")).unwrap();
    assert!(image.len() < INPUT.into());

    let run = |(number, route): (usize, &Route)| {
        let symbol = symbols.lines().find(|line| line.ends_with(&format!(" tour{number}"))).unwrap();
        let mut memory = PlainMachine::new();
        for (start, bytes) in [(0, &image[..]), (INPUT, &route.input), (STACK, &RETURN.to_le_bytes())] {
            (start..).zip(bytes).for_each(|(at, &byte)| memory.poke(at, byte));
        }
        let mut cpu = iz80::Cpu::new_z80();
        for (reg, word) in [(Reg16::HL, INPUT), (Reg16::DE, OUTPUT), (Reg16::SP, STACK), (Reg16::IX, 0x1234)]
        {
            cpu.registers().set16(reg, word);
        }
        cpu.registers().set_pc(u16::from_str_radix(symbol.split(' ').next().unwrap(), 16).unwrap());
        let has_returned = (0..1_000_000).any(|_| {
            cpu.execute_instruction(&mut memory);
            cpu.registers().pc() == RETURN
        });
        assert!(has_returned, "seed {} stopped", route.seed);
        assert_eq!([Reg16::SP, Reg16::IX].map(|reg| cpu.registers().get16(reg)), [STACK + 2, 0x1234]);
        (OUTPUT..).take(route.expected.len()).map(|at| memory.peek(at)).collect()
    };
    routes.iter().enumerate().map(run).collect()
}
