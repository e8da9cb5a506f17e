//! Following a running Python program, beside py-spy.

use std::{fs, thread, time::Duration};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::{Bench, table::Table, watch::Watched};
use crate::{
    shell::{Run, root},
    tools,
};

const SECONDS: u64 = 10;
const RATES: [u32; 2] = [100, 999];

/// py-spy pauses its target unless told not to, and must for native frames.
const TOOLS: [(&str, &str); 3] = [
    ("profiler", "profiler record -F RATE -p PID"),
    (
        "py-spy --native",
        "./py-spy record --native -r RATE -p PID -f raw -o stacks",
    ),
    (
        "py-spy --nonblocking",
        "./py-spy record --nonblocking -r RATE -p PID -f raw -o stacks",
    ),
];

pub fn run(bench: &Bench) -> Result<()> {
    let has_peer = fs::copy(
        tools::python_path().join("bin/py-spy"),
        bench.path("py-spy"),
    )
    .is_ok();
    let mut table = Table::new(format!("Python in zlib, for {SECONDS} s"));
    for _ in 0..bench.runs {
        for rate in RATES {
            for (name, line) in bench.choose(&TOOLS, |tool| tool.0) {
                let row = format!("{name} at {rate} Hz");
                if has_peer || *name == "profiler" {
                    let seconds = cost(bench, &line.replace("RATE", &rate.to_string()))?;
                    table.add(&row, "Own CPU and BPF, s", seconds);
                } else {
                    table.add_missing(&row);
                }
            }
        }
    }
    table.print();
    Ok(())
}

fn cost(bench: &Bench, line: &str) -> Result<f64> {
    let mut python = bench.command("/usr/bin/python3");
    let script = root().join("tests/workloads/script.py");
    let target = Watched::start(python.arg(script).args(["zlib", "1e9"]))?;
    thread::sleep(Duration::from_millis(300));
    let line = line.replace("PID", &target.pid.to_string());
    let tool = Watched::start(&mut bench.command(&line))?;
    thread::sleep(Duration::from_secs(SECONDS));
    let bpf = tool.bpf();
    tool.signal(Signal::SIGINT);
    let cpu = tool.ended()?.cpu;
    if line.starts_with("profiler") {
        bench.command_to("stacks", "profiler export")?.run()?;
    }
    let stacks = bench.read("stacks")?;
    ensure!(stacks.contains("middle"), "`{line}` saw no Python function");
    fs::remove_file(bench.path("stacks"))?;
    Ok((cpu + bpf.time).as_secs_f64())
}
