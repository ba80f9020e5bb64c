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
