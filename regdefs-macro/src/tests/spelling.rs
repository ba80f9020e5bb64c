//! However a file is saved or spelt, the same description gives the same model.

use super::{TOY, compile};

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = compile(TOY).unwrap();
    for text in [TOY.replace('\n', "\r\n"), format!("\u{feff}{TOY}"), TOY.trim_end().replace(" = ", "\t=\t")]
    {
        assert_eq!(compile(&text).unwrap(), clean);
    }
}

#[test]
fn nor_do_they_move_a_mistake() {
    let text = "doc = 1\n[[registers]]\nbank = 'б'\nnames = ['ж', 'ж']\nbits = 8\n";
    let clean = compile(text).unwrap_err();
    assert!(clean[0].contains("cpu.toml:1:7\n") && clean[1].contains("cpu.toml:4:15\n"), "{clean:?}");
    assert_eq!(compile(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap_err(), clean);
}

#[test]
fn keys_may_come_in_any_order_and_spelling() {
    let plain = r#"
        modes = ["a", "b"]
        [[registers]]
        bank = "gpr"
        names = ["r0-r3"]
        bits = { a = 16, b = 1024 }
        [classes]
        LOW = ["r0-r1"]
        [types]
        word = { bits = 16, in = ["LOW"] }
        [conventions.c]
        keeps = [{ regs = ["r3"], bits = 8 }]
        args = ["r1", "r0"]
    "#;
    let respelt = r#"
        conventions.c.args = [ # a comment
            'r1', """r0""",
        ]
        "conventions".'c'.keeps = [{ bits = { a = 0b1000, b = 8 }, regs = ["\u00723"] }]
        classes = { LOW = { regs = ["r0 - r1"] } }
        registers = [{ bits.b = 1_024, bits.a = 0x10, names = ["r0", "r1-r3"], bank = 'gpr' }]
        modes = ["a", "b"]
        [[types.word]]
        in = ["LOW"]
        bits = +16
    "#;
    assert_eq!(compile(respelt).unwrap(), compile(plain).unwrap());
}

#[test]
fn what_toml_forbids_is_refused_by_name() {
    for (from, to, help) in
        [(" = ", " =\u{a0}", "U+00A0"), ("\"ax\"", "“ax”", "U+201C"), ("\n", "\r", "line ends")]
    {
        let messages = compile(&TOY.replace(from, to)).unwrap_err();
        assert!(messages[0].contains(help), "{}", messages[0]);
    }
}

#[test]
fn pasted_text_is_refused_with_its_cause() {
    let fenced = compile(&format!("```toml\n{TOY}```\n")).unwrap_err();
    assert!(fenced[0].contains("Markdown fence"), "{}", fenced[0]);
    let full_width =
        compile("registers = { bank = 'gpr', names = ['r0'], bits = 8 }\nclasses.A = ['ｇｐｒ']");
    assert!(full_width.unwrap_err()[0].ends_with("did you mean `gpr`?"));
}
