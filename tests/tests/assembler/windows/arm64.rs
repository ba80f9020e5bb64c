//! Arm64, which has one code for each instruction of a prologue or an epilogue.

use super::{CALLERS_STACK, Instruction, Platform, RETURN_ADDRESS, State, field, words};

pub const ARM64: Platform = Platform {
    triple: "aarch64-windows-gnu",
    stack_pointer: "sp",
    enter: || {
        let mut state = State::default();
        state.set("sp", CALLERS_STACK);
        state.set("x30", RETURN_ADDRESS);
        state
    },
    execute,
    unwind,
    kept: "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 d8 d9 d10 d11 d12 d13 d14 d15",
};

/// A load or a store: its registers, its offset from the lower stack pointer, and how far that moves.
struct Transfer {
    registers: Vec<String>,
    offset: i64,
    moves: i64,
}

fn execute(state: &mut State, words: &[&str]) {
    let shifted = |state: &State, amount: &[&str]| match *amount {
        [amount] => state.get(amount),
        [amount, "lsl", by] => state.get(amount) << state.get(by),
        _ => panic!("{words:?} is not simulated"),
    };
    match *words {
        ["add", to, from, ref amount @ ..] => {
            state.set(to, state.get(from).wrapping_add(shifted(state, amount)))
        }
        ["sub", to, from, ref amount @ ..] => {
            state.set(to, state.get(from).wrapping_sub(shifted(state, amount)))
        }
        ["and", to, from, mask] => state.set(to, state.get(from) & state.get(mask)),
        ["mov", to, from] => state.set(to, state.get(from)),
        ["movk", to, half, "lsl", by] => {
            state.set(to, state.get(to) & !(0xffff << state.get(by)) | state.get(half) << state.get(by))
        }
        ["ldr" | "ldur", "x16", ..] | ["ldrb" | "cmp" | "b.gt", ..] => {}
        ["ldr" | "ldp", ..] => Transfer::of(words).restore(state),
        ["str" | "stp", ..] => {
            let Transfer { registers, offset, moves } = Transfer::of(words);
            state.add("sp", -moves);
            (0..).zip(registers).for_each(|(at, reg)| state.save(&reg, state.get("sp") + offset + 8 * at));
        }
        _ => panic!("{words:?} is not simulated"),
    }
}

impl Transfer {
    fn of(words: &[&str]) -> Self {
        let base = words.iter().position(|&word| word == "sp").unwrap();
        let registers =
            words[1..base].iter().map(|name| name.replace("lr", "x30").replace("fp", "x29")).collect();
        let number = |word: &str| word.parse::<i64>().unwrap();
        let (offset, moves) = match words[base + 1..] {
            ["]"] => (0, 0),
            [offset, "]"] => (number(offset), 0),
            [lowers, "]", "!"] => (0, -number(lowers)),
            ["]", raises] => (0, number(raises)),
            _ => panic!("{words:?} is not simulated"),
        };
        Self { registers, offset, moves }
    }

    fn restore(&self, state: &mut State) {
        (0..)
            .zip(&self.registers)
            .for_each(|(at, reg)| state.load(reg, state.get("sp") + self.offset + 8 * at));
        state.add("sp", self.moves);
    }

    /// What `save_next` stands for after this pair.
    fn next(&self) -> Self {
        let further = |name: &String| format!("{}{}", &name[..1], name[1..].parse::<u8>().unwrap() + 2);
        Self { registers: self.registers.iter().map(further).collect(), offset: self.offset + 16, moves: 0 }
    }
}

fn unwind(state: &mut State, table: &str, _: &[Instruction], position: usize) {
    assert!(!table.contains("EpiloguePacked: Yes") && !table.contains("Fragment"), "{table}");
    let mut parts = table.split("EpilogueScope {");
    let prologue = codes(parts.next().unwrap());
    let in_epilogue = parts.find_map(|scope| {
        let done = position.checked_sub(field(scope, "StartOffset: ").unwrap().parse().unwrap())?;
        Some((codes(scope), done)).filter(|(codes, _)| done <= codes.len())
    });
    // Either list is in the order in which to undo the prologue.
    let not_yet = prologue.len().saturating_sub(position);
    let (codes, skipped) = in_epilogue.unwrap_or((prologue, not_yet));
    for (at, code) in codes.iter().enumerate().skip(skipped) {
        match *Vec::from_iter(code.iter().map(String::as_str)) {
            ["nop"] => {}
            ["sub" | "add", "sp", amount] => state.add("sp", state.get(amount)),
            ["mov", ..] => state.set("sp", state.get("x29")),
            ["add", "fp", "sp", amount] | ["sub", "sp", "fp", amount] => {
                state.set("sp", state.get("x29") - state.get(amount))
            }
            _ => transfer(&codes[at..]).restore(state),
        }
    }
    state.set("pc", state.get("x30"));
}

/// What the first of these codes loads.
fn transfer(codes: &[Vec<String>]) -> Transfer {
    match *Vec::from_iter(codes[0].iter().map(String::as_str)) {
        [_, "next"] => transfer(&codes[1..]).next(),
        ref words => Transfer::of(words),
    }
}

/// Each code before `end`, as the instruction that the decoder shows for it.
fn codes(list: &str) -> Vec<Vec<String>> {
    list.lines()
        .filter_map(|line| Some(words(line.split_once("; ")?.1)))
        .take_while(|words| words[0] != "end")
        .collect()
}
