//! Threads that never switch while we watch.

use std::fs;

use super::{assert_within, duration, start_blocked, thread_ids, times, with_workload};
use crate::support::{Cgroups, CommandExt, Folded, Outcome, PROFILER, Sandbox, Test, need, tests};

const LOCK_SITES: [&str; 2] = ["holds_left;wants_right", "holds_right;wants_left"];

pub fn tests() -> Vec<Test> {
    tests![
        a_deadlock_shows_both_lock_sites,
        one_thread_is_taken_alone,
        a_cgroup_includes_its_descendants_and_nobody_else,
        the_whole_machine_includes_a_deadlock,
        a_pid_namespace_makes_no_difference,
        a_deadlock_that_outlasts_the_capture_is_counted_once,
        a_crowd_larger_than_the_ring_has_whole_stacks,
        a_thread_that_is_running_adds_up_too,
    ]
}

/// Each of `sites` slept in the kernel for the whole recording, and has a whole stack.
#[track_caller]
fn assert_blocked_throughout(sandbox: &Sandbox, stacks: &Folded, sites: &[&str]) {
    for site in sites {
        let blocked = stacks.through(site).whole().through("[sleeping]");
        let in_futex = |frame: &String| frame.contains("futex") && frame.ends_with("_[k]");
        let blocked = blocked.only(|stack| stack.iter().any(in_futex));
        assert_within(10.0, blocked.total(), duration(sandbox), stacks);
    }
}

fn a_deadlock_shows_both_lock_sites() -> Outcome {
    let sandbox = with_workload()?;
    let workload = start_blocked(&sandbox, "deadlock", 3);
    let words = format!("record --wall --duration 1 -p {}", workload.pid());
    sandbox
        .profiler(&words)
        .succeeds()
        .says(&["wants_left", "wants_right"]);
    let stacks = times(&sandbox, "");
    assert_blocked_throughout(&sandbox, &stacks, &LOCK_SITES);
    assert_blocked_throughout(&sandbox, &stacks, &["main;deadlock"]);
    assert_eq!(stacks.0.len(), 3, "{stacks}");
    let report = sandbox.profiler("report --stdio").succeeds().stdout;
    assert!(
        report.contains("sleeping  waits: holds_left > wants_right > "),
        "{report}"
    );
    Ok(())
}

fn one_thread_is_taken_alone() -> Outcome {
    let sandbox = with_workload()?;
    let workload = start_blocked(&sandbox, "deadlock", 3);
    let tid = thread_ids(&workload)[1];
    sandbox.record(&format!("--off-cpu --duration 1 -t {tid}"));
    let stacks = times(&sandbox, "");
    assert_blocked_throughout(&sandbox, &stacks, &LOCK_SITES[..1]);
    assert_eq!(stacks.0.len(), 1, "{stacks}");
    Ok(())
}

fn a_cgroup_includes_its_descendants_and_nobody_else() -> Outcome {
    let sandbox = with_workload()?;
    let cgroups = Cgroups::new("waiting")?;
    let inside = start_blocked(&sandbox, "deadlock", 3);
    let _outside = start_blocked(&sandbox, "crowd 1", 2);
    let members = cgroups.0.join("inner/cgroup.procs");
    fs::write(members, inside.pid().to_string()).unwrap();
    sandbox.record(&format!(
        "--off-cpu --duration 1 -G {}",
        cgroups.0.display()
    ));
    let stacks = times(&sandbox, "");
    assert_blocked_throughout(&sandbox, &stacks, &LOCK_SITES);
    assert_eq!(stacks.0.len(), 3, "{stacks}");
    Ok(())
}

fn the_whole_machine_includes_a_deadlock() -> Outcome {
    let sandbox = with_workload()?;
    let workload = start_blocked(&sandbox, "deadlock", 3);
    let ran = sandbox.profiler("record --wall -a --duration 1").succeeds();
    assert!(ran.stderr.contains("waits for work are left out"));
    let stacks = times(&sandbox, &format!("--pid {}", workload.pid()));
    assert_blocked_throughout(&sandbox, &stacks, &LOCK_SITES);
    Ok(())
}

fn a_pid_namespace_makes_no_difference() -> Outcome {
    let sandbox = with_workload()?;
    need::tools(&["unshare"])?;
    for target in ["-p $!", "-a"] {
        let script = format!(
            "./waits deadlock &
             until [ $(grep -l '(sleeping)' /proc/$!/task/*/status | wc -l) = 3 ]; do sleep .1; done
             '{PROFILER}' record --off-cpu --duration 1 {target}"
        );
        let flags = ["--pid", "--fork", "--mount-proc", "sh", "-ec", &script];
        sandbox.command("unshare").args(flags).succeeds();
        assert_blocked_throughout(&sandbox, &times(&sandbox, "--pid 2"), &LOCK_SITES);
        assert_eq!(
            times(&sandbox, "")
                .only(|stack| !["waits", "sh"].contains(&&*stack[0]))
                .total(),
            0
        );
    }
    Ok(())
}

fn a_deadlock_that_outlasts_the_capture_is_counted_once() -> Outcome {
    let sandbox = with_workload()?;
    // Long enough for a checkpoint, so each wait comes in two parts.
    let parts = sandbox.record("--off-cpu --duration 4.5 -- ./waits deadlock");
    let stacks = times(&sandbox, "");
    assert_blocked_throughout(&sandbox, &stacks, &LOCK_SITES);
    for site in LOCK_SITES {
        assert!(
            stacks.through(site).total() <= duration(&sandbox),
            "{stacks}"
        );
        assert_eq!(
            parts.through(site).through("[sleeping]").total(),
            2,
            "{parts}"
        );
    }
    Ok(())
}

fn a_crowd_larger_than_the_ring_has_whole_stacks() -> Outcome {
    let sandbox = with_workload()?;
    let workload = start_blocked(&sandbox, "crowd 300", 301);
    let samples = sandbox.record(&format!("--off-cpu --duration 2 -p {}", workload.pid()));
    samples.assert_whole(100.0);
    assert_eq!(samples.through("stands_by").total(), 300, "{samples}");
    Ok(())
}

fn a_thread_that_is_running_adds_up_too() -> Outcome {
    let sandbox = with_workload()?;
    let workload = sandbox.command("./waits").arg("spin").start();
    sandbox.record(&format!("--wall -F 19 --duration 1 -p {}", workload.pid()));
    let stacks = times(&sandbox, "");
    assert_within(3.0, stacks.total(), duration(&sandbox), &stacks);
    stacks.assert_through("main;compute_until", 80.0);
    Ok(())
}
