//! Events by name: listing them, counting them and sampling on them.

mod hardware;
mod list;
mod sampling;
mod stat;
mod vm;

use std::collections::BTreeMap;

use crate::support::{CommandExt, Ran, Sandbox, Test, compile, harness::Skip};

pub fn tests() -> Vec<Test> {
    let groups = [
        list::tests(),
        stat::tests(),
        sampling::tests(),
        hardware::tests(),
        vm::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A sandbox with `counted`, whose addresses are the same in every run.
fn with_counted() -> Result<Sandbox, Skip> {
    let sandbox = Sandbox::new();
    sandbox.install(compile("counted.c", "gcc -O2 -no-pie -pthread")?, "counted");
    Ok(sandbox)
}

/// The event that watches writes to the variable `watched` of `counted`.
fn breakpoint(sandbox: &Sandbox) -> String {
    let symbol = sandbox.shell("nm counted | grep ' watched$'").stdout;
    format!("mem:0x{}/8:w:u", symbol.split(' ').next().unwrap())
}

/// The counts in the last line of `stat --json`, by event. Those that are null are left out.
#[track_caller]
fn counts(ran: &Ran) -> BTreeMap<String, u64> {
    let line = ran
        .stdout
        .lines()
        .last()
        .unwrap_or_else(|| panic!("{ran:#?}"));
    let json: serde_json::Value = serde_json::from_str(line).unwrap();
    let events = json["events"].as_array().unwrap().iter();
    let count = |event: &serde_json::Value| {
        Some((event["name"].as_str()?.into(), event["count"].as_u64()?))
    };
    events.filter_map(count).collect()
}

#[track_caller]
fn stat(sandbox: &Sandbox, words: &str) -> BTreeMap<String, u64> {
    counts(&sandbox.profiler(&format!("stat --json {words}")).succeeds())
}

/// perf, in a mount namespace of its own: it mounts tracefs and leaves it there.
#[track_caller]
fn perf(sandbox: &Sandbox, words: &str) -> Ran {
    let mut perf = sandbox.command("unshare");
    perf.args(["--mount", "perf"])
        .args(words.split_whitespace());
    perf.env("LC_ALL", "C").output().unwrap().into()
}

/// What `perf stat` counts for the one event in `words`.
#[track_caller]
fn perf_stat(sandbox: &Sandbox, words: &str) -> Option<u64> {
    let ran = perf(sandbox, &format!("stat -x, {words}"));
    assert_eq!(ran.status, Some(0), "{ran:#?}");
    let counts = ran
        .stderr
        .lines()
        .filter_map(|line| line.split(',').next()?.parse::<u64>().ok());
    counts.reduce(|a, b| a + b)
}
