//! What is added to each context switch, call and allocation.

use std::{
    fs::{self, File},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::{Bench, peer, table::Table, watch::Watched, workload};
use crate::shell::{Run, which};

/// Long enough for either tool to attach.
const SETTLE: Duration = Duration::from_secs(2);

/// As bcc's offcputime, on the tracepoint, since not every kernel has kprobes.
const OFF_CPU: &str = "tracepoint:sched:sched_switch {
    if (pid == PID) { @left[tid] = nsecs; @kernel[tid] = kstack; @user[tid] = ustack }
    $next = (uint64)args->next_pid; $left = @left[$next];
    if ($left) { @waited[@kernel[$next], @user[$next]] = sum(nsecs - $left); delete(@left[$next]) }
}";
const COUNT: &str = r#"uprobe:PROGRAM:NAME { @calls[*(uint64 *)reg("sp")] = count() }"#;
const COUNT_AND_TIME: &str = r#"
uprobe:PROGRAM:NAME { @calls[*(uint64 *)reg("sp")] = count(); @began[tid] = nsecs }
uretprobe:PROGRAM:NAME /@began[tid]/ {
    $took = nsecs - @began[tid]; @total = sum($took); @latency = hist($took); delete(@began[tid])
}"#;
const ALLOCATIONS: &str = "
uprobe:libc:malloc { @size[tid] = arg0 }
uretprobe:libc:malloc /@size[tid]/ {
    @bytes[ustack] = sum(@size[tid]); @live[retval] = @size[tid]; delete(@size[tid])
}
uprobe:libc:free { delete(@live[arg0]) }";

struct Case {
    row: String,
    /// For `tests/workloads/costs.c`.
    operation: &'static str,
    is_in_target: bool,
    ours: String,
    script: String,
}

pub fn run(bench: &Bench) -> Result<()> {
    bench.compile("costs", "costs.c", "-O2 -pthread")?;
    let mut table = Table::new("Nanoseconds added to each");
    let cases = cases();
    for _ in 0..bench.runs {
        for case in bench.choose(&cases, |case| case.operation) {
            let ours =
                |pid| bench.command_to(peer::REPORT, &format!("profiler {} -p {pid}", case.ours));
            let theirs = |pid: i32| {
                let script = case.script.replace("PID", &pid.to_string());
                let script = script.replace("PROGRAM", &bench.path("costs").to_string_lossy());
                let mut bpftrace = peer::bpftrace(bench, peer::REPORT, &script)?;
                bpftrace.args(["-p", &pid.to_string()]);
                Ok(bpftrace)
            };
            table.add(&case.row, "profiler", added_ns(bench, case, ours)?);
            if which("bpftrace").is_some() {
                table.add(&case.row, "bpftrace", added_ns(bench, case, theirs)?);
            } else {
                table.add_missing("bpftrace");
            }
        }
    }
    table.print();
    Ok(())
}

fn cases() -> Vec<Case> {
    let case = |row: &str, operation, ours: &str, script: &str| Case {
        row: row.into(),
        operation,
        is_in_target: true,
        ours: ours.replace("NAME", operation),
        script: script.replace("NAME", operation),
    };
    let switch = |row| case(row, "switch", "record --off-cpu", OFF_CPU);
    let mut cases = vec![
        switch("Context switch in the target"),
        Case {
            is_in_target: false,
            ..switch("Context switch outside it")
        },
    ];
    for (function, what) in [
        ("leaf", "a leaf"),
        ("direct", "a function that calls another"),
        ("indirect", "one that calls through a pointer"),
    ] {
        let [counted, timed] = ["Counted", "Timed"].map(|how| format!("{how} call to {what}"));
        let count_only = "calls --count-only -f NAME";
        cases.push(case(&counted, function, count_only, COUNT));
        cases.push(case(&timed, function, "calls -f NAME", COUNT_AND_TIME));
    }
    let risky = "calls --unsafe-return-probes -f NAME";
    cases.push(case(
        "The same, with --unsafe-return-probes",
        "indirect",
        risky,
        COUNT_AND_TIME,
    ));
    for (row, ours) in [
        ("malloc(64) and free, sampled", "record --alloc"),
        (
            "malloc(64) and free, all",
            "record --alloc --alloc-interval 1",
        ),
    ] {
        cases.push(case(row, "allocation", ours, ALLOCATIONS));
    }
    cases
}

/// One process is timed alone, under the tool, and alone again.
fn added_ns(bench: &Bench, case: &Case, tool: impl Fn(i32) -> Result<Command>) -> Result<f64> {
    let start = |output| -> Result<Watched> {
        let line = format!("./costs {}", case.operation);
        let mut process = Watched::start(&mut bench.command_to(output, &line)?)?;
        process.stopped()?;
        Ok(process)
    };
    let (mut worker, idler) = (start("times")?, start("unused")?);
    let target = if case.is_in_target { &worker } else { &idler };
    let mut tool = tool(target.pid)?;
    tool.stderr(File::create(bench.path("messages"))?);

    workload::work(&mut worker)?;
    let tracer = Watched::start(&mut tool)?;
    thread::sleep(SETTLE);
    workload::work(&mut worker)?;
    tracer.signal(Signal::SIGINT);
    let ended = tracer.ended();
    ended.with_context(|| bench.read("messages").unwrap_or_default())?;
    if case.is_in_target {
        check_that_it_saw_the_work(bench, case)?;
    }
    workload::work(&mut worker)?;

    let times = bench.read("times")?;
    let times: Vec<f64> = times.lines().flat_map(str::parse).collect();
    let [before, during, after] = times.try_into().ok().context("a time is missing")?;
    Ok(during - before.min(after))
}

/// A tool that missed it would look cheap.
fn check_that_it_saw_the_work(bench: &Bench, case: &Case) -> Result<()> {
    if bench.read(peer::REPORT)?.is_empty() {
        bench.command_to(peer::REPORT, "profiler export")?.run()?;
        fs::remove_file(bench.path("profile.pb.gz"))?;
    }
    let proof = match case.operation {
        "switch" => "pipe_read",
        "allocation" => "allocation",
        _ => "50000",
    };
    let results = bench.read(peer::REPORT)?.replace(',', "");
    ensure!(
        results.contains(proof),
        "{}: no {proof} in {results}",
        case.row
    );
    Ok(())
}
