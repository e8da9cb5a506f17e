//! Tests of tracepoints, probes, signals and system calls.

mod recording;
mod vm;

use crate::support::{Sandbox, Test, compile, harness::Skip, need};

pub fn tests() -> Vec<Test> {
    [recording::tests(), vm::tests()]
        .into_iter()
        .flatten()
        .collect()
}

/// A sandbox that holds the workload `name`, for a test that needs root.
fn with(name: &str) -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile(&format!("{name}.c"), "gcc -O2 -g -pthread")?, name);
    Ok(sandbox)
}
