//! What counting and timing system calls, or printing each, does to `dd bs=1`.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    time::Instant,
};

use anyhow::{Context, Result};

use super::{Bench, peer, table::Table};
use crate::shell::{Run, which};

const BYTES: u32 = 1_000_000;
const COUNT_AND_TIME: &str = "\
tracepoint:raw_syscalls:sys_enter /pid == cpid/ { @calls[args->id] = count(); @began[tid] = nsecs }
tracepoint:raw_syscalls:sys_exit /@began[tid]/ { @time[args->id] = sum(nsecs - @began[tid]); delete(@began[tid]) }";

pub fn run(bench: &Bench) -> Result<()> {
    let dd = format!("/bin/dd if=/dev/zero of=/dev/null bs=1 count={BYTES}");
    let mut table = Table::new(format!("dd bs=1: {} system calls", 2 * BYTES));
    for _ in 0..bench.runs {
        let alone = seconds(bench, bench.command(&dd))?;
        let mut add = |name, seconds: f64| {
            table.add(name, "dd's time, s", seconds);
            table.add(name, "Slowdown, times", seconds / alone);
        };
        add("alone", alone);
        let summary = bench.command(&format!("profiler trace syscalls --summary -- {dd}"));
        add(
            "profiler trace syscalls --summary",
            seconds(bench, summary)?,
        );
        if which("bpftrace").is_some() {
            let mut bpftrace = peer::bpftrace(bench, "counts", COUNT_AND_TIME)?;
            bpftrace.args(["-c", &dd]);
            add("bpftrace", seconds(bench, bpftrace)?);
        } else {
            table.add_missing("bpftrace");
        }
    }
    table.print();
    let mut table = Table::new("The same, with a line for each call");
    for _ in 0..bench.runs {
        let began = Instant::now();
        let line = format!("profiler trace syscalls -- {dd}");
        let seconds = seconds(bench, bench.command(&line))?;
        let total = began.elapsed().as_secs_f64();
        let lines = lines_of(bench)?
            .filter(|line| line.contains(") = "))
            .count() as f64;
        let mut add = |column, value| table.add("profiler trace syscalls", column, value);
        add("Calls made a second", f64::from(2 * BYTES) / seconds);
        add("Lines written a second", lines / total);
        add("Calls written, %", 100.0 * lines / f64::from(2 * BYTES));
    }
    table.print();
    Ok(())
}

/// dd's own figure, which leaves out the tracer's start and end.
fn seconds(bench: &Bench, mut command: std::process::Command) -> Result<f64> {
    command
        .env("LC_ALL", "C")
        .stderr(File::create(bench.path("messages"))?)
        .run()?;
    let figure = lines_of(bench)?.find_map(|line| {
        let (_, rest) = line.split_once("copied, ")?;
        rest.split(' ').next()?.parse().ok()
    });
    figure.context("dd gave no time")
}

/// What dd and its tracer wrote to stderr.
fn lines_of(bench: &Bench) -> Result<impl Iterator<Item = String>> {
    let file = File::open(bench.path("messages"))?;
    Ok(BufReader::new(file).lines().map_while(Result::ok))
}
