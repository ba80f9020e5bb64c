//! Mistakes in `on_request`, `never_saved`, `bits_without` and a type's default classes.

use super::mistakes::check;

#[test]
fn a_route_does_not_pass_through_registers_on_request() {
    let description = |on_request: &str| {
        format!(
            "[allocation]; on_request = [{on_request}]; [[moves]]; from = ['r0-r5']; to = 'memory'; cost = false"
        )
    };
    check(&description("'r7'"), &[]);
    check(&description("'gpr'"), &[]);
    let stuck = "type `gpr` cannot be stored from `r0` by any route";
    check(&description("'r6-r7'"), &[stuck]);
}

#[test]
fn a_register_that_is_never_saved_is_fixed() {
    check("[allocation]; never_saved = ['r7']; fixed = ['r7']", &[]);
    check("[allocation]; never_saved = ['r7']", &["`r7` is never saved, yet allocatable"]);
}

#[test]
fn no_type_lies_in_bits_that_a_feature_adds() {
    let wide = "[[registers]]; bank = 'v'; names = ['v0']; bits = 128; bits_without = { f = 64 }; [types]";
    check(&format!("{wide}; t = {{ bits = 64, in = ['v'] }}"), &[]);
    check(&format!("{wide}; t = {{ bits = 128, in = ['v'], requires = ['f'] }}"), &[]);
    check(&format!("{wide}; t = {{ bits = 128, in = ['v'] }}"), &["type `t` needs more of these registers"]);
    check("bits_without = { f = 64 }", &["these registers are never narrower without `f`"]);
    check("bits_without = { f = 8 }; requires = ['f']", &["these registers are never narrower without `f`"]);
    check("bits_without = { h = 8 }", &["unknown feature `h`"]);
    check("bits_without = { f = 0 }", &["`f` is out of range"]);
}

#[test]
fn only_an_entry_with_features_may_give_a_class_before_another() {
    let description = |requires: &str| {
        format!(
            "[classes]; A = ['r0']; B = ['r1']; [types]; \
             t = [{{ bits = 8, in = ['A'], class = 'A', requires = [{requires}] }}, {{ bits = 8, in = ['gpr'], class = 'B' }}]"
        )
    };
    check(&description("'f'"), &[]);
    check(&description("'a'"), &["`class` is given twice"]);
}
