//! The processes that carry our output: through pipes, terminals and their multiplexers.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use procfs::process::{FDPermissions, FDTarget, Process, all_processes};

const PAUSE: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Carriers {
    /// By pid.
    pub names: BTreeMap<u32, String>,
    /// Whether a pipe has no reader, or one that is not waiting for us.
    may_change: bool,
}

impl Carriers {
    /// The shell starts the rest of a pipeline after us, and may not be done yet.
    pub fn once_settled() -> Self {
        let began = Instant::now();
        loop {
            let found = Self::among(&Holder::all());
            if !found.may_change || began.elapsed() > PATIENCE {
                return found;
            }
            thread::sleep(PAUSE);
        }
    }

    fn among(holders: &[Holder]) -> Self {
        let mut found = Self::default();
        let us = holders.iter().filter(|it| it.pid == std::process::id());
        let mut channels: Vec<_> = us.flat_map(|us| us.output).collect();
        while let Some(channel) = channels.pop() {
            let readers = || holders.iter().filter(|it| it.reads.contains(&channel));
            if let Channel::Pipe(_) = channel {
                found.may_change |= readers().count() == 0 || readers().any(|it| it.is_busy);
            }
            for reader in readers() {
                if (found.names.insert(reader.pid, reader.comm.clone())).is_none() {
                    channels.extend(reader.output);
                    // A multiplexer such as tmux draws on its clients' terminals.
                    if let Channel::Terminal(_) = channel {
                        channels.extend(&reader.terminals);
                    }
                }
            }
        }
        found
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
    is_busy: bool,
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
        let stat = process.stat().ok()?;
        let mut holder = Self {
            pid: process.pid as u32,
            comm: stat.comm,
            is_busy: matches!(stat.state, 'R' | 'D'),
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

#[cfg(test)]
mod tests {
    use super::{Carriers, Channel::Pipe, Holder};

    fn holder(pid: u32, reads: &[u64], writes: Option<u64>, is_busy: bool) -> Holder {
        Holder {
            pid,
            is_busy,
            output: writes.map(Pipe),
            reads: reads.iter().copied().map(Pipe).collect(),
            ..Holder::default()
        }
    }

    #[test]
    fn a_pipeline_is_settled_only_when_all_of_it_waits() {
        let own = std::process::id();
        let (shell, cat, tee) = (own + 1, own + 2, own + 3);
        let look = |mut others: Vec<Holder>| {
            others.push(holder(own, &[], Some(1), true));
            let found = Carriers::among(&others);
            (!found.may_change).then(|| Vec::from_iter(found.names.into_keys()))
        };
        let waiting_cat = || holder(cat, &[1], Some(2), false);
        assert_eq!(look(vec![holder(shell, &[1], None, true)]), None);
        assert_eq!(look(vec![waiting_cat()]), None);
        assert_eq!(
            look(vec![waiting_cat(), holder(tee, &[2], None, true)]),
            None
        );
        let settled = look(vec![waiting_cat(), holder(tee, &[2], None, false)]);
        assert_eq!(settled, Some(vec![cat, tee]));
    }
}
