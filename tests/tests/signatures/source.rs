//! Writes a callee and a caller for each case, in C.
//!
//! They take their values from fixed addresses and put what they receive at others, so their code needs no linking.

use std::fmt::Write;

use crate::case::{Case, LIST_VALUE};
use crate::cpu::{RECEIVED, SENT, STRIDE};
use crate::platforms::Platform;

pub fn file<const W: usize>(platform: &Platform<W>, cases: &[Case]) -> String {
    let addresses = platform.toolchain.addresses();
    let sent = addresses.block + SENT;
    let received = addresses.block + RECEIVED;
    let defines =
        [("TRAP", addresses.trap), ("SENT_AT", sent), ("RECEIVED_AT", received), ("STRIDE", STRIDE)];
    let mut source =
        String::from_iter(defines.map(|(name, number)| format!("#define {name} {number:#x}u\n")));
    source += include_str!("types.h");
    for case in cases {
        source += &structs(case);
        source += &size_of_results(platform, case);
        source += &callee(platform, case);
        source += &reader(platform, case);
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

/// Too little room shows in no value, since what is missing is padding.
fn size_of_results<const W: usize>(platform: &Platform<W>, case: &Case) -> String {
    let Some(room) = platform.target.passing(case.signature()).result_memory() else { return String::new() };
    let ty = result_type(case);
    format!("_Static_assert(sizeof({ty}) == {} && _Alignof({ty}) <= {}, \"{ty}\");\n", room.bytes, room.align)
}

/// Takes the unnamed arguments from a `va_list` that we have started.
fn reader<const W: usize>(platform: &Platform<W>, case: &Case) -> String {
    let Some(named) = case.named else { return String::new() };
    let [stack, area, first, second] = [0, 1, 2, 3].map(|at| LIST_VALUE + at);
    let mut body = format!(
        "{} void reader{}(void) {{\n    \
         raw_list raw = RAW_LIST(SENT(ptr, {stack}), SENT(ptr, {area}), (long)SENT(ptr, {first}), (long)SENT(ptr, {second}));\n",
        platform.attribute, case.seed
    );
    for param in named..case.params.len() {
        let ty = param_type(case, param);
        writeln!(body, "    {ty} p{param} = NEXT(*(LIST *)&raw, {ty});").unwrap();
    }
    for (index, ty, lvalue) in arguments(case).into_iter().skip(case.params[named - 1].end) {
        writeln!(body, "    RECEIVED({ty}, {index}) = {lvalue};").unwrap();
    }
    body + "}\n"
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
    let seed = case.seed;
    let params = 0..case.params.len();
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
