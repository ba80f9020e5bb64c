//! Writes a callee and a caller for each case, in C.
//!
//! They take their values from fixed addresses and put what they receive at others, so their code needs no linking.

use std::fmt::Write;

use crate::case::Case;
use crate::cpu::{RECEIVED, SENT, STRIDE};
use crate::platforms::Platform;

pub fn file<const W: usize>(platform: &Platform<W>, cases: &[Case]) -> String {
    let addresses = platform.toolchain.addresses();
    let (sent, received) = (addresses.block + SENT, addresses.block + RECEIVED);
    let defines =
        [("TRAP", addresses.trap), ("SENT_AT", sent), ("RECEIVED_AT", received), ("STRIDE", STRIDE)];
    let mut source =
        String::from_iter(defines.map(|(name, number)| format!("#define {name} {number:#x}u\n")));
    source += include_str!("types.h");
    for case in cases {
        source += &structs(case);
        source += &callee(platform, case);
        source += &caller(platform, case);
    }
    source
}

pub fn prototype<const W: usize>(platform: &Platform<W>, case: &Case, name: &str) -> String {
    let named = 0..case.named.unwrap_or(case.params.len());
    let mut params = Vec::from_iter(named.map(|param| format!("{} p{param}", param_type(case, param))));
    match case.named {
        Some(_) => params.push("...".into()),
        None if params.is_empty() => params.push("void".into()),
        None => {}
    }
    format!("{} {} {name}({})", platform.attribute, result_type(case), params.join(", "))
}

fn structs(case: &Case) -> String {
    let params =
        (0..case.params.len()).map(|at| (param_type(case, at), &case.c_arguments[case.params[at].clone()]));
    let structs =
        params.chain([(result_type(case), &case.c_results[..])]).filter(|(_, members)| members.len() > 1);
    let define = |(name, members): (String, &[&str])| {
        let members = String::from_iter(members.iter().enumerate().map(|(at, ty)| format!("{ty} m{at}; ")));
        format!("typedef struct {{ {members}}} {name};\n")
    };
    structs.map(define).collect()
}

fn callee<const W: usize>(platform: &Platform<W>, case: &Case) -> String {
    let mut body = format!("{} {{\n", prototype(platform, case, &format!("callee{}", case.seed)));
    if let Some(named) = case.named {
        writeln!(body, "    LIST list;\n    START(list, p{});", named - 1).unwrap();
        for param in named..case.params.len() {
            let ty = param_type(case, param);
            writeln!(body, "    {ty} p{param} = NEXT(list, {ty});").unwrap();
        }
    }
    for (index, ty, lvalue) in arguments(case) {
        writeln!(body, "    RECEIVED({ty}, {index}) = {lvalue};").unwrap();
    }
    if result_type(case) != "void" {
        writeln!(body, "    {} result;", result_type(case)).unwrap();
        for (index, ty, lvalue) in results(case) {
            writeln!(body, "    {lvalue} = SENT({ty}, {index});").unwrap();
        }
        body += "    return result;\n";
    }
    body + "}\n"
}

fn caller<const W: usize>(platform: &Platform<W>, case: &Case) -> String {
    let (seed, params) = (case.seed, 0..case.params.len());
    let mut body = format!("typedef {};\n", prototype(platform, case, &format!("(*type{seed})")));
    writeln!(body, "{} void caller{seed}(void) {{", platform.attribute).unwrap();
    for param in params.clone() {
        writeln!(body, "    {} p{param};", param_type(case, param)).unwrap();
    }
    for (index, ty, lvalue) in arguments(case) {
        writeln!(body, "    {lvalue} = SENT({ty}, {index});").unwrap();
    }
    let result = Some(result_type(case)).filter(|ty| ty != "void").map(|ty| format!("{ty} result = "));
    let params = Vec::from_iter(params.map(|param| format!("p{param}"))).join(", ");
    writeln!(body, "    {}((type{seed})TRAP)({params});", result.unwrap_or_default()).unwrap();
    for (index, ty, lvalue) in results(case) {
        writeln!(body, "    RECEIVED({ty}, {index}) = {lvalue};").unwrap();
    }
    // This keeps the call from becoming a jump. It also gives the caller a frame, without which clang 19 for AVR
    // overwrites an argument in Z as it stores the others.
    body + "    { volatile char last = 0; }\n}\n"
}

/// A value's number, its type, and how C refers to it.
type Mention = (usize, &'static str, String);

fn arguments(case: &Case) -> Vec<Mention> {
    let params = case.params.iter().enumerate();
    params
        .flat_map(|(at, range)| members(&format!("p{at}"), range.start, &case.c_arguments[range.clone()]))
        .collect()
}

fn results(case: &Case) -> Vec<Mention> {
    match case.returns_large_struct {
        true => vec![(case.arguments.len(), "long long", "FIRST(result)".into())],
        false => members("result", case.arguments.len(), &case.c_results),
    }
}

fn members(variable: &str, first: usize, types: &[&'static str]) -> Vec<Mention> {
    let lvalue = |at| if types.len() > 1 { format!("{variable}.m{at}") } else { variable.into() };
    types.iter().enumerate().map(|(at, &ty)| (first + at, ty, lvalue(at))).collect()
}

fn param_type(case: &Case, param: usize) -> String {
    match case.c_arguments[case.params[param].clone()] {
        [ty] => ty.into(),
        _ => format!("struct{}_{param}", case.seed),
    }
}

fn result_type(case: &Case) -> String {
    match case.c_results[..] {
        _ if case.returns_large_struct => "large".into(),
        [] => "void".into(),
        [ty] => ty.into(),
        _ => format!("struct{}", case.seed),
    }
}
