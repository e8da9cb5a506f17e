//! The path for kernels before 6.1. A newer one is made to take it too.

use std::{fs, process::Command};

use crate::support::{CommandExt, Folded, Outcome, PROFILER, Sandbox, Test, need, tests};

const BTF: &str = "/sys/kernel/btf/vmlinux";

pub fn tests() -> Vec<Test> {
    tests![
        stacks_are_whole_and_the_cost_is_stated,
        a_target_that_shares_our_cpu_is_not_given_our_time,
        the_daemon_stores_samples_and_crashes,
        system_calls_are_exact,
        top_and_stat_work,
        a_new_program_has_no_frame_of_the_old,
        maple_trees_need_not_hold_the_mappings,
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

/// The kernel's BTF, and after it `struct maple_range_64 { slot; }`.
fn types_with_maple_trees() -> Vec<u8> {
    const STRUCT_OF_ONE: u32 = 4 << 24 | 1;
    let old = fs::read(BTF).unwrap();
    let word = |at: usize| u32::from_ne_bytes(old[at..][..4].try_into().unwrap());
    let (header, types, strings) = (word(4), word(12), word(20));
    let (names, added) = (
        b"maple_range_64\0slot\0",
        [strings, STRUCT_OF_ONE, 8, strings + 15, 1, 0],
    );
    let (before, after) = old.split_at((header + types) as usize);
    let mut new = [
        before,
        added.map(u32::to_ne_bytes).as_flattened(),
        after,
        names,
    ]
    .concat();
    for (at, value) in [
        (12, types + 24),
        (16, types + 24),
        (20, strings + names.len() as u32),
    ] {
        new[at..][..4].copy_from_slice(&value.to_ne_bytes());
    }
    new
}

/// This makes Linux 5.10 look like RHEL 9.4. On 6.1 and later it only shows that a second type of
/// the same name does no harm.
fn maple_trees_need_not_hold_the_mappings() -> Outcome {
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    sandbox.write("types", types_with_maple_trees());
    sandbox.write(
        "job",
        format!("mount --bind types {BTF}; {PROFILER} record -- ./chain 600"),
    );
    sandbox.shell("unshare -m sh -e job");
    sandbox
        .folded()
        .assert_through("main;outer;inner;leaf", 50.0);
    Ok(())
}

fn a_target_that_shares_our_cpu_is_not_given_our_time() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2")?;
    let mut pinned = sandbox.command("taskset");
    pinned
        .env("PROFILER_AS_OLD_KERNEL", "1")
        .args(["-c", "0", PROFILER]);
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

/// `execve` renames the task when the memory is the new program's, and the registers the old one's.
fn a_new_program_has_no_frame_of_the_old() -> Outcome {
    need::root()?;
    let sandbox = Sandbox::new();
    profiler(&sandbox, "record -e task:task_rename -- env env env true").succeeds();
    let stacks = sandbox.folded();
    let has_user_side = |stack: &[String]| stack[1..].iter().any(|it| !it.ends_with("_[k]"));
    assert!(
        stacks.total() >= 3 && stacks.only(has_user_side).total() == 0,
        "{stacks}"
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
