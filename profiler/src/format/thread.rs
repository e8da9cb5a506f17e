//! Samples by thread, for viewers that show one track for each.

use indexmap::IndexMap;

use crate::profile::{EventId, Profile, Sample};

pub struct Thread<'a> {
    pub comm: &'a str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// In order of time, if they have one.
    pub samples: Vec<&'a Sample>,
}

/// The heaviest first. Viewers have no negative weights, so only positive samples are given.
pub fn threads(profile: &Profile, event: EventId) -> Vec<Thread<'_>> {
    let mut by_thread = IndexMap::<_, Vec<_>>::new();
    for sample in profile
        .samples
        .iter()
        .filter(|sample| sample.event == event && sample.value > 0)
    {
        let labels = &profile.labels[sample.labels];
        by_thread
            .entry((labels.comm, labels.pid, labels.tid))
            .or_default()
            .push(sample);
    }
    let mut threads = Vec::new();
    for ((comm, pid, tid), mut samples) in by_thread {
        samples.sort_by_key(|sample| sample.time_ns);
        threads.push(Thread {
            comm: &profile.texts[comm],
            pid,
            tid,
            samples,
        });
    }
    threads.sort_by_cached_key(|thread| {
        -thread
            .samples
            .iter()
            .map(|sample| i128::from(sample.value))
            .sum::<i128>()
    });
    threads
}
