//! A workspace member on edition 2021 that renames the dependency and has neither `std` nor a heap.

use std::{fs, path::Path, process::Command};

const SOURCE: &str = r#"
//! Linking a static library fails if anything in it wants an allocator.
#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs)]

regs::machine!(pub mod cpu = "../cpu.toml");
regs::machine!(mod unused = "../cpu.toml");

const _: () = assert!(cpu::MACHINE.register_count() == 4, "the description changed");

/// Queries at run time.
pub fn free(reserved: cpu::Gpr, out: &mut dyn core::fmt::Write) -> core::fmt::Result {
    write!(out, "{}", cpu::target(cpu::modes::DEFAULT, cpu::conventions::DEFAULT).reserve(reserved))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
"#;

#[test]
#[ignore = "slow; .ci/run runs it"]
fn tables_need_no_heap_and_an_edit_rebuilds_them() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("heapless");
    let write = |file: &str, text: &str| fs::write(root.join(file), text).unwrap();
    fs::create_dir_all(root.join("member/src")).unwrap();
    fs::copy(checkout.join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
    write("Cargo.toml", "workspace = { members = ['member'], resolver = '2' }\nprofile.dev.panic = 'abort'");
    let manifest = format!(
        "package = {{ name = 'member', edition = '2021' }}\nlib.crate-type = ['staticlib']\n\
         dependencies.regs = {{ package = 'regdefs', path = {:?}, default-features = false }}",
        checkout.join("regdefs")
    );
    write("member/Cargo.toml", &manifest);
    write("member/src/lib.rs", SOURCE);
    let build = |names: &str| {
        write("member/cpu.toml", &format!("[[registers]]\nbank = 'gpr'\nnames = ['{names}']\nbits = 8"));
        let mut cargo = Command::new(env!("CARGO"));
        let output =
            cargo.args(["build", "--offline", "--target-dir=target"]).current_dir(&root).output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
    };

    let (built, log) = build("r0-r3");
    assert!(built, "{log}");
    let (built, log) = build("r0-r4");
    assert!(!built && log.contains("the description changed"), "{log}");
    // The snapshots of the other mistakes leave out line and column.
    let (built, log) = build("r3-r0");
    assert!(!built && log.contains("--> member/src/../cpu.toml:3:10"), "{log}");
}
