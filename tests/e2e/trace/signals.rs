//! `trace signals`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{json_lines, with};
use crate::support::{CommandExt, Outcome, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_raised_signal_is_a_line_and_a_recorded_stack,
        a_crash_shows_its_backtrace_with_source_lines,
        a_stack_overflow_shows_the_recursion,
        a_fatal_signal_is_one_line_with_its_true_name_and_sender,
        a_plain_exit_is_no_signal,
        every_way_of_sending_shows_once,
        signals_that_are_not_delivered_say_why,
        only_a_stopped_process_is_continued,
    ]
}

fn pick(lines: &[Value], keys: &[&str]) -> Value {
    let picked = |line: &Value| keys.iter().map(|key| line[key].clone()).collect::<Value>();
    lines.iter().map(picked).collect()
}

fn each_raised_signal_is_a_line_and_a_recorded_stack() -> Outcome {
    let sandbox = with("signalled")?;
    let words = "trace signals --signal USR1 --json -o profile.pb.gz -- ./signalled raise 1000";
    let lines = json_lines(&sandbox.profiler(words).succeeds());
    assert_eq!(lines.len(), 1000);
    for line in &lines {
        assert_eq!(
            (&line["signal"], &line["name"]),
            (&json!(10), &json!("SIGUSR1"))
        );
        assert_eq!(line["sender_pid"], line["pid"]);
        assert_eq!(line["stack"][0], "_start");
        assert!(
            line["stack"]
                .as_array()
                .unwrap()
                .contains(&json!("raise_often"))
        );
    }
    assert_eq!(
        sandbox.folded().through("main;raise_often").whole().total(),
        1000
    );
    Ok(())
}

fn a_crash_shows_its_backtrace_with_source_lines() -> Outcome {
    let sandbox = with("signalled")?;
    let mut source = include_str!("../../workloads/signalled.c").lines();
    let line = 1 + source
        .position(|line| line.contains("the faulting line"))
        .unwrap();
    let ran = sandbox
        .profiler("trace signals -- ./signalled crash")
        .exits_with(139);
    let place = format!("signalled.c:{line}\n    #1  main at ");
    ran.says(&[
        "SIGSEGV (SEGV_MAPERR) at 0x10: crashed\n    #0  crash at ",
        &place,
    ]);
    assert_eq!(ran.stderr.matches("SIG").count(), 1, "{ran:#?}");
    Ok(())
}

fn a_stack_overflow_shows_the_recursion() -> Outcome {
    let sandbox = with("signalled")?;
    for way in ["overflow", "overflow-thread"] {
        let words = format!("trace signals --json -- ./signalled {way}");
        let lines = json_lines(&sandbox.profiler(&words).exits_with(139));
        let frames = lines[0]["stack"].as_array().unwrap().iter();
        assert!(frames.filter(|&frame| frame == "overflow").count() > 1000);
    }
    Ok(())
}

fn a_fatal_signal_is_one_line_with_its_true_name_and_sender() -> Outcome {
    let sandbox = with("signalled")?;
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut target = sandbox.command("./signalled").arg("rest").start();
        target.await_phrase("ready");
        let mut trace = sandbox
            .profiler(&format!("trace signals --json -p {}", target.pid()))
            .start();
        trace.await_phrase("Tracing");
        target.signal(signal);
        let lines = json_lines(&trace.finish());
        assert_eq!(
            pick(&lines, &["name", "disposition", "tid", "sender_pid"]),
            json!([[signal.as_str(), "killed", target.pid(), std::process::id()]])
        );
    }
    Ok(())
}

fn a_plain_exit_is_no_signal() -> Outcome {
    let ran = with("signalled")?
        .profiler("trace signals -- ./signalled exit")
        .succeeds();
    assert!(!ran.says(&[" 0 events"]).stderr.contains("SIG"));
    Ok(())
}

fn every_way_of_sending_shows_once() -> Outcome {
    let ran = with("signalled")?
        .profiler("trace signals --json -- ./signalled send")
        .succeeds();
    let mut lines = json_lines(&ran);
    lines.sort_by_key(|line| line["signal"].as_u64());
    let (parent, child) = (&lines[0]["pid"], &lines[1]["pid"]);
    ran.says(&[&format!("{parent} to {child}\n")]);
    assert_eq!(
        pick(
            &lines,
            &["name", "code", "pid", "sender_pid", "sender_comm"]
        ),
        json!([
            ["SIGCHLD", "CLD_EXITED", parent, child, "signalled"],
            ["SIGRTMIN", "SI_USER", child, parent, "signalled"],
            ["SIGRTMIN+1", "SI_QUEUE", child, parent, "signalled"],
            ["SIGRTMIN+2", "SI_TKILL", child, parent, "signalled"],
            ["SIGRTMIN+3", "SI_USER", child, parent, "signalled"],
        ])
    );
    Ok(())
}

fn signals_that_are_not_delivered_say_why() -> Outcome {
    let sandbox = with("signalled")?;
    let ran = sandbox
        .profiler("trace signals --json -- ./signalled avoid")
        .succeeds();
    assert_eq!(
        pick(&json_lines(&ran), &["name", "disposition"]),
        json!([
            ["SIGUSR1", "ignored"],
            ["SIGUSR2", "blocked"],
            ["SIGUSR2", "merged"]
        ])
    );
    let summary = sandbox
        .profiler("trace signals -s -- ./signalled avoid")
        .succeeds();
    summary.says(&["1  signalled  SIGUSR2 blocked"]);
    Ok(())
}

fn only_a_stopped_process_is_continued() -> Outcome {
    let script = "kill -CONT $$
        (until grep -q '^State:.T' /proc/$$/status; do :; done; kill -CONT $$) &
        kill -STOP $$; wait";
    let sandbox = with("signalled")?;
    let mut trace = sandbox.profiler("trace signals --signal STOP,CONT --json -- sh -c");
    assert_eq!(
        pick(
            &json_lines(&trace.arg(script).succeeds()),
            &["name", "disposition"]
        ),
        json!([
            ["SIGCONT", "ignored"],
            ["SIGSTOP", "stopped"],
            ["SIGCONT", "continued"]
        ])
    );
    Ok(())
}
