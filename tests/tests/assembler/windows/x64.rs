//! x64, whose unwinder knows an epilogue by its instructions.

use super::{CALLERS_STACK, Instruction, Platform, RETURN_ADDRESS, State, field};

pub const X64: Platform = Platform {
    triple: "x86_64-windows-gnu",
    stack_pointer: "rsp",
    enter: || {
        let mut state = State::default();
        state.set("rsp", CALLERS_STACK - 8);
        state.memory.insert(CALLERS_STACK - 8, RETURN_ADDRESS);
        state
    },
    execute,
    unwind,
    kept: "rbx rbp rsi rdi r12 r13 r14 r15 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15",
};

fn execute(state: &mut State, words: &[&str]) {
    let sum = |state: &State, terms: &[&str]| terms.iter().map(|term| state.get(term)).sum::<i64>();
    match *words {
        ["push", reg] => {
            state.add("rsp", -8);
            state.save(reg, state.get("rsp"));
        }
        ["pop", reg] => pop(state, reg),
        ["add", reg, amount] => state.add(reg, state.get(amount)),
        ["sub", reg, amount] => state.add(reg, -state.get(amount)),
        ["and", reg, mask] => state.set(reg, state.get(reg) & state.get(mask)),
        ["mov", to, from] => state.set(to, state.get(from)),
        ["lea", to, ref terms @ .., "]"] => state.set(to, sum(state, terms)),
        ["movups" | "vmovups", reg, ref terms @ .., "]"] => state.load(reg, sum(state, terms)),
        ["movups" | "vmovups", ref terms @ .., "]", reg] => {
            assert_eq!(sum(state, terms) % 16, 0, "the unwinder's load is aligned");
            state.save(reg, sum(state, terms));
        }
        ["test" | "cmp" | "jg", ..] => {}
        _ => panic!("{words:?} is not simulated"),
    }
}

fn pop(state: &mut State, reg: &str) {
    state.load(reg, state.get("rsp"));
    state.add("rsp", 8);
}

fn unwind(state: &mut State, table: &str, code: &[Instruction], position: usize) {
    let offset = code[position].0;
    let number = |text: &str| State::default().get(text.trim_end_matches(','));
    let is_in_prologue = field(table, "PrologSize: ").is_some_and(|size| offset < number(size));
    let frame_register = field(table, "FrameRegister: ").filter(|&name| name != "-").map(str::to_lowercase);

    let rest =
        Vec::from_iter(code[position..].iter().map(|it| Vec::from_iter(it.1.iter().map(String::as_str))));
    let frees = match rest[0][..] {
        ["add", "rsp", _] => 1,
        ["lea", "rsp", base, ..] => usize::from(Some(base) == frame_register.as_deref()),
        _ => 0,
    };
    let length = frees + rest[frees..].iter().take_while(|words| words[0] == "pop").count();
    if !is_in_prologue && rest[length] == ["ret"] {
        rest[..length].iter().for_each(|words| execute(state, words));
        return pop(state, "pc");
    }

    // The codes are in the order in which to undo them. Each starts with the offset of the end of its instruction.
    let codes =
        table.lines().filter_map(|line| line.trim().split_once(": ").filter(|it| it.0.starts_with("0x")));
    let codes = Vec::from_iter(codes.filter(|it| number(it.0) <= offset).map(|it| it.1));
    let register = |code| field(code, "reg=").unwrap().trim_end_matches(',').to_lowercase();
    let amount = |code, key| number(field(code, key).unwrap());
    let base = match codes.iter().find(|code| code.starts_with("SET_FPREG")) {
        Some(code) => state.get(&register(code)) - amount(code, "offset="),
        None => state.get("rsp"),
    };
    for code in codes {
        match code.split(' ').next().unwrap() {
            "PUSH_NONVOL" => pop(state, &register(code)),
            "ALLOC_SMALL" | "ALLOC_LARGE" => state.add("rsp", amount(code, "size=")),
            "SET_FPREG" => state.set("rsp", base),
            "SAVE_XMM128" | "SAVE_XMM128_FAR" | "SAVE_NONVOL" | "SAVE_NONVOL_FAR" => {
                state.load(&register(code), base + amount(code, "offset="))
            }
            _ => panic!("`{code}` is not simulated"),
        }
    }
    pop(state, "pc");
}
