//! How the daemon is doing, for `/metrics` and `/healthz`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::metrics::Exposition;
use crate::profile::Profile;

/// The daemon is unwell once this many intervals have failed to arrive, and `GRACE` has passed.
const MISSED_INTERVALS: u32 = 3;
const GRACE: Duration = Duration::from_secs(30);

/// Its lock is never held while a client is waited for.
#[derive(Clone)]
pub struct Monitor(Arc<Mutex<Tallies>>);

struct Tallies {
    interval: Duration,
    heard: Instant,
    intervals: u64,
    samples: BTreeMap<String, u64>,
    losses: BTreeMap<String, u64>,
    kernel_time: Duration,
    failed_writes: u64,
    failing: bool,
}

impl Monitor {
    pub fn new(interval: Duration) -> Self {
        Self(Arc::new(Mutex::new(Tallies {
            interval,
            heard: Instant::now(),
            intervals: 0,
            samples: BTreeMap::new(),
            losses: BTreeMap::new(),
            kernel_time: Duration::ZERO,
            failed_writes: 0,
            failing: false,
        })))
    }

    /// Counts an interval that was captured.
    pub fn interval(&self, slice: &Profile) {
        let mut tallies = self.tallies();
        tallies.heard = Instant::now();
        tallies.intervals += 1;
        for (id, event) in slice.events.iter() {
            let samples = slice.samples.iter().filter(|sample| sample.event == id);
            *tallies.samples.entry(event.name.clone()).or_default() +=
                samples.map(|sample| sample.count).sum::<u64>();
        }
        for (cause, count) in &slice.about.losses {
            *tallies.losses.entry(cause.clone()).or_default() += count;
        }
    }

    /// Counts samples that were captured, but will not reach the store.
    pub fn lost(&self, cause: &str, samples: u64) {
        if samples > 0 {
            *self.tallies().losses.entry(cause.into()).or_default() += samples;
        }
    }

    /// Notes what sampling has cost in the kernel so far.
    pub fn spent(&self, kernel_time: Duration) {
        self.tallies().kernel_time = kernel_time;
    }

    /// Notes how a write to the store ended.
    pub fn stored(&self, succeeded: bool) {
        let mut tallies = self.tallies();
        tallies.failing = !succeeded;
        tallies.failed_writes += u64::from(!succeeded);
    }

    /// What is wrong, if anything.
    pub(super) fn ailment(&self) -> Option<&'static str> {
        let tallies = self.tallies();
        if tallies.heard.elapsed()
            > tallies
                .interval
                .saturating_mul(MISSED_INTERVALS)
                .saturating_add(GRACE)
        {
            return Some("no interval has been captured lately");
        }
        tallies
            .failing
            .then_some("the last write to the store failed")
    }

    pub(super) fn expose(&self, out: &mut Exposition) {
        let tallies = self.tallies();
        out.single(
            "profiler_sampling_cpu_seconds_total",
            "CPU time of taking the samples of timers and counters, in the kernel.",
            tallies.kernel_time.as_secs_f64(),
        );
        out.single(
            "profiler_intervals_total",
            "Intervals captured.",
            tallies.intervals,
        );
        out.labelled(
            "profiler_samples_total",
            "Samples taken.",
            "event",
            &tallies.samples,
        );
        out.labelled(
            "profiler_losses_total",
            "Samples dropped and stacks cut.",
            "cause",
            &tallies.losses,
        );
        out.single(
            "profiler_store_failures_total",
            "Writes to the store that failed.",
            tallies.failed_writes,
        );
    }

    fn tallies(&self) -> MutexGuard<'_, Tallies> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
