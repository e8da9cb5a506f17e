//! HotSpot, with its default flags.

use std::fs;

use super::managed::{
    CONTAINER, as_service, assert_at_line, assert_crashes_in, assert_three_to_one, attach, during,
    line_of, program, warm,
};
use crate::support::{
    CommandExt, Outcome, Sandbox, Skip, Test, by_speed, compiled_by, need, tests, workload_source,
};

const WORKER: &str = "a-worker-with-a-long-name";

pub fn tests() -> Vec<Test> {
    tests![
        a_running_jvm_has_inlined_calls_lines_and_thread_names,
        each_compiler_and_the_interpreter_have_whole_stacks,
        a_launched_jvm_is_left_alone_and_keeps_its_names,
        each_collector_is_told_apart_from_the_program,
        unloaded_code_never_takes_the_name_of_its_successor,
        a_deadlock_that_began_earlier_has_its_lines,
        a_virtual_thread_has_its_own_frames,
        a_jvm_in_a_container_has_names_in_the_service,
        a_traced_call_has_java_frames,
        a_crash_has_java_frames,
        stacks_are_whole_while_exceptions_fly,
    ]
}

/// Also gives the JVM.
fn with_classes() -> Result<(Sandbox, String), Skip> {
    let java = program("PROFILER_TEST_JAVA", "java")?;
    let classes = compiled_by("Hot.java", "javac --release 8 -Xlint:-options", "-d")?;
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp '{}'/*.class .", classes.display()));
    sandbox.install(workload_source("Hot.java"), "Hot.java");
    Ok((sandbox, java))
}

fn has_flag(sandbox: &Sandbox, java: &str, flag: &str) -> bool {
    let output = sandbox.command(java).args([flag, "-version"]).output();
    output.unwrap().status.success()
}

fn a_running_jvm_has_inlined_calls_lines_and_thread_names() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let workload = warm(&sandbox, &format!("{java} Hot 600000"));
    let stacks = attach(&sandbox, &workload, "-F 4999 --duration 1");
    stacks.assert_whole(99.0);
    let stacks = stacks.of_comm(WORKER);
    stacks.assert_through("java.lang.Thread.run", 99.0);
    stacks.assert_through("Hot$$Lambda.run;Hot.split", 99.0);
    assert_three_to_one(
        &stacks,
        "Hot.split;Hot.heavy;Hot.leaf",
        "Hot.split;Hot.light;Hot.leaf",
    );
    assert_at_line(&sandbox, "Hot.leaf", "Hot.java", "the hot line");
    let annotated = sandbox.profiler("annotate -s Hot.leaf").succeeds();
    assert!(annotated.stdout.contains("the hot line"), "{annotated:#?}");

    let printed = workload.printed();
    assert_eq!((&*printed.stdout, &*printed.stderr), ("ready\n", ""));
    for file in ["perf-PID.map", ".java_pidPID", ".attach_pidPID"] {
        let file = file.replace("PID", &workload.pid().to_string());
        assert!(!fs::exists(format!("/tmp/{file}")).unwrap(), "{file}");
    }
    Ok(())
}

fn each_compiler_and_the_interpreter_have_whole_stacks() -> Outcome {
    let (sandbox, java) = with_classes()?;
    for flag in ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-Inline"] {
        let workload = warm(&sandbox, &format!("{java} {flag} Hot 600000"));
        let stacks = attach(
            &sandbox,
            &workload,
            by_speed("-F 4999 --duration 0.3", "-F 499 --duration 1"),
        )
        .of_comm(WORKER);
        stacks.assert_through("Hot.split;Hot.heavy;Hot.leaf", 65.0);
        stacks.assert_whole(99.5);
    }
    Ok(())
}

fn a_launched_jvm_is_left_alone_and_keeps_its_names() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let line = format!("record -- {java} Hot {}", by_speed(500, 3000));
    let ran = sandbox.profiler(&line).succeeds();
    assert!(ran.stdout == "ready\n" && !ran.stderr.contains("Picked up"));
    ran.says(&["Runtime's own work:", "% compilation"]);
    let stacks = sandbox.folded().of_comm(WORKER);
    stacks.assert_through("Hot.split", 90.0);
    Ok(())
}

fn each_collector_is_told_apart_from_the_program() -> Outcome {
    let (sandbox, java) = with_classes()?;
    for collector in ["G1", "Parallel", "Serial", "Z"] {
        let flag = format!("-XX:+Use{collector}GC");
        // JDK 8 has no ZGC, and JDK 11 takes it for an experiment.
        if collector == "Z" && !has_flag(&sandbox, &java, &flag) {
            continue;
        }
        let workload = warm(
            &sandbox,
            &format!(
                "{java} {flag} -Xmx{}m Hot 600000 garbage",
                by_speed(400, 150)
            ),
        );
        let stacks = attach(
            &sandbox,
            &workload,
            by_speed("--duration 0.7", "-F 299 --duration 3"),
        );
        stacks.assert_whole(99.0);
        // ZGC can leave a thread's name where only its own barriers find it.
        let is_worker = |stack: &[String]| stack[0].starts_with(&WORKER[..15]);
        let (collecting, working) = (during(&sandbox, "collection"), stacks.only(is_worker));
        working.assert_through("Hot.garbage", 95.0);
        let others = stacks.only(|stack| !is_worker(stack));
        assert!(others.percent(&collecting) > 50.0, "{collector}:\n{others}");
        assert!(working.percent(&collecting.only(is_worker)) < 20.0);
    }
    Ok(())
}

fn unloaded_code_never_takes_the_name_of_its_successor() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let workload = warm(&sandbox, &format!("{java} -Xmx64m Hot 600000 unload"));
    let stacks = attach(&sandbox, &workload, "--duration 1.5").of_comm(WORKER);
    for (caller, own, other) in [("B", "B", "C"), ("C", "C", "B")] {
        let calls = stacks.through(&format!("Hot.call{caller}"));
        calls.assert_through(&format!("Hot$Guest{own}.applyAsLong"), 50.0);
        let wrong = calls.through(&format!("Hot$Guest{other}.applyAsLong"));
        assert_eq!(wrong.total(), 0, "{wrong}");
    }
    Ok(())
}

fn a_deadlock_that_began_earlier_has_its_lines() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let workload = warm(&sandbox, &format!("{java} Hot 600000 deadlock"));
    let stacks = attach(&sandbox, &workload, "--wall --duration 0.3");
    stacks.assert_whole(100.0);
    // A thread that waits for a monitor wakes now and then, too briefly to be sampled.
    let sampled = stacks.only(|stack| stack != [WORKER, "[running]"]);
    sampled
        .of_comm(WORKER)
        .assert_through("Hot.takeBoth", 100.0);
    stacks
        .of_comm("java")
        .assert_through("Hot.main;java.lang.Thread.join", 40.0);
    let mut sleeping =
        sandbox.profiler("export --label activity=collection --label state=sleeping");
    sleeping.exits_with(1).says(&["no samples"]);
    assert_at_line(&sandbox, "Hot.takeBoth", "Hot.java", "the stuck line");
    Ok(())
}

fn a_virtual_thread_has_its_own_frames() -> Outcome {
    let (sandbox, mut java) = with_classes()?;
    let is_chosen = std::env::var_os("PROFILER_TEST_JAVA").is_some();
    if !is_chosen {
        java = need::installed("jdk-25/bin/java")?;
    } else if !has_flag(&sandbox, &java, "-XX:LockingMode=1") {
        return Err(Skip::Unobtainable("JDK 21 or later".into()));
    }
    let workload = warm(&sandbox, &format!("{java} Hot 600000 virtual"));
    let stacks = attach(&sandbox, &workload, "--duration 0.5");
    let own = stacks.through("Hot.afterParking;Hot.split");
    assert!(stacks.percent(&own) > 80.0, "{stacks}");
    Ok(())
}

fn a_jvm_in_a_container_has_names_in_the_service() -> Outcome {
    need::tools(&["setpriv", "unshare"])?;
    let (sandbox, java) = with_classes()?;
    sandbox.write("container", CONTAINER);
    let workload = warm(&sandbox, &format!("sh container {java} Hot 600000"));
    let stacks = as_service(&sandbox, &workload).of_comm(WORKER);
    stacks.assert_through("Hot.split", 99.0);
    assert_eq!(workload.printed().stdout, "ready\n");
    Ok(())
}

fn a_traced_call_has_java_frames() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let line = format!(
        "trace syscalls -e write --stacks -- {java} Hot {}",
        by_speed(600, 5000)
    );
    let caller = format!(
        "Hot.main at Hot.java:{}",
        line_of(&sandbox, "Hot.java", "\"ready\"")
    );
    (sandbox.profiler(&line).succeeds()).says(&["java.io.PrintStream.println", &caller]);
    Ok(())
}

fn a_crash_has_java_frames() -> Outcome {
    let (sandbox, java) = with_classes()?;
    assert_crashes_in(
        &sandbox,
        &format!("{java} Hot 0 crash"),
        "Hot.crash",
        "Hot.java",
    );
    Ok(())
}

fn stacks_are_whole_while_exceptions_fly() -> Outcome {
    let (sandbox, java) = with_classes()?;
    let workload = warm(&sandbox, &format!("{java} Hot 600000 exceptions"));
    let stacks = attach(&sandbox, &workload, "-F 4999 --duration 0.5").of_comm(WORKER);
    stacks.assert_through("Hot.exceptions", 98.0);
    Ok(())
}
