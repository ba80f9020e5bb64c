//! Compiles a function that must spill, with Cranelift's checker on, and sees in the log that regdefs allocated it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, types};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};
use std::error::Error;
use std::sync::Mutex;

/// More than AArch64 has registers.
const LIVE_VALUES: usize = 40;

static LOG: Log = Log(Mutex::new(Vec::new()));

fn main() -> Result<(), Box<dyn Error>> {
    log::set_logger(&LOG).expect("the first logger");
    log::set_max_level(log::LevelFilter::Debug);
    let mut context = Context::new();
    for algorithm in ["backtracking", "single_pass"] {
        let mut flags = settings::builder();
        flags.set("regalloc_algorithm", algorithm)?;
        flags.enable("regalloc_checker")?;
        let isa = isa::lookup_by_name("aarch64-unknown-linux-gnu")?.finish(settings::Flags::new(flags))?;
        context.clear();
        write_sum_of_powers(&mut context.func);
        let code = context.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;
        println!("{algorithm}: {} bytes", code.code_buffer().len());
    }
    assert_eq!(*LOG.0.lock()?, ["regdefs: allocating with Priority", "regdefs: allocating with Fast"]);
    Ok(())
}

fn write_sum_of_powers(function: &mut Function) {
    function.signature.params.push(AbiParam::new(types::I64));
    function.signature.returns.push(AbiParam::new(types::I64));
    let entry = function.dfg.make_block();
    let base = function.dfg.append_block_param(entry, types::I64);
    let mut cursor = FuncCursor::new(function);
    cursor.insert_block(entry);
    let mut powers = vec![base];
    while powers.len() < LIVE_VALUES {
        powers.push(cursor.ins().imul(powers[powers.len() - 1], base));
    }
    let sum = powers.into_iter().rev().fold(base, |sum, power| cursor.ins().iadd(sum, power));
    cursor.ins().return_(&[sum]);
}

/// Keeps what the stand-in says.
struct Log(Mutex<Vec<String>>);

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "regalloc2"
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}
