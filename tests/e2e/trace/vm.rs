//! Kernel functions, which Debian's kernel lets us probe.

use super::with;
use crate::support::{CommandExt, Folded, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        kprobes_count_each_call,
        fentry_stands_in_for_kprobes,
        a_new_program_has_no_frame_of_the_old
    ]
}

const RECORD: &str = "record -e kprobe:__task_pid_nr_ns -e kprobe:vfs_write -- ./counted calls 300";

fn kprobes_count_each_call() -> Outcome {
    let sandbox = with("counted")?;
    need::vm()?;
    sandbox.profiler(RECORD).succeeds();
    assert_each_call_ends_in_the_function(&sandbox);
    Ok(())
}

/// There the memory is already the new program's, and the registers are still the old one's.
fn a_new_program_has_no_frame_of_the_old() -> Outcome {
    need::vm()?;
    let stacks = Sandbox::new().record("-e kprobe:finalize_exec -- env env env true");
    let has_user_side = |stack: &[String]| stack[1..].iter().any(|it| !it.ends_with("_[k]"));
    assert!(
        stacks.total() >= 3 && stacks.only(has_user_side).total() == 0,
        "{stacks}"
    );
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
