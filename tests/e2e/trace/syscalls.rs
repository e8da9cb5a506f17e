//! `trace syscalls`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{assert_prints, json_lines, with};
use crate::support::{CommandExt, Outcome, PROFILER, Ran, Test, need, tests, wait_until};

pub fn tests() -> Vec<Test> {
    tests![
        three_million_calls_are_counted_exactly,
        the_summary_agrees_with_strace,
        arguments_and_results_are_decoded,
        filters_leave_only_what_was_asked_for,
        a_32_bit_call_does_not_take_a_native_name,
        stacks_are_shown_and_recorded,
        a_long_trace_is_recorded_whole,
        under_a_flood_each_call_is_a_line_or_a_counted_loss,
        an_interrupt_ends_a_flood_with_whole_lines,
        an_interrupt_does_not_wait_for_a_stalled_reader,
        a_closed_pipe_costs_neither_the_recording_nor_the_status,
        an_interrupted_sleep_is_not_shown_with_the_time_that_was_left,
    ]
}

fn row<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let mut rows = summary["syscalls"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or(&Value::Null)
}

fn names(ran: &Ran) -> Value {
    json_lines(ran)
        .iter()
        .map(|line| line["name"].clone())
        .collect()
}

fn three_million_calls_are_counted_exactly() -> Outcome {
    let words = "trace syscalls --summary --json -- ./caller many 3000000";
    let summary = with("caller")?.profiler(words).succeeds().json();
    let row = row(&summary, "getpgid");
    assert_eq!(summary["losses"], json!({}));
    assert_eq!(
        (&row["calls"], &row["errors"]),
        (&json!(3_000_000), &json!(1_000_000))
    );
    let times = ["p50_ns", "p99_ns", "max_ns", "total_ns"].map(|key| row[key].as_u64().unwrap());
    assert!(times[0] > 0 && times.is_sorted(), "{row}");
    let bars = row["histogram"].as_array().unwrap().iter();
    assert_eq!(
        bars.map(|bar| bar["calls"].as_u64().unwrap()).sum::<u64>(),
        3_000_000
    );
    Ok(())
}

fn the_summary_agrees_with_strace() -> Outcome {
    let sandbox = with("caller")?;
    need::tools(&["strace"])?;
    // How often the loader trims a mapping depends on its address, where pages are smaller than its alignment.
    let unrandomised =
        |tracer: &str| sandbox.shell(&format!("setarch -R {tracer} -- env ./caller many 300"));
    unrandomised("strace -c -U name,calls,errors -o counts");
    let summary = unrandomised(&format!("{PROFILER} trace syscalls -s --json")).json();
    let counts = fs::read_to_string(sandbox.path("counts")).unwrap();
    let rows = counts
        .lines()
        .skip(2)
        .take_while(|line| !line.starts_with('-'));
    for line in rows.clone() {
        let words: Vec<_> = line.split_whitespace().chain(["0"]).collect();
        let ours = row(&summary, words[0]);
        assert_eq!(
            [ours["calls"].to_string(), ours["errors"].to_string()],
            words[1..3],
            "{line}"
        );
    }
    // strace leaves out the call that never returns.
    assert_eq!(row(&summary, "exit_group")["calls"], 1);
    assert_eq!(
        summary["syscalls"].as_array().unwrap().len(),
        rows.count() + 1
    );
    Ok(())
}

fn arguments_and_results_are_decoded() -> Outcome {
    let ran = with("caller")?
        .profiler("trace syscalls -- ./caller varied")
        .succeeds();
    ran.says(&[
        r#"execve("./caller", ["./caller", "varied"], 0x"#,
        r#"openat(AT_FDCWD, "no\u{1b}such", O_RDONLY|O_CLOEXEC) = -1 ENOENT (No such file"#,
        r#"openat(AT_FDCWD, "made", O_WRONLY|O_CREAT, 0640) = "#,
        ", 40, 0) = 40",
        r#"renameat(AT_FDCWD, "made", AT_FDCWD, "moved") = 0"#,
        r#", "hi\n", 3) = 3"#,
        r#", "hi\n", 64) = 3"#,
        "mmap(NULL, 12288, PROT_READ|PROT_WRITE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0) = 0x",
        "socket(AF_INET, SOCK_DGRAM|SOCK_CLOEXEC, 0)",
        ", 127.0.0.1:0, 16) = 0",
        "getpgid(pid=0) = ",
        "clock_nanosleep(CLOCK_REALTIME, 0, 0.300000000s, NULL) = 0",
        "exit_group(0) = ?",
    ]);
    Ok(())
}

fn filters_leave_only_what_was_asked_for() -> Outcome {
    let sandbox = with("caller")?;
    let trace = |words: &str| {
        sandbox
            .profiler(&format!("trace syscalls --json {words}"))
            .succeeds()
    };
    assert_eq!(
        names(&trace("--syscall renam*,bind ./caller varied")),
        json!(["renameat", "bind"])
    );
    let failed = json_lines(&trace("--failed --syscall getpgid ./caller many 9"));
    assert!(failed.len() == 3 && failed.iter().all(|line| line["errno"] == "ESRCH"));
    let slow = json_lines(&trace("--slower-than 300ms ./caller varied"));
    assert!(slow.iter().any(|line| line["name"] == "clock_nanosleep"));
    assert!(
        slow.iter()
            .all(|line| line["duration_ns"].as_u64() >= Some(300_000_000))
    );
    Ok(())
}

fn a_32_bit_call_does_not_take_a_native_name() -> Outcome {
    crate::support::need::x86_64()?;
    let sandbox = with("caller")?;
    if !sandbox
        .command("./caller")
        .arg("compat")
        .status()
        .unwrap()
        .success()
    {
        return Err(crate::support::harness::Skip::Unobtainable(
            "the 32-bit ABI".into(),
        ));
    }
    let summary = sandbox
        .profiler("trace syscalls -s --json ./caller compat")
        .succeeds()
        .json();
    assert_eq!(row(&summary, "i386_syscall_20")["calls"], 1);
    assert_eq!(row(&summary, "writev"), &Value::Null);
    let chosen = sandbox
        .profiler("trace syscalls --syscall writev ./caller compat")
        .succeeds();
    chosen.says(&["Traced 0 events"]);
    Ok(())
}

fn stacks_are_shown_and_recorded() -> Outcome {
    let sandbox = with("caller")?;
    let words = "trace syscalls --stacks -e getpgid -o profile.pb.gz ./caller many 50";
    let ran = sandbox.profiler(words).succeeds();
    assert_eq!(ran.stderr.matches("#1  many at ").count(), 50, "{ran:#?}");
    assert_eq!(sandbox.folded().through("main;many").whole().total(), 50);
    Ok(())
}

fn under_a_flood_each_call_is_a_line_or_a_counted_loss() -> Outcome {
    const CALLS: usize = 700_000;
    let sandbox = with("caller")?;
    let mut trace = sandbox.profiler("trace syscalls --json -e getpgid -- sh -c");
    trace.arg(format!("./caller many {CALLS}; touch done"));
    let mut trace = trace
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Nobody reads until the flood is over.
    wait_until("the workload's end", || sandbox.path("done").exists());
    let lines = BufReader::new(trace.stdout.take().unwrap()).lines().count();
    let ran = Ran::from(trace.wait_with_output().unwrap());
    let losses = ran.stderr.split("Lost: ").skip(1).map(|rest| {
        let number = rest.split(' ').next().unwrap();
        number.replace(',', "").parse::<usize>().unwrap()
    });
    let lost: usize = losses.sum();
    assert!(lost > 0 && lines + lost == CALLS, "{lines} lines: {ran:#?}");
    Ok(())
}

fn an_interrupt_ends_a_flood_with_whole_lines() -> Outcome {
    let sandbox = with("caller")?;
    let mut trace = sandbox
        .profiler("trace syscalls --json -- ./caller forever")
        .start();
    trace.await_phrase("getpgid");
    trace.signal(Signal::SIGINT);
    let ran = trace.finish();
    let lines = json_lines(&ran).len().to_string();
    assert_eq!(ran.status, Some(0));
    assert!(
        ran.stderr
            .replace(',', "")
            .contains(&format!("Traced {lines} events"))
    );
    Ok(())
}

fn an_interrupt_does_not_wait_for_a_stalled_reader() -> Outcome {
    let sandbox = with("caller")?;
    // It holds the pipe open for reading, and never reads.
    let script = format!(
        "mkfifo pipe; exec '{PROFILER}' trace syscalls --json -- sh -c \
         './caller many 50000; echo flooded >&2; sleep 1000' 1<>pipe"
    );
    let mut trace = sandbox.command("sh").args(["-c", &script]).start();
    trace.await_phrase("flooded");
    trace.signal(Signal::SIGINT);
    assert_eq!(trace.finish().says(&["output_too_slow"]).status, Some(0));
    Ok(())
}

fn a_closed_pipe_costs_neither_the_recording_nor_the_status() -> Outcome {
    let sandbox = with("caller")?;
    let script = format!(
        "('{PROFILER}' trace syscalls --json -e getpgid -o profile.pb.gz -- \
         sh -c './caller many 9000; exit 9' || echo status $? >&2) | head -1"
    );
    sandbox.shell(&script).says(&["status 9"]);
    assert_eq!(sandbox.folded().through("main;many").total(), 9000);
    let script = sandbox.profiler("script").succeeds();
    assert_prints(&script, &["profiler:syscalls: syscall=getpgid"]);
    Ok(())
}

/// It is left in the pieces in which it was written.
fn a_long_trace_is_recorded_whole() -> Outcome {
    let sandbox = with("caller")?;
    let words = "trace syscalls -q -e getpgid -o profile.pb.gz ./caller many 120000";
    sandbox.profiler(words).succeeds();
    let report = sandbox.profiler("report --json").succeeds().json();
    let losses = report["losses"].as_object().unwrap().iter();
    let lost = losses
        .filter(|(cause, _)| !cause.starts_with("cut_"))
        .flat_map(|(_, n)| n.as_u64());
    assert_eq!(
        report["samples"].as_u64().unwrap() + lost.sum::<u64>(),
        120_000
    );
    Ok(())
}

fn an_interrupted_sleep_is_not_shown_with_the_time_that_was_left() -> Outcome {
    need::root()?;
    need::tools(&["perl"])?;
    let sandbox = crate::support::Sandbox::new();
    let ran = (sandbox.profiler("trace syscalls --syscall clock_nanosleep -- perl -e"))
        .arg("$SIG{ALRM} = sub {}; alarm 1; sleep 100")
        .succeeds();
    ran.says(&["clock_nanosleep(CLOCK_REALTIME, 0, 0x"]);
    Ok(())
}
