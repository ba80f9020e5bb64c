//! Mistakes in the keys that shape a frame.

use super::mistakes::check;

#[test]
fn reach_is_checked() {
    let frame = "[types]; t = { bits = 32, in = ['gpr'] }; u = { bits = 8, in = ['gpr'] }; \
        [frame]; address_registers = ['r0']";
    for (reach, expected) in [
        ("{ offsets = [-8, 8], step = 4, base = ['r7'] }", &[][..]),
        ("[{ types = ['t'], offsets = [] }, { types = ['u'], offsets = [0, 0] }]", &[]),
        ("{ offsets = [8, -8] }", &["`offsets` runs backwards"]),
        ("{ offsets = [8] }", &["`offsets` has two numbers"]),
        ("{ offsets = [0, 255], step = 4 }", &["`offsets` are not multiples of their `step`, 4"]),
        ("{ offsets = [0, 6], step = 3 }", &["`step` is not a power of two"]),
        ("{ offsets = [0, 0x8000_0000] }", &["`offsets` is out of range"]),
        ("{ offsets = [0, 1], types = ['v'] }", &["unknown type `v`"]),
        ("{ offsets = [0, 1], base = ['sp'] }", &["unknown name `sp`"]),
        ("{ step = 2 }", &["`reach` lacks `offsets`"]),
        (
            "{ offsets = [0, 1], types = ['t'], requires = ['a'] }",
            &["`reach` says nothing of `u` in `r0` in mode `a`"],
        ),
    ] {
        check(&format!("{frame}; reach = {reach}"), expected);
    }
    check("[frame]; reach = { offsets = [0, 1] }", &["`reach` needs `address_registers`"]);
}

#[test]
fn registers_with_a_job_in_the_frame_are_checked() {
    let frame = "[[views]]; kind = 'low'; names = ['l0']; of = ['r0']; bits = 32; \
        [[views]]; kind = 'pair'; names = ['p0']; of = ['r0-r1']; \
        [[views]]; kind = 'odd'; names = ['p1']; of = ['r1-r2']; [frame]; stack_pointer = 'r7'";
    for (keys, expected) in [
        ("address_registers = ['r0-r2']; saved_together = ['p0']; pushed = ['gpr']", &[][..]),
        ("address_registers = { a = ['r7'], b = [] }", &["`r7` is the stack or frame pointer in mode `a`"]),
        ("address_registers = ['l0']", &["`l0` is narrower than the stack pointer in mode `b`"]),
        ("address_registers = ['gpr']", &["`gpr` is a class or bank"]),
        ("saved_together = ['r0']", &["`r0` is not a view of several registers"]),
        ("saved_together = ['p0', 'p1']", &["`p1` overlaps an earlier view"]),
        ("[conventions.c]; probe_bytes = 4000", &["`probe_bytes` is not a power of two"]),
        ("[conventions.c]; red_zone_bytes = -1", &["`red_zone_bytes` is out of range"]),
    ] {
        check(&format!("{frame}; {keys}"), expected);
    }
}

#[test]
fn a_key_that_cannot_take_effect_is_a_mistake() {
    let frame = "[[views]]; kind = 'pair'; names = ['p0']; of = ['r0-r1']; \
        [frame]; stack_pointer = 'r7'; return_address = 'r6'";
    let roomy = "[conventions.c]; home_bytes = 64";
    for (keys, rest, expected) in [
        ("saved_together = ['p0']", "[conventions.c]; call_used = ['r0-r1']", &[][..]),
        ("saved_together = ['p0']", "[conventions.c]; call_used = ['r0']", &["`p0` cannot be saved as one"]),
        ("save_multiple = { regs = ['r0-r3'], most = 2, max_offset = 64, writeback = 32 }", "", &[]),
        ("save_multiple = { regs = ['r0'], writeback = 32 }", "", &["`writeback` needs `max_offset`"]),
        ("save_multiple = { regs = ['r0'], most = 0 }", "", &["`most` is out of range"]),
        ("save_multiple = { regs = ['p0'] }", "", &["`p0` is not what a prologue saves"]),
        ("saved_together = ['p0']; save_multiple = { regs = ['r1'] }", "", &["`r1` is not what a prologue"]),
        ("save_multiple = [{ regs = ['r0'] }, { regs = ['r0'] }]", "", &["`r0` is listed twice"]),
        ("save_area = { regs = ['r0-r3'], offset = 32 }; back_chain = true", roomy, &[]),
        ("save_area = { regs = ['r0-r3'], offset = 33 }", roomy, &["there is no room for `save_area`"]),
        (
            "save_area = { regs = ['r0'], offset = 0 }; save_multiple = { regs = ['r0'] }",
            roomy,
            &["`r0` is in `save_area`"],
        ),
        (
            "save_area = [{ regs = ['r0-r1'], offset = 0 }, { regs = ['r2'], offset = { a = 8, b = 8 } }]",
            roomy,
            &["`r2` and `r1` overlap"],
        ),
        ("link = true; frame_pointer = 'r5'; pushed = ['r5']", "", &["`link` has no effect"]),
        ("back_chain = true", "", &["there is no room for `back_chain`"]),
        ("back_chain = true; pushed = ['r0']", roomy, &["`back_chain` does not go with pushes"]),
        ("window = ['r0-r5']; frame_pointer = 'r5'", roomy, &[]),
        ("window = ['r0-r4']; frame_pointer = 'r5'", roomy, &["`window` lacks the `frame_pointer`"]),
        ("window = ['r5']; frame_pointer = 'r5'; anchor = 'top'", roomy, &["`anchor` has no effect"]),
        ("window = ['r5']; frame_pointer = 'r5'; back_chain = true", roomy, &["`window` does not go with"]),
    ] {
        check(&format!("{frame}; {keys}; {rest}"), expected);
    }
}

#[test]
fn a_key_about_the_stack_needs_a_stack_pointer() {
    let pair = "[[views]]; kind = 'pair'; names = ['p0']; of = ['r0-r1']";
    for (table, key, value) in [
        ("[frame]", "cfa_offset", "160"),
        ("[frame]", "pushed", "['r0']"),
        ("[frame]", "saved_together", "['p0']"),
        ("[frame]", "max_bytes", "512"),
        ("[conventions.c]", "red_zone_bytes", "128"),
        ("[conventions.c]", "probe_bytes", "4096"),
        ("[conventions.c]", "prologue_first", "true"),
    ] {
        check(&format!("{pair}; {table}; {key} = {value}"), &[&format!("`{key}` needs a `stack_pointer`")]);
    }
}
