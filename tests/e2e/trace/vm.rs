//! Kernel functions, which Debian's kernel lets us probe.

use super::with;
use crate::support::{CommandExt, Folded, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![kprobes_count_each_call, fentry_stands_in_for_kprobes]
}

const RECORD: &str = "record -e kprobe:__task_pid_nr_ns -e kprobe:vfs_write -- ./counted calls 300";

fn kprobes_count_each_call() -> Outcome {
    let sandbox = with("counted")?;
    need::vm()?;
    sandbox.profiler(RECORD).succeeds();
    assert_each_call_ends_in_the_function(&sandbox);
    Ok(())
}

fn fentry_stands_in_for_kprobes() -> Outcome {
    let sandbox = with("counted")?;
    need::vm()?;
    let hide = "mount -t tmpfs none /sys/bus/event_source/devices/kprobe";
    let script = format!("{hide}; {} {RECORD}", crate::support::PROFILER);
    let mut unshare = sandbox.command("unshare");
    unshare.args(["-m", "sh", "-ec", &script]).succeeds();
    assert_each_call_ends_in_the_function(&sandbox);
    Ok(())
}

fn assert_each_call_ends_in_the_function(sandbox: &Sandbox) {
    let mut export = sandbox.profiler("export --format folded --event kprobe:__task_pid_nr_ns");
    let stacks = Folded::parse(&export.succeeds().stdout).through("main;make_calls");
    let right = stacks.only(|stack| stack.last().unwrap() == "__task_pid_nr_ns_[k]");
    assert_eq!(right.whole().total(), 300, "{stacks}");
}
