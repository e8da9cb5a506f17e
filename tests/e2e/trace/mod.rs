//! Tests of tracepoints, probes, signals and system calls.

mod events;
mod recording;
mod signals;
mod syscalls;
mod vm;

use serde_json::Value;

use crate::support::{Ran, Sandbox, Test, compile, harness::Skip, need};

pub fn tests() -> Vec<Test> {
    let groups = [
        events::tests(),
        recording::tests(),
        signals::tests(),
        syscalls::tests(),
        vm::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A sandbox that holds the workload `name`, for a test that needs root.
fn with(name: &str) -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile(&format!("{name}.c"), "gcc -O2 -g -pthread")?, name);
    Ok(sandbox)
}

/// The lines of `--json`, which must be in the order of time.
#[track_caller]
fn json_lines(ran: &Ran) -> Vec<Value> {
    let lines = ran
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    let lines: Vec<Value> = lines.collect();
    assert!(lines.is_sorted_by_key(|line| line["time"].as_f64().unwrap()));
    lines
}

#[track_caller]
fn assert_prints(ran: &Ran, phrases: &[&str]) {
    for phrase in phrases {
        assert!(
            ran.stdout.contains(phrase),
            "no {phrase:?} in:\n{}",
            ran.stdout
        );
    }
}
