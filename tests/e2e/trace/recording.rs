//! `record -e` with tracepoints and probes.

use std::fs;

use nix::sys::signal::Signal;

use super::with;
use crate::support::{CommandExt, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_tracepoint_is_counted_exactly_and_perf_still_sees_it,
        a_period_takes_one_in_n_and_weighs_it,
        a_glob_gives_each_tracepoint_its_own_count,
        a_uprobe_follows_threads_and_descendants,
        a_uprobe_stays_out_of_other_processes,
        the_uprobe_of_a_killed_profiler_is_cleared_by_the_next,
        a_kernel_function_is_probed_or_refused_with_the_reason,
    ]
}

fn a_tracepoint_is_counted_exactly_and_perf_still_sees_it() -> Outcome {
    let sandbox = with("counted")?;
    need::tools(&["perf", "unshare"])?;
    // perf needs tracefs, and would leave it mounted.
    let perf = "perf stat -x, -o perf.csv -e syscalls:sys_enter_getppid ./counted calls 5000";
    let script = format!("mount -t tracefs none /sys/kernel/tracing; {perf}");
    let mut record = sandbox.profiler("record -e syscalls:sys_enter_getppid -- unshare -m sh -c");
    record.arg(script).succeeds();

    let stacks = sandbox.folded().of_comm("counted");
    assert_eq!(stacks.through("main;make_calls").whole().total(), 5000);
    assert!(!stacks.to_string().contains("bpf_"), "{stacks}");
    let counts = fs::read_to_string(sandbox.path("perf.csv")).unwrap();
    assert!(counts.contains("\n5000,"), "{counts}");
    Ok(())
}

fn a_period_takes_one_in_n_and_weighs_it() -> Outcome {
    let sandbox = with("counted")?;
    sandbox.record("-e syscalls:sys_enter_getppid -c 100 -- ./counted threads 1000");
    let report = sandbox.profiler("report --json").succeeds().json();
    assert_eq!(
        (&report["samples"], &report["total"]),
        (&30.into(), &3000.into())
    );
    Ok(())
}

fn a_glob_gives_each_tracepoint_its_own_count() -> Outcome {
    let sandbox = with("counted")?;
    let record = "record -e syscalls:sys_*_getppid -- ./counted calls 70";
    sandbox.profiler(record).succeeds();
    for edge in ["enter", "exit"] {
        let report = format!("report --json --event syscalls:sys_{edge}_getppid");
        assert_eq!(sandbox.profiler(&report).succeeds().json()["total"], 70);
    }
    Ok(())
}

fn a_uprobe_follows_threads_and_descendants() -> Outcome {
    let sandbox = with("family")?;
    let mut record = sandbox.profiler("record -e uprobe:./family:probed -- sh -c");
    record.arg("./family 100; ./family 10").succeeds();
    let stacks = sandbox.folded();
    assert_eq!(
        stacks.through("call_often;probed").whole().total(),
        660,
        "{stacks}"
    );
    Ok(())
}

fn a_uprobe_stays_out_of_other_processes() -> Outcome {
    let sandbox = with("family")?;
    let [target, bystander] = [(); 2].map(|()| {
        let mut running = sandbox.command("./family").start();
        running.await_phrase("ready");
        running
    });
    let record = format!("record -e uprobe:./family:probed -p {}", target.pid());
    let mut record = sandbox.profiler(&record).start();
    record.await_phrase("Recording");
    let [bystander, target] = [bystander, target].map(|running| {
        running.signal(Signal::SIGUSR1);
        running.finish().stdout
    });
    let pid = record.pid();
    record.finish();

    assert!(!has_defined_a_uprobe(&sandbox, pid));
    assert_eq!(target, "ready\nprobed\n");
    assert_eq!(bystander, "ready\nuntouched\n");
    Ok(())
}

fn a_kernel_function_is_probed_or_refused_with_the_reason() -> Outcome {
    let sandbox = with("counted")?;
    let words = "record -e kprobe:__task_pid_nr_ns -- ./counted calls 300";
    let ran = sandbox.profiler(words).start().finish();
    if ran.status == Some(0) {
        assert_eq!(sandbox.folded().through("main;make_calls").total(), 300);
    } else {
        ran.says(&[
            "no kprobes",
            "refuses an fentry",
            "profiler list tracepoint",
        ]);
    }
    Ok(())
}

fn the_uprobe_of_a_killed_profiler_is_cleared_by_the_next() -> Outcome {
    let sandbox = with("family")?;
    let mut record = sandbox
        .profiler("record -e uprobe:./family:probed -- ./family")
        .start();
    record.await_phrase("ready");
    let pid = record.pid();
    assert!(has_defined_a_uprobe(&sandbox, pid));
    drop(record);
    sandbox.record("-e uprobe:./family:probed -- ./family 1");
    assert!(!has_defined_a_uprobe(&sandbox, pid));
    Ok(())
}

fn has_defined_a_uprobe(sandbox: &Sandbox, pid: u32) -> bool {
    let look = "mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/uprobe_events";
    let defined = sandbox
        .command("unshare")
        .args(["-m", "sh", "-c", look])
        .succeeds();
    defined.stdout.contains(&format!("profiler/p{pid}_"))
}
