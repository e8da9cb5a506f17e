//! Counting what the kernel fired, without BPF: perf records the expiry of the profilers' timers.

use std::{collections::HashSet, process::Command};

use anyhow::Result;

use crate::shell::{Run, as_root, words};

/// What the kernel calls at each tick of cpu-clock, whether or not a BPF program then runs.
const TIMER_FUNCTION: &str = "perf_swevent_hrtimer";
const EXPIRY: &str = "timer:hrtimer_expire_entry";
/// `hrtimer_init`, which later kernels call `hrtimer_setup`.
const CREATION: &str = "timer:hrtimer_[is][ne]*";

/// Runs the command that is added to it. `load` and `profiler` are threads' names.
pub fn recorder(load: &str, profiler: &str) -> Result<Command> {
    let symbol = as_root(words(&format!(
        "grep -m1 -w {TIMER_FUNCTION}$ /proc/kallsyms"
    )))
    .read()?;
    let address = symbol.split(' ').next().unwrap_or_default();
    // perf may mount tracefs, which then ends with the namespace.
    let mut perf = words("unshare --mount perf record -q -a -B -N --synth=no -m 4096 -o ticks");
    perf.args([
        "-e",
        CREATION,
        "--filter",
        &format!("comm == \"{profiler}\""),
    ]);
    perf.args(["-e", EXPIRY, "--filter"]);
    perf.arg(format!("function == 0x{address} && comm == \"{load}\""))
        .arg("--");
    Ok(perf)
}

/// Prints what [`recorder`] left in the same directory.
pub fn printer() -> Command {
    words("perf script -i ticks -F trace:event,trace")
}

/// The ticks of those timers that our profilers made: the machine may have others.
pub fn count(printed: &str) -> u64 {
    let (mut ours, mut ticks) = (HashSet::new(), 0);
    for line in printed.lines() {
        let timer = line.split(' ').find(|word| word.starts_with("hrtimer="));
        if line.contains(EXPIRY) {
            ticks += u64::from(ours.contains(&timer));
        } else {
            ours.insert(timer);
        }
    }
    ticks
}
