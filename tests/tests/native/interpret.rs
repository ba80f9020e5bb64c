//! What a program must do, as one hash: of each callee's arguments, then the result, then the trace.

use crate::platforms::Platform;
use crate::program::{Code, Kind, LOCAL_CELLS, POOL_CELLS, Program};

pub struct Outcome {
    pub hash: u32,
    pub trace_cells: usize,
    pub calls: usize,
}

pub fn interpret<const W: usize>(platform: &Platform<W>, program: &Program) -> Outcome {
    let word = 8 * platform.bytes(Kind::Word);
    let low = |value: u128, bits: usize| value & u128::MAX >> (128 - bits);
    let fit = |value, kind| low(value, 8 * platform.bytes(kind));
    let is_big_endian = platform.target.is_big_endian();
    // A cell is two numbers of 64 bits, and a value is read from its first bytes.
    let fetch = |cell: usize, kind| match is_big_endian {
        true => program.pool[cell].rotate_left(64) >> (128 - 8 * platform.bytes(kind)),
        false => fit(program.pool[cell], kind),
    };
    let cell_of = |value: u128, kind| match is_big_endian {
        true => (value << (128 - 8 * platform.bytes(kind))).to_be_bytes(),
        false => value.to_le_bytes(),
    };
    let is_high = |half: u8| (half == 1) != is_big_endian;
    let signed = |value: u128| (value << (128 - word)) as i128;

    let mut values = vec![0; program.variables.len()];
    for (at, &kind) in program.signature.params.iter().enumerate() {
        values[at] = fetch(at, kind);
    }
    program.constants.iter().for_each(|&(variable, constant)| values[variable] = constant.into());
    let mut hash = 0;
    let mut trace = Vec::new();
    let mut locals = [0; LOCAL_CELLS];
    let mut calls = 0;

    let mut block = &program.blocks[0];
    'blocks: loop {
        for op in &block.ops {
            let input = |at: usize| values[op.inputs[at]];
            let stored = |at: usize| cell_of(input(at), program.variables[op.inputs[at]]);
            let kind = op.output.map_or(Kind::Word, |output| program.variables[output]);
            let result = match op.code {
                Code::Fetch(cell) => fetch(cell, kind),
                Code::Trace => {
                    trace.push(stored(1));
                    continue;
                }
                Code::StoreLocal(cell) => {
                    locals[cell] = input(0);
                    continue;
                }
                Code::LoadLocal(cell) => locals[cell],
                Code::Misalignment => 0,
                Code::Copy => input(0),
                Code::Add => sum(kind, word, input(0), 1, input(1)),
                Code::Subtract => sum(kind, word, input(0), -1, input(1)),
                Code::ShiftLeft => input(0) << (input(1) % word as u128),
                Code::Multiply => input(0) * input(1),
                Code::Extract(half) => input(0) >> (word * usize::from(is_high(half))),
                Code::Insert(half) if !is_high(half) => values[op.output.unwrap()] >> word << word | input(0),
                Code::Insert(_) => low(values[op.output.unwrap()], word) | input(0) << word,
                Code::Call(_) => {
                    calls += 1;
                    hash = (0..op.inputs.len()).map(stored).fold(hash, mix);
                    fetch(hash as usize % POOL_CELLS, kind)
                }
                Code::Branch | Code::Jump => {
                    let is_not_less = matches!(op.code, Code::Branch) && signed(input(0)) >= signed(input(1));
                    let (to, args) = &block.successors[usize::from(is_not_less)];
                    let args = Vec::from_iter(args.iter().map(|&arg| values[arg]));
                    block = &program.blocks[*to];
                    block.params.iter().zip(args).for_each(|(&param, arg)| values[param] = arg);
                    continue 'blocks;
                }
                Code::Return => {
                    return Outcome {
                        calls,
                        trace_cells: trace.len(),
                        hash: trace.into_iter().fold(mix(hash, stored(0)), mix),
                    };
                }
            };
            values[op.output.unwrap()] = fit(result, kind);
        }
    }
}

/// `a + sign * b`, lane by lane.
fn sum(kind: Kind, word: usize, a: u128, sign: i8, b: u128) -> u128 {
    let lanes = |bits: usize| {
        let lane = |at: usize| (a >> at).wrapping_add((b >> at).wrapping_mul(sign as u128)) % (1 << bits);
        (0..128).step_by(bits).map(|at| lane(at) << at).sum()
    };
    match kind {
        Kind::Word | Kind::Pair => lanes(word),
        Kind::Vector => lanes(32),
        Kind::Condition => unreachable!("no program has a condition"),
        Kind::Single => {
            (f32::from_bits(a as u32) + f32::from(sign) * f32::from_bits(b as u32)).to_bits().into()
        }
        Kind::Double => {
            (f64::from_bits(a as u64) + f64::from(sign) * f64::from_bits(b as u64)).to_bits().into()
        }
    }
}

/// Must agree with `mix` in `driver.h`.
fn mix(hash: u32, cell: [u8; 16]) -> u32 {
    cell.into_iter().fold(hash, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619).rotate_left(5))
}
