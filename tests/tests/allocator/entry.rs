//! The instruction that receives a function's arguments.

use regdefs::{Allocator, Function, Inst, text};
use regdefs_machines::x86::{self, conventions, modes};

const TARGET: x86::Target = x86::target(modes::M64, conventions::SYSV);

#[test]
fn the_name_args_implies_the_entry_only_where_it_runs_once_and_first() {
    for (source, expected) in [
        ("%a:i64 @rbx = args \n ret", true),
        ("%a:i64 @rbx = \"args\" \n ret", false),
        ("%a:i64 @rbx = receive !entry \n ret", true),
        ("%a:i64 @rbx = receive \n ret", false),
        ("%a:i64 @rbx = args @rsp \n ret", false),
        ("%a:i64 @rbx = args @rsp !entry \n ret", true),
        ("%a:i64 @rbx = args !call \n ret", false),
        ("top: \n %a:i64 @rbx = args \n jump -> top", false),
    ] {
        let function = text::parse(&TARGET, source).unwrap().function;
        assert_eq!(function.is_entry(Inst(0)), expected, "{source}");
        let printed = text::print(&TARGET, &function, None).to_string();
        assert_eq!(text::parse(&TARGET, &printed).unwrap().function.is_entry(Inst(0)), expected, "{printed}");
    }
    let second = text::parse(&TARGET, "nop \n %a:i64 @rbx = args \n ret").unwrap().function;
    assert!(!second.is_entry(Inst(1)));
}

#[test]
fn the_checker_asks_for_a_save_only_if_the_register_is_written() {
    let check = |name: &str, body: &str| {
        let source = format!("+ used rbx \n %ctx:i64 @rbx [rbx] = {name} \n {body} \n ret");
        let parsed = text::parse(&TARGET, &source).unwrap();
        regdefs::check(&TARGET, &parsed.function, &parsed.allocation.unwrap()).map_err(|it| it.to_string())
    };
    assert_eq!(check("args", "load %ctx [rbx]"), Ok(()));
    for result in [check("args", "inc mod %ctx [rbx]"), check("produce", "load %ctx [rbx]")] {
        assert!(result.unwrap_err().contains("rbx is destroyed but not saved"));
    }
}

#[test]
fn an_argument_in_a_callee_saved_register_is_saved_only_if_the_register_changes() {
    let saves = |body: &str| {
        let function =
            text::parse(&TARGET, &format!("%ctx:i64 @rbx = args \n {body} \n ret")).unwrap().function;
        let mut allocator = Allocator::default();
        let allocation = allocator.run(&TARGET, &function).unwrap();
        regdefs::check(&TARGET, &function, allocation).unwrap();
        allocation.saves().len()
    };
    assert_eq!([saves("load %ctx \n call \n load %ctx"), saves("inc mod %ctx @rbx")], [0, 1]);
}
