//! Runs WebAssembly's specification tests under each allocator, and compares with the first one's results.
//!
//! A script stops at its first failed directive. Some fail under every allocator: they test a proposal that
//! Wasmtime lacks, or expect an error that a later standard lifted. They must then fail in the same way.

use crate::Input;
use crate::hook;
use anyhow::{Result, ensure};
use regalloc2::hook::Choice;
use std::panic::catch_unwind;
use wasmtime::{Config, Engine, WasmFeatures};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

pub fn compare(scripts: &[Input], choices: &[Choice]) -> Result<()> {
    let mut baseline: Option<Vec<_>> = None;
    let mut differences = 0;
    for &choice in choices {
        let results: Vec<_> = scripts.iter().map(|script| outcome(script, choice)).collect();
        let mut different = 0;
        for (index, (script, result)) in scripts.iter().zip(&results).enumerate() {
            match (&baseline, result) {
                (None, Err(error)) => println!("  {} fails: {error:.200}", script.name),
                (Some(baseline), _) if baseline[index] != *result => {
                    println!("  {} differs: {result:?}", script.name);
                    different += 1;
                }
                _ => {}
            }
        }
        let passed = results.iter().filter(|result| result.is_ok()).count();
        let (name, first) = (hook::name(choice), hook::name(choices[0]));
        println!("{name}: {passed} of {} scripts pass, and {different} differ from {first}", scripts.len());
        differences += different;
        baseline.get_or_insert(results);
    }
    ensure!(differences == 0, "the allocators' results differ");
    Ok(())
}

fn outcome(script: &Input, choice: Choice) -> Result<(), String> {
    hook::select(choice);
    match catch_unwind(|| run(script)) {
        Ok(result) => result.map_err(|error| format!("{error:#}").replace('\n', " ")),
        Err(_) => Err("panicked".into()),
    }
}

fn run(script: &Input) -> Result<()> {
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::WASM3, false)
        .wasm_features(features(&script.name), true)
        .shared_memory(true);
    let mut context = WastContext::new(&Engine::new(&config)?, Async::No, |_| {});
    context.ignore_error_messages(true);
    context.register_spectest(&SpectestConfig { use_shared_memory: true, suppress_prints: true })?;
    Ok(context.run_wast(&format!("{}.wast", script.name), &script.bytes)?)
}

/// The language that a script was written for. It may expect later additions to be refused.
fn features(name: &str) -> WasmFeatures {
    let latest = WasmFeatures::WASM3;
    match name.trim_start_matches("proposals/").split('/').next() {
        Some("wasm-v1" | "mutable-global") => WasmFeatures::WASM1,
        Some("wasm-v2") => WasmFeatures::WASM2,
        Some("threads") => WasmFeatures::WASM1 | WasmFeatures::THREADS | WasmFeatures::BULK_MEMORY,
        Some("custom-page-sizes") => latest | WasmFeatures::CUSTOM_PAGE_SIZES,
        Some("wide-arithmetic") => latest | WasmFeatures::WIDE_ARITHMETIC,
        _ => latest,
    }
}
