//! `profiler record -e`.

use super::{breakpoint, with_counted};
use crate::support::{CommandExt, Folded, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_page_touched_is_a_fault_in_the_function_that_touched_it,
        a_period_weights_each_sample,
        breakpoints_and_uprobes_have_whole_stacks,
        a_glob_records_its_tracepoints_apart,
    ]
}

/// The stacks of one event of the recording, weighted by its count.
fn stacks_of(sandbox: &Sandbox, event: &str) -> Folded {
    let mut export = sandbox.profiler(&format!("export --format folded --event {event}"));
    Folded::parse(&export.succeeds().stdout)
}

fn each_page_touched_is_a_fault_in_the_function_that_touched_it() -> Outcome {
    need::root()?;
    let stacks = with_counted()?.record("-e page-faults -c 1 -- ./counted pages 20000");
    let own = stacks.only(|stack| stack.ends_with(&["main".into(), "touch_pages".into()]));
    assert_eq!(own.whole().total(), 20_000, "{stacks}");
    Ok(())
}

fn a_period_weights_each_sample() -> Outcome {
    need::root()?;
    let sandbox = with_counted()?;
    let event = "syscalls:sys_enter_getppid";
    let samples = sandbox.record(&format!("-e {event} -c 100 -- ./counted calls 20000"));
    let calls = stacks_of(&sandbox, event)
        .through("main;make_calls")
        .total();
    assert_eq!(calls, samples.total() * 100);
    // Each CPU that the program ran on keeps a remainder.
    assert!(calls.abs_diff(20_000) <= 1_000, "{calls}");
    Ok(())
}

fn breakpoints_and_uprobes_have_whole_stacks() -> Outcome {
    need::root()?;
    need::tools(&["nm"])?;
    let sandbox = with_counted()?;
    let events = [breakpoint(&sandbox), "uprobe:./counted:write_once".into()];
    sandbox.record(&format!(
        "-e {} -c 1 -- ./counted writes 500",
        events.join(",")
    ));
    for event in events {
        let stacks = stacks_of(&sandbox, &event);
        let expected = stacks.through("main;write_watched;write_once").whole();
        assert_eq!(expected.total(), 500, "{event}:\n{stacks}");
    }
    Ok(())
}

fn a_glob_records_its_tracepoints_apart() -> Outcome {
    need::root()?;
    let sandbox = with_counted()?;
    let words = "record -e syscalls:sys_*_getppid,faults:u -c 1 -- ./counted threads 100";
    sandbox.profiler(words).succeeds();
    for event in ["syscalls:sys_enter_getppid", "syscalls:sys_exit_getppid"] {
        let stacks = stacks_of(&sandbox, event);
        assert_eq!(
            (stacks.total(), stacks.through("make_calls").total()),
            (300, 300),
            "{stacks}"
        );
    }
    Ok(())
}
