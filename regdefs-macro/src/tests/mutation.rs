//! No text makes the compiler panic or hang. `MUTATIONS=100000` runs more than the default.

use fastrand::Rng;
use quote::quote;

use super::{TOY, compile};
use crate::{docs::Docs, emit};

const SEEDS: [&str; 3] = [
    TOY,
    include_str!("../../../machine-descriptions/i386.toml"),
    include_str!("../../../machine-descriptions/mips.toml"),
];

/// Separated by spaces.
const VALUES: &str = r#"
    0 1 -1 64 1024 65534 65535 9223372036854775807 99999999999999999999 1.5 true false 1979-05-27
    [] [[]] {} [{}] {m32=[]} {m64=1} ["m32"] ["ALL_REGS"]
    "" "!" "-" "_" "self" "r0-r1023" "é-ß" "ǆ" "\u0000" "\u202e" "memory" "NO_REGS" "ALL_REGS"
"#;

#[test]
fn mutated_descriptions_compile_or_get_placed_errors() {
    let rounds = std::env::var("MUTATIONS").map_or(1000, |rounds| rounds.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..rounds {
        let mut random = Rng::with_seed(seed);
        let mut text = SEEDS[random.usize(..SEEDS.len())].to_string();
        for _ in 0..random.usize(1..4) {
            text = mutate(&text, &mut random);
        }
        let outcome = std::panic::catch_unwind(|| is_accepted(&text));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")));
    }
    assert!((rounds / 20..rounds / 2).contains(&accepted), "{accepted} accepted: the mutations miss a side");
}

fn is_accepted(text: &str) -> bool {
    match compile(text) {
        Ok(model) => {
            let runtime = quote!(regdefs).into_iter().next().unwrap();
            !emit::items(&model, &Docs::new(&model, true), &runtime).is_empty()
        }
        Err(messages) => {
            let placed = |message: &String| message.contains("--> cpu.toml:") && message.contains("\nhelp: ");
            assert!(!messages.is_empty() && messages.iter().take(100).all(placed), "{messages:#?}");
            false
        }
    }
}

/// Most changes keep the text valid TOML, so that they reach the later checks.
fn mutate(text: &str, random: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    let at = random.usize(..lines.len());
    let other = lines[random.usize(..lines.len())].clone();
    let line = lines[at].clone();
    let key = line.split(" = ").next().unwrap();
    let strings = text.split('"').skip(1).step_by(2);
    let value = random.choice(Vec::from_iter(VALUES.split_whitespace())).unwrap();
    let name = format!("\"{}\"", random.choice(Vec::from_iter(strings)).unwrap_or(""));
    let words: Vec<_> =
        line.split([' ', ',', '[', ']']).filter(|word| word.starts_with(['"', '1', '3', '6', '8'])).collect();
    let word = random.choice(words).unwrap_or("\n");
    lines[at] = match random.usize(..10) {
        0 => String::new(),
        1 => format!("{line}\n{other}"),
        2 => format!("{key} = {value}"),
        3 => format!("{key} = {}", other.split_once(" = ").map_or(value, |(_, value)| value)),
        4 => format!("{name}{}", &line[key.len()..]),
        5 | 6 => line.replacen(word, value, 1),
        7 | 8 => line.replacen(word, &name, 1),
        _ => {
            line.chars().map(|c| if random.usize(..20) == 0 { random.char(..'\u{400}') } else { c }).collect()
        }
    };
    lines.join("\n")
}

#[test]
fn huge_and_deep_texts_end_promptly() {
    let registers = "[[registers]]\nbank = 'g'\nnames = ['r0-r1023']\nbits = 8\n";
    let refused = |text: String, message: &str| {
        let messages = compile(&text).unwrap_err();
        assert!(messages.iter().any(|each| each.contains(message)), "{messages:?}");
        assert!(messages.len() <= 101 && messages.iter().all(|each| each.len() < 5000));
    };
    refused(format!("doc = {}", "[".repeat(100_000)), "invalid TOML");
    refused(format!("{}b = 1", "a.".repeat(100_000)), "invalid TOML");
    refused(format!("views = [{}]", "{},".repeat(50_000)), "too many tables");
    refused(
        format!("{registers}[classes]\n{} = [{}]", "A".repeat(1 << 20), "'r0',".repeat(20_000)),
        "too long",
    );
    refused(" ".repeat(5 << 20), "too long");
    refused(format!("{registers}[classes]\nA = [{}]", "'r0-r1023',".repeat(3000)), "too large to check");
    refused(
        format!("{registers}[classes]\nA = [{}]", "'nope',".repeat(20_000)),
        "more mistakes than the 100",
    );

    let chain: String = (0..8000).map(|at| format!("a{at} = 'a{}'\n", at + 1)).collect();
    assert!(compile(&format!("{registers}[aliases]\n{chain}a8000 = 'r5'")).is_ok());
    refused(format!("{registers}[aliases]\n{chain}a8000 = 'a0'"), "defined by itself");
}
