//! What a capture needs when its samples are printed as they come: room for bursts, a bound on the
//! backlog, and deafness to the effects of its own output.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Result;
use procfs::process::{FDPermissions, FDTarget, Process, all_processes};
use profiler_common::trace::Muted;

use crate::{
    capture::{Kernel, Ledger, Probe, Scope, Setup},
    profile::Event,
};

/// Most of a second of system calls, at 200,000 a second.
const RING_BYTES: u32 = 32 << 20;
/// Beyond this, lines would be stale by the time they are seen.
const MAX_BACKLOG: usize = 1 << 18;

pub struct LiveOutput {
    /// The processes that carry our output, with their names.
    pub muted: BTreeMap<u32, String>,
}

impl LiveOutput {
    pub fn new(scope: &Scope) -> Self {
        let mut muted = BTreeMap::new();
        // A command that we launch cannot be holding our output already.
        if !scope.follows_command {
            let holders = Holder::all();
            let us = holders
                .iter()
                .filter(|holder| holder.pid == std::process::id());
            let mut channels: Vec<_> = us.flat_map(|us| us.output).collect();
            while let Some(channel) = channels.pop() {
                for reader in holders
                    .iter()
                    .filter(|holder| holder.reads.contains(&channel))
                {
                    if muted.insert(reader.pid, reader.comm.clone()).is_none() {
                        channels.extend(reader.output);
                        // A multiplexer such as tmux draws on its clients' terminals.
                        if matches!(channel, Channel::Terminal(_)) {
                            channels.extend(&reader.terminals);
                        }
                    }
                }
            }
        }
        if !scope.is_machine_wide() && scope.cgroup.is_none() {
            let has_thread = |pid, tid| Path::new(&format!("/proc/{pid}/task/{tid}")).exists();
            let named = || scope.pids.iter().chain(&scope.tids);
            muted.retain(|&pid, _| named().any(|id| has_thread(pid, id)));
        }
        Self { muted }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Channel {
    /// By inode.
    Pipe(u64),
    /// By its number in `/dev/pts`.
    Terminal(u32),
}

/// The pipes and terminals of one process.
#[derive(Default)]
struct Holder {
    pid: u32,
    comm: String,
    output: Option<Channel>,
    reads: Vec<Channel>,
    terminals: Vec<Channel>,
}

impl Holder {
    fn all() -> Vec<Self> {
        let processes = all_processes().into_iter().flatten().flatten();
        processes.filter_map(|process| Self::of(&process)).collect()
    }

    fn of(process: &Process) -> Option<Self> {
        let mut holder = Self {
            pid: process.pid as u32,
            comm: process.stat().ok()?.comm,
            ..Self::default()
        };
        for open in process.fd().ok()?.flatten() {
            let channel = match &open.target {
                FDTarget::Pipe(inode) if open.mode().contains(FDPermissions::WRITE) => {
                    Some(Channel::Pipe(*inode))
                }
                FDTarget::Pipe(inode) => {
                    holder.reads.push(Channel::Pipe(*inode));
                    None
                }
                FDTarget::Path(path) if path.ends_with("ptmx") => {
                    holder.reads.extend(terminal_behind(process.pid, open.fd));
                    None
                }
                FDTarget::Path(path) => terminal_at(path).inspect(|&it| holder.terminals.push(it)),
                _ => None,
            };
            if open.fd == libc::STDOUT_FILENO {
                holder.output = channel;
            }
        }
        Some(holder)
    }
}

fn terminal_at(path: &Path) -> Option<Channel> {
    let number = path.strip_prefix("/dev/pts").ok()?.to_str()?;
    number.parse().ok().map(Channel::Terminal)
}

/// The terminal whose master side is open as `fd`.
fn terminal_behind(pid: i32, fd: i32) -> Option<Channel> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
    let number = info
        .lines()
        .find_map(|line| line.strip_prefix("tty-index:"))?;
    number.trim().parse().ok().map(Channel::Terminal)
}

impl Probe for LiveOutput {
    fn events(&self) -> Vec<Event> {
        Vec::new()
    }

    fn configure(&mut self, setup: &mut Setup, _event: u32) -> Result<()> {
        let mut muted = Muted::default();
        (muted.iter_mut().zip(self.muted.keys())).for_each(|(slot, pid)| *slot = *pid);
        setup.set_global("MUTED", &muted);
        setup.sizes.ring_bytes = setup.sizes.ring_bytes.max(RING_BYTES);
        Ok(())
    }

    fn attach(&mut self, _kernel: &mut Kernel, _scope: &Scope, _event: u32) -> Result<()> {
        Ok(())
    }

    fn drain(&mut self, _kernel: &mut Kernel, ledger: &mut Ledger, _is_last: bool) -> Result<()> {
        let samples = &mut ledger.batch.samples;
        let excess = samples.drain(MAX_BACKLOG.min(samples.len())..);
        let lost = excess.map(|sample| sample.count).sum();
        ledger.batch.about.count_loss("output_too_slow", lost);
        Ok(())
    }
}
