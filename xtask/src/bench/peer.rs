//! The sampling profilers that are compared: how to run each, and how to read its stacks.

use std::{fs::File, process::Command};

use anyhow::Result;

use super::{
    Bench,
    workload::{Reach, Workload},
};
use crate::shell::which;

/// The file that a profiler records to, and the one that has its stacks as text.
pub const RECORDING: &str = "recording";
pub const REPORT: &str = "report";

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Ours,
    PerfFramePointers,
    PerfDwarf,
    Bpftrace,
    ProfileBee,
}

use Peer::*;

pub const ALL: [Peer; 5] = [Ours, PerfFramePointers, PerfDwarf, Bpftrace, ProfileBee];

/// Samples with one stack.
pub struct Stack<'a> {
    /// Unknown if the profiler was given one process, and does not say.
    pub comm: Option<&'a str>,
    /// The frames, in the profiler's own spelling.
    pub text: &'a str,
    pub samples: u64,
}

impl Peer {
    pub fn name(&self) -> &'static str {
        match self {
            Ours => "profiler",
            PerfFramePointers => "perf -g",
            PerfDwarf => "perf dwarf",
            Bpftrace => "bpftrace",
            ProfileBee => "profile-bee",
        }
    }

    pub fn is_installed(self) -> bool {
        match self {
            Ours => true,
            PerfFramePointers | PerfDwarf => which("perf").is_some(),
            Bpftrace => which("bpftrace").is_some(),
            ProfileBee => which("probee").is_some(),
        }
    }

    /// Samples the process `pid` of `workload` until it is interrupted.
    pub fn record(self, bench: &Bench, workload: &Workload, pid: i32) -> Result<Command> {
        let rate = workload.rate();
        let target = if workload.reach == Reach::Machine {
            "-a".into()
        } else {
            format!("-p {pid}")
        };
        // Watching for BPF programs would delay its exit by up to a second.
        let perf = |stacks| {
            bench.command(&format!(
                "perf record -F {rate} {stacks} -k mono --no-bpf-event {target} -o {RECORDING}"
            ))
        };
        Ok(match self {
            Ours => bench.command(&format!(
                "profiler record -F {rate} {target} -o {RECORDING}"
            )),
            PerfFramePointers => perf("-g"),
            PerfDwarf if workload.frames.is_some() => perf("--call-graph dwarf,65528"),
            PerfDwarf => perf("--call-graph dwarf"),
            Bpftrace => {
                let count = "{ @[comm, kstack, ustack] = count() }";
                let script = match workload.reach {
                    Reach::Process => format!("profile:hz:{rate} /pid == {pid}/ {count}"),
                    Reach::Machine => format!("profile:hz:{rate} {count}"),
                    Reach::Descendants => format!(
                        "BEGIN {{ @p[{pid}] = 1 }} END {{ clear(@p) }} \
                         tracepoint:sched:sched_process_fork /@p[pid]/ {{ @p[args->child_pid] = 1 }} \
                         profile:hz:{rate} /@p[pid]/ {count}"
                    ),
                };
                let mut command = bpftrace(bench, REPORT, &script)?;
                if workload.reach == Reach::Descendants {
                    // By default it drops the samples of all but the first 4,096 stacks.
                    command.env("BPFTRACE_MAP_KEYS_MAX", "32768");
                }
                command
            }
            // It does not follow children.
            ProfileBee => with_tracefs(
                bench,
                &format!(
                    "probee --dwarf -f {rate} -t 600000 -o {REPORT}.folded {}",
                    if workload.reach == Reach::Process {
                        &target
                    } else {
                        "--group-by-process --skip-idle"
                    }
                ),
            ),
        })
    }

    /// Writes the recording's stacks as text, unless recording did.
    pub fn report(self, bench: &Bench) -> Result<Option<Command>> {
        let line = match self {
            Ours => format!("profiler export {RECORDING} --format folded --samples"),
            PerfFramePointers | PerfDwarf => {
                format!(
                    "perf script -i {RECORDING} -F comm,time,ip,sym --no-inline --max-stack 1024"
                )
            }
            Bpftrace => return Ok(None),
            ProfileBee => {
                std::fs::rename(bench.path(&format!("{REPORT}.folded")), bench.path(REPORT))?;
                return Ok(None);
            }
        };
        bench.command_to(REPORT, &line).map(Some)
    }

    pub fn stacks<'a>(self, report: &'a str, workload: &Workload) -> Vec<Stack<'a>> {
        let has_comm = self != ProfileBee || workload.reach != Reach::Process;
        let read = |text: &'a str| {
            let samples = match self {
                PerfFramePointers | PerfDwarf => 1,
                _ => text.split_whitespace().next_back()?.parse().ok()?,
            };
            let comm = text.trim_start().split([';', ',', ' ']).next()?;
            Some(Stack {
                comm: has_comm.then_some(comm),
                text,
                samples,
            })
        };
        match self {
            Ours | ProfileBee => report.lines().filter_map(read).collect(),
            PerfFramePointers | PerfDwarf => {
                report.split_terminator("\n\n").filter_map(read).collect()
            }
            Bpftrace => report.split("@[").skip(1).filter_map(read).collect(),
        }
    }
}

/// Runs `script`, with its output in the file `name`.
pub fn bpftrace(bench: &Bench, name: &str, script: &str) -> Result<Command> {
    let mut command = with_tracefs(bench, "bpftrace -e");
    command.arg(script).stdout(File::create(bench.path(name))?);
    Ok(command)
}

/// For a peer that needs tracefs, which is mounted in a namespace of its own.
pub fn with_tracefs(bench: &Bench, line: &str) -> Command {
    let mut command = bench.command("unshare --mount sh -c");
    command.arg(r#"mount -t debugfs none /sys/kernel/debug; mount -t tracefs none /sys/kernel/tracing; exec "$@""#);
    command.arg("sh").args(line.split_whitespace());
    command
}
