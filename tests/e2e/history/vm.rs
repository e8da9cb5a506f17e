//! A clock that steps and CPUs that come and go.

use std::fs;

use nix::time::{ClockId, clock_gettime, clock_settime};

use super::{await_growth, hot_samples, now, with_workload};
use crate::support::{CommandExt, Outcome, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_clock_step_loses_no_history,
        a_cpu_that_returns_is_sampled_again
    ]
}

fn step_clock(seconds: i64) {
    let now = clock_gettime(ClockId::CLOCK_REALTIME).unwrap();
    clock_settime(
        ClockId::CLOCK_REALTIME,
        now + nix::sys::time::TimeSpec::new(seconds, 0),
    )
    .unwrap();
}

fn a_clock_step_loses_no_history() -> Outcome {
    const YEAR: i64 = 365 * 86_400;
    need::vm()?;
    let sandbox = with_workload()?;
    let _daemon = sandbox
        .profiler("daemon --interval 500ms --store store -- ./shares 600000 0")
        .start();
    await_growth(&sandbox, "store");
    let (kept, before) = (hot_samples(&sandbox, "store"), now());
    step_clock(YEAR);
    (0..2).for_each(|_| await_growth(&sandbox, "store --since 1h"));
    step_clock(-YEAR);
    await_growth(&sandbox, &format!("store --since {}", now()));
    assert!(hot_samples(&sandbox, &format!("store --until {before}")) >= kept);
    Ok(())
}

fn a_cpu_that_returns_is_sampled_again() -> Outcome {
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    need::vm()?;
    let sandbox = with_workload()?;
    fs::write(ONLINE, "0").unwrap();
    let mut daemon = sandbox
        .profiler("daemon --interval 500ms --store store")
        .start();
    daemon.await_phrase("Recording");
    for state in ["1", "0", "1"] {
        fs::write(ONLINE, state).unwrap();
        let workload = sandbox
            .command("taskset")
            .args(["-c", state, "./shares", "600000", "0"])
            .start();
        await_growth(&sandbox, &format!("store --pid {}", workload.pid()));
    }
    Ok(())
}
