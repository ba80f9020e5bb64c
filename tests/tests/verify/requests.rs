//! The checker keeps values out of the x87 and MMX unless something asks for them.

use regdefs::{check, text};
use regdefs_machines::x86::{self, conventions, features, modes};

use crate::program::Program;

const TARGET: x86::Target = x86::target(modes::M32, conventions::CDECL).with(features::MMX);

fn verdict(source: &str) -> Result<(), String> {
    let parsed = text::parse(&TARGET, source).unwrap();
    check(&TARGET, &Program::of(&parsed.function), &parsed.allocation.unwrap())
        .map_err(|fault| fault.to_string())
}

#[track_caller]
fn is_refused(source: &str, register: &str) {
    let fault = verdict(source).unwrap_err();
    assert!(fault.contains(&format!("is in {register}, which a value enters only on request")), "{fault}");
}

const WAITING: &str = "
    + used zmm0, mm1
    %v:v64 [zmm0] = op
    + before move v64 mm1 <- zmm0
    %other:v64 [zmm0] = op
    + before move v64 zmm0 <- mm1
    take %v [zmm0]
    ret";

#[test]
fn a_value_may_not_wait_there() {
    is_refused(WAITING, "mm1");
    assert_eq!(verdict(&WAITING.replace("mm1", "zmm1")), Ok(()));
}

#[test]
fn a_request_counts_for_its_own_value_only() {
    assert_eq!(verdict(&WAITING.replace("    ret", "take %v @mm1 [mm1]\nret")), Ok(()));
    is_refused(&WAITING.replace("    ret", "%asks:v64 @mm1 [mm1] = op\nret"), "mm1");
}

#[test]
fn a_copy_may_not_lead_there_unless_it_is_asked_for() {
    let copied = "
        + used zmm0, mm1
        %v:v64 [zmm0] = op
        %copy:v64 [mm1] = copy %v [zmm0]
        + before move v64 zmm0 <- mm1
        take %copy [zmm0]
        ret";
    is_refused(copied, "mm1");
    assert_eq!(verdict(&copied.replace("%copy:v64", "%copy:v64 @mm1")), Ok(()));
}

#[test]
fn a_type_with_nowhere_else_may_wait_there() {
    let source = "
        + used st0, st1
        %v:f80 [st0] = op
        + before move f80 st1 <- st0
        take %v [st1]
        ret";
    assert_eq!(verdict(source), Ok(()));
}
