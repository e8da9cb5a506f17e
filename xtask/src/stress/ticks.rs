//! Counting what the kernel fired, without BPF: perf records the expiry of the profilers' timers.

use std::{collections::HashMap, process::Command};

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
    words("perf script -i ticks -F trace:pid,event,trace")
}

/// The ticks of each of our profilers' timers, the first to start first. The machine may have others.
pub fn count(printed: &str) -> Vec<u64> {
    let (mut makers, mut ticks, mut maker_of) = (Vec::new(), HashMap::new(), HashMap::new());
    for line in printed.lines() {
        let timer = line.split(' ').find(|word| word.starts_with("hrtimer="));
        let pid = line.split_whitespace().next();
        if !line.contains(EXPIRY) {
            maker_of.insert(timer, pid);
            makers.push(pid);
        } else if let Some(&maker) = maker_of.get(&timer) {
            *ticks.entry(maker).or_default() += 1;
        }
    }
    makers.iter().filter_map(|pid| ticks.remove(pid)).collect()
}
