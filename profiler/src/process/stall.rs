//! Doing without a thread that a file holds up.
//!
//! On a dead NFS or FUSE mount, any `open`, `stat` or touch of a mapped page can block for good, and
//! cannot be cancelled. So such work runs on a thread that we can leave behind.

use std::{
    cell::OnceCell,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use procfs::process::Process;

/// How often a [`Watch`] wants to be asked.
pub const LOOK: Duration = Duration::from_millis(100);
/// A thread has stalled once it has slept through this many looks. Slow work is no stall, and
/// neither is waiting for a CPU.
const PATIENCE: u32 = 30;
/// While one file does not answer, the next is likely on the same mount.
const PATIENCE_AFTER_STALL: u32 = 5;
/// Why a file has no names.
pub const STALLED: &str = "its file system does not answer";

thread_local! {
    static IS_EXCUSED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Runs work that waits for something other than a file, and has a time limit of its own.
pub fn excused<T>(work: impl FnOnce() -> T) -> T {
    let flag = IS_EXCUSED
        .with(|flag| flag.get().cloned())
        .unwrap_or_default();
    let before = flag.swap(true, Relaxed);
    let outcome = work();
    flag.store(before, Relaxed);
    outcome
}

/// By which a thread lets a [`Watch`] know of it.
#[derive(Clone, Default)]
pub struct Pulse {
    tid: Arc<AtomicI32>,
    is_excused: Arc<AtomicBool>,
}

impl Pulse {
    pub fn begin(&self) {
        self.tid.store(nix::unistd::gettid().as_raw(), Relaxed);
    }
}

pub struct Watch {
    pub pulse: Pulse,
    looked: Instant,
    sleeps: Option<u64>,
    looks_asleep: u32,
    patience: u32,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            pulse: Pulse::default(),
            looked: Instant::now(),
            sleeps: None,
            looks_asleep: 0,
            patience: PATIENCE,
        }
    }
}

impl Watch {
    /// Ask only while the thread has work.
    pub fn has_stalled(&mut self) -> bool {
        if self.looked.elapsed() >= LOOK {
            self.looked = Instant::now();
            let status = Process::myself()
                .and_then(|us| us.task_from_tid(self.pulse.tid.load(Relaxed))?.status())
                .ok();
            let sleeps = (status.as_ref()).and_then(|status| status.voluntary_ctxt_switches);
            let has_moved = std::mem::replace(&mut self.sleeps, sleeps) != sleeps
                || status.is_some_and(|status| status.state.starts_with('R'))
                || self.pulse.is_excused.load(Relaxed);
            self.looks_asleep = if has_moved { 0 } else { self.looks_asleep + 1 };
        }
        self.looks_asleep >= self.patience
    }
}

/// A thread that was left behind.
#[derive(Clone)]
pub struct Stall(Arc<thread::JoinHandle<()>>);

impl Stall {
    /// Whether what held it up has answered.
    pub fn is_over(&self) -> bool {
        self.0.is_finished()
    }
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// A thread that does jobs in order, on a state of its own. One that stalls is replaced, and so is
/// its state.
pub struct Deputy<S> {
    fresh_state: Arc<dyn Fn() -> S + Send + Sync>,
    worker: Option<Worker<S>>,
    stalls: Vec<Stall>,
}

struct Worker<S> {
    jobs: mpsc::Sender<Job<S>>,
    thread: thread::JoinHandle<()>,
    is_dismissed: Arc<AtomicBool>,
    watch: Watch,
}

impl<S: Default + 'static> Default for Deputy<S> {
    fn default() -> Self {
        Self::new(S::default)
    }
}

impl<S: 'static> Deputy<S> {
    pub fn new(fresh_state: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self {
            fresh_state: Arc::new(fresh_state),
            worker: None,
            stalls: Vec::new(),
        }
    }

    pub fn send(&mut self, job: impl FnOnce(&mut S) + Send + 'static) {
        let worker = (self.worker).get_or_insert_with(|| Worker::start(self.fresh_state.clone()));
        // A thread that has panicked is noticed as a stall.
        let _ = worker.jobs.send(Box::new(job));
    }

    /// Ask only while it has jobs. Those behind a stall are not done.
    pub fn stall(&mut self) -> Option<Stall> {
        self.stalls.retain(|stall| !stall.is_over());
        let patience = match self.stalls[..] {
            [] => PATIENCE,
            _ => PATIENCE_AFTER_STALL,
        };
        let worker = self.worker.take_if(|worker| {
            worker.watch.patience = patience;
            worker.watch.has_stalled()
        })?;
        worker.is_dismissed.store(true, Relaxed);
        self.stalls.push(Stall(Arc::new(worker.thread)));
        self.stalls.last().cloned()
    }

    /// Waits for the job's result.
    pub fn call<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<T, Stall> {
        let (sender, result) = mpsc::channel();
        self.send(move |state| drop(sender.send(job(state))));
        loop {
            match result.recv_timeout(LOOK) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => thread::sleep(LOOK),
            }
            if let Some(stall) = self.stall() {
                return Err(stall);
            }
        }
    }
}

impl<S: 'static> Worker<S> {
    fn start(fresh_state: Arc<dyn Fn() -> S + Send + Sync>) -> Self {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let (watch, is_dismissed) = (Watch::default(), Arc::new(AtomicBool::new(false)));
        let (pulse, must_end) = (watch.pulse.clone(), is_dismissed.clone());
        let thread = thread::spawn(move || {
            pulse.begin();
            IS_EXCUSED.with(|flag| drop(flag.set(pulse.is_excused)));
            let mut state = fresh_state();
            for job in queue.iter().take_while(|_| !must_end.load(Relaxed)) {
                job(&mut state);
            }
        });
        Self {
            jobs,
            thread,
            is_dismissed,
            watch,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_thread_is_replaced_but_not_a_busy_or_an_excused_one() {
        let mut deputy = Deputy::<u32>::default();
        deputy.send(|state| *state = 7);
        let (release, held) = mpsc::channel::<()>();
        let stall = deputy.call(move |_| held.recv()).unwrap_err();
        assert_eq!(deputy.call(|state| *state).ok(), Some(0));

        let long = LOOK * (PATIENCE_AFTER_STALL + 4);
        let spin = move |_: &mut u32| {
            let began = Instant::now();
            while began.elapsed() < long {}
        };
        assert!(deputy.call(spin).is_ok());
        assert!(
            deputy
                .call(move |_| excused(|| thread::sleep(long)))
                .is_ok()
        );

        assert!(!stall.is_over());
        drop(release);
        while !stall.is_over() {
            thread::sleep(LOOK);
        }
    }
}
