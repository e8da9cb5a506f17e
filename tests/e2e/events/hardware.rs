//! Hardware counters where the machine has them, and the explanations where it has not.

use super::{perf_stat, stat};
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, harness::Skip, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        instructions_agree_with_perf,
        a_walk_by_columns_misses_the_cache,
        without_counters_a_clock_stands_in_for_cycles,
        without_counters_other_events_are_explained,
    ]
}

/// A sandbox with `matrix`, if perf's finding `event` is `wanted`.
fn with_matrix(event: &str, wanted: bool) -> Result<Sandbox, Skip> {
    need::root()?;
    need::tools(&["perf", "unshare"])?;
    let sandbox = Sandbox::new();
    let count = perf_stat(&sandbox, &format!("-e {event} true"));
    if wanted && count.is_none_or(|count| count == 0) || !wanted && count.is_some() {
        let having = if wanted { "with" } else { "without" };
        return Err(Skip::Unobtainable(format!(
            "a machine {having} a counter of {event}"
        )));
    }
    sandbox.install(compile("matrix.c", "gcc -O2 -g")?, "matrix");
    Ok(sandbox)
}

fn instructions_agree_with_perf() -> Outcome {
    let sandbox = with_matrix("instructions", true)?;
    let words = "-e instructions:u -- ./matrix rows";
    let ours: u64 = stat(&sandbox, words).values().sum();
    let perfs = perf_stat(&sandbox, words).unwrap();
    assert!(ours.abs_diff(perfs) < perfs / 10, "{ours} against {perfs}");
    Ok(())
}

fn a_walk_by_columns_misses_the_cache() -> Outcome {
    let sandbox = with_matrix("cache-misses", true)?;
    let misses = |walk| -> u64 {
        stat(&sandbox, &format!("-e cache-misses:u -- ./matrix {walk}"))
            .values()
            .sum()
    };
    let (by_rows, by_columns) = (misses("rows"), misses("columns"));
    assert!(by_columns > by_rows, "{by_columns} against {by_rows}");
    let stacks = sandbox.record("-e cache-misses:u -- ./matrix rows columns");
    let samples = |function| stacks.through(function).whole().total();
    assert!(
        samples("main;by_columns") > samples("main;by_rows"),
        "{stacks}"
    );
    Ok(())
}

fn without_counters_a_clock_stands_in_for_cycles() -> Outcome {
    let sandbox = with_matrix("cycles", false)?;
    let ran = sandbox
        .profiler("record -e cycles:pp -- ./matrix columns")
        .succeeds();
    ran.says(&["sampling cpu-clock instead of cycles:pp"]);
    assert!(sandbox.folded().through("main;by_columns").total() > 0);
    Ok(())
}

fn without_counters_other_events_are_explained() -> Outcome {
    let sandbox = with_matrix("cycles", false)?;
    let ran = sandbox
        .profiler("record -e cache-misses -- true")
        .exits_with(1);
    ran.says(&["cannot sample cache-misses", "no PMU", "cpu-clock"]);
    let ran = sandbox
        .profiler("stat --json -e cycles,cs -- true")
        .succeeds();
    let events = &ran.says(&["no PMU"]).json()["events"];
    assert!(
        events[0]["count"].is_null() && events[1]["count"].is_u64(),
        "{events}"
    );
    Ok(())
}
