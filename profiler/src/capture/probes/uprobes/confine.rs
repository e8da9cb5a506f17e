//! The perf events that say which processes a uprobe goes into.
//!
//! It is in a process for as long as some event names one of that process's threads
//! (`uprobe_perf_filter` in kernel/trace/trace_uprobe.c).

use std::{
    fs, io,
    os::fd::{AsRawFd, RawFd},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use perf_event::{Builder, Counter, SampleFlag, events::Tracepoint};
use procfs::process::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    capture::{Scope, online_cpus},
    terminal,
};

/// Between looks for newcomers, unless that would take more than `1 / REST` of a CPU.
const PAUSE: Duration = Duration::from_millis(20);
const REST: u32 = 50;

const EMPTY: &str = "the target had no process at the start, so the uprobes slowed every process \
    that ran the probed code; only the target was counted";
const OLD_KERNEL: &str = "the uprobes slowed every process that ran the probed code, though only \
    the command was counted; -p, or Linux 6.12, confines them";
const JOINERS: &str = "a process that enters the cgroup from outside gets the uprobes a moment \
    later, and is not counted until then";
const DESCENDANTS: &str = "before Linux 6.12, a new child of the target can be without uprobes for \
    a moment, if it ends a thread or a child of its own just after its start";

pub struct Confinement {
    pub note: Option<&'static str>,
    /// The first is not inherited, and so can carry the program, which a copy would detach when
    /// its task exits.
    events: Vec<Counter>,
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// Opens events on one uprobe.
#[derive(Clone, Copy)]
struct Opener {
    id: u64,
    /// Parent and child may swap their events at a context switch, and the child's exit then takes
    /// the parent's probe with it. An event that is not inherited rules that out for its own
    /// thread, and since Linux 6.12, samples that read an inherited count do so for all.
    forbids_swaps: bool,
}

impl Confinement {
    /// `id` is the uprobe's, as a tracepoint.
    pub fn new(id: u64, scope: &Scope) -> anyhow::Result<Self> {
        let forbids_swaps = can_forbid_swaps();
        let opener = Opener { id, forbids_swaps };
        if scope.is_machine_wide() {
            return Self::everywhere(opener, None);
        }
        // A command's descendants may be too short-lived for a watcher, and counts must be exact.
        if scope.follows_command && !forbids_swaps {
            return Self::everywhere(opener, Some(OLD_KERNEL));
        }
        let (pids, mut events) = (scope.processes(), Vec::new());
        for &tid in &scope.tids {
            events.extend(opener.open(tid as i32, false)?);
        }
        let mut members = FxHashMap::default();
        for &pid in &pids {
            // Those of the first process that is still alive stay to the end.
            let own = opener.open_process(pid, true)?;
            if events.is_empty() || scope.cgroup.is_none() {
                events.extend(own);
                members.insert(pid, Vec::new());
            } else {
                members.insert(pid, own);
            }
        }
        if events.is_empty() {
            return Self::everywhere(opener, Some(EMPTY));
        }
        let note = match scope.cgroup {
            Some(_) => Some(JOINERS),
            None => (!forbids_swaps && !pids.is_empty()).then_some(DESCENDANTS),
        };
        let watcher = note.map(|_| {
            let ((stop, stopped), scope) = (mpsc::channel(), scope.clone());
            let run = move || watch(opener, &scope, members, &stopped);
            (stop, thread::spawn(run))
        });
        Ok(Self {
            note,
            events,
            watcher,
        })
    }

    fn everywhere(opener: Opener, note: Option<&'static str>) -> anyhow::Result<Self> {
        // The program runs on every CPU, whichever the event is on.
        let cpu = online_cpus()?.first().copied().unwrap_or(0);
        let event = opener.builder().any_pid().one_cpu(cpu as usize).build()?;
        Ok(Self {
            note,
            events: vec![event],
            watcher: None,
        })
    }

    /// The event to attach the program to.
    pub fn carrier(&self) -> RawFd {
        self.events[0].as_raw_fd()
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        if let Some((stop, watcher)) = self.watcher.take() {
            drop(stop);
            let _ = watcher.join();
        }
    }
}

impl Opener {
    fn builder(self) -> Builder<'static> {
        let mut builder = Builder::new(Tracepoint::with_id(self.id));
        builder.exclude_kernel(false).exclude_hv(false);
        builder
    }

    /// `None` if the thread has ended.
    fn open(self, tid: i32, is_inherited: bool) -> io::Result<Option<Counter>> {
        let mut builder = self.builder();
        builder.observe_pid(tid).inherit(is_inherited);
        if is_inherited && self.forbids_swaps {
            builder.sample(SampleFlag::READ | SampleFlag::TID);
        }
        match builder.build() {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            event => event.map(Some),
        }
    }

    /// The first is not inherited.
    fn open_process(self, pid: u32, with_children: bool) -> io::Result<Vec<Counter>> {
        let mut events = Vec::new();
        for tid in threads(pid) {
            if events.is_empty() || !self.forbids_swaps {
                events.extend(self.open(tid, false)?);
            }
            if with_children && !events.is_empty() {
                events.extend(self.open(tid, true)?);
            }
        }
        Ok(events)
    }
}

fn can_forbid_swaps() -> bool {
    let mut builder = Builder::new(perf_event::events::Software::DUMMY);
    let builder = builder.inherit(true);
    (builder.sample(SampleFlag::READ | SampleFlag::TID).build()).is_ok()
}

/// Keeps events on the processes that inheritance misses, or cannot be trusted with.
fn watch(
    opener: Opener,
    scope: &Scope,
    mut members: FxHashMap<u32, Vec<Counter>>,
    stopped: &mpsc::Receiver<()>,
) {
    let (mut pause, mut has_warned) = (PAUSE, false);
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let began = Instant::now();
        let present = match scope.cgroup {
            Some(_) => scope.processes().into_iter().collect(),
            None => with_descendants(members.keys().copied().collect()),
        };
        pause = PAUSE.max(began.elapsed() * REST);
        for &pid in &present {
            members.entry(pid).or_insert_with(|| {
                let events = opener.open_process(pid, scope.cgroup.is_some());
                if let Err(error) = &events
                    && !std::mem::replace(&mut has_warned, true)
                {
                    terminal::warn(format!("cannot put a uprobe into process {pid}: {error}"));
                }
                events.unwrap_or_default()
            });
        }
        // Only now, since closing an event closes the copies that children have of it.
        members.retain(|pid, _| present.contains(pid));
    }
}

fn threads(pid: u32) -> Vec<i32> {
    let tasks = Process::new(pid as i32).and_then(|process| process.tasks());
    let tasks = tasks.into_iter().flatten().flatten();
    tasks.map(|task| task.tid).collect()
}

/// Leaves out those that have ended.
fn with_descendants(mut waiting: Vec<u32>) -> FxHashSet<u32> {
    let mut found = FxHashSet::default();
    while let Some(pid) = waiting.pop() {
        let threads = threads(pid);
        if !threads.is_empty() && found.insert(pid) {
            let read = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children"));
            let children: String = threads.into_iter().flat_map(read).collect();
            waiting.extend(children.split(' ').flat_map(str::parse::<u32>));
        }
    }
    found
}
