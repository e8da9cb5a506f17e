//! The path for kernels before 6.1. A newer one is made to take it too.

use std::process::Command;

use crate::support::{CommandExt, Folded, Outcome, Sandbox, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        stacks_are_whole_and_the_cost_is_stated,
        a_target_that_shares_our_cpu_is_not_given_our_time,
        the_daemon_stores_samples_and_crashes,
        system_calls_are_exact,
        top_and_stat_work,
        the_rest_is_refused_before_the_command_runs
    ]
}

fn profiler(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.profiler(words);
    command.env("PROFILER_AS_OLD_KERNEL", "1");
    command
}

fn stacks_are_whole_and_the_cost_is_stated() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2 -fomit-frame-pointer")?;
    let ran = profiler(
        &sandbox,
        "record -e cpu-clock,page-faults -- ./recursion 900 300",
    )
    .succeeds();
    ran.says(&["lacks bpf_loop", "unwound outside it"]);
    sandbox
        .folded()
        .through("spin")
        .assert_through(&format!("main;{}spin", "descend;".repeat(900)), 100.0);
    let faults = sandbox
        .profiler("export --format folded --event page-faults")
        .succeeds();
    Folded::parse(&faults.stdout).assert_whole(99.0);
    Ok(())
}

fn a_target_that_shares_our_cpu_is_not_given_our_time() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2")?;
    let mut pinned = sandbox.command("taskset");
    pinned
        .env("PROFILER_AS_OLD_KERNEL", "1")
        .args(["-c", "0", crate::support::PROFILER]);
    pinned
        .args("record -- ./recursion 900 600".split(' '))
        .succeeds();
    let samples = sandbox.folded().through("spin").total();
    assert!(samples < 720, "{samples} samples for 600 ms");
    Ok(())
}

fn the_daemon_stores_samples_and_crashes() -> Outcome {
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    sandbox.write("job", "ulimit -c 0; ./chain 300; kill -SEGV $$");
    profiler(&sandbox, "daemon --store store -F 199 -- sh job").exits_with(128 + libc::SIGSEGV);
    let stored = |words| {
        Folded::parse(
            &sandbox
                .profiler(&format!("export --format folded {words} store"))
                .succeeds()
                .stdout,
        )
    };
    stored("--samples")
        .through("leaf")
        .assert_through("main;outer;inner;leaf", 100.0);
    assert_eq!(stored("--event crash").whole().total(), 1);
    Ok(())
}

fn top_and_stat_work() -> Outcome {
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    let top = profiler(&sandbox, "top --stdio -- ./chain 1500").succeeds();
    top.says(&["leaf"]);
    let stat = profiler(&sandbox, "stat -e page-faults -- ./chain 1").succeeds();
    stat.says(&["page-faults"]);
    Ok(())
}

fn system_calls_are_exact() -> Outcome {
    let sandbox = Sandbox::with("caller.c", "gcc -O2 -pthread")?;
    let ran = profiler(
        &sandbox,
        "trace syscalls --syscall getpgid --stacks --json ./caller many 90",
    )
    .succeeds();
    assert_eq!(
        ran.stdout
            .lines()
            .filter(|it| it.contains("getpgid") && it.contains("\"main\""))
            .count(),
        90,
        "{ran:?}"
    );
    Ok(())
}

fn the_rest_is_refused_before_the_command_runs() -> Outcome {
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    for words in [
        "record --wall",
        "record --alloc",
        "record --growth",
        "why",
        "calls -f libc:malloc",
        "record -e uprobe:libc:malloc",
    ] {
        let ran = profiler(&sandbox, &format!("{words} -- touch ran")).exits_with(1);
        ran.says(&["this kernel lacks bpf_loop", "Linux 6.1"]);
        assert!(!sandbox.path("ran").exists(), "{words}");
    }
    Ok(())
}
