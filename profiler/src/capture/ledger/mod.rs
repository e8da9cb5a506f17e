//! What the kernel side has told us so far, and the samples of the next batch.

mod code;
mod records;
mod stacks;

use std::{mem, path::PathBuf, sync::Arc};

use bytes::Bytes;
use profiler_common::{
    control::SLOTS_PER_CPU,
    counts::{SampleKey, Tally},
    frame::{CodeId, NO_STACK},
    records::{CodeKey, SampleHead},
};
use rustc_hash::FxHashMap;

use self::stacks::SlotState;
use super::{Batch, RawSample, definitions::Definitions};
use crate::{
    process::{Cgroups, Code, Files},
    unwind::Tables,
};

/// Bounds what waits in memory while the reader of our output is stalled.
const MAX_WAITING_SAMPLES: usize = 1 << 20;

pub struct Ledger {
    pub batch: Batch,
    pub(super) definitions: Definitions,
    pub(super) files: Files,
    pub(super) tables: Tables,
    /// Messages for probes, each with its event's position.
    pub(super) messages: Vec<(u32, Bytes)>,
    /// Files that were gone before we could open them. Another process may do better.
    pub(super) retries: Vec<CodeKey>,
    /// Files that hold Python, and processes that are about to run it.
    pub(super) new_interpreters: Vec<CodeId>,
    pub(super) python_starts: Vec<u32>,
    pub(super) newly_sampled: Vec<Arc<Code>>,
    /// The frames that are held for this epoch's stacks.
    pub(super) frames_held: usize,
    pub(super) copies_finished: u64,
    /// Samples for which the counting map had no room.
    spilled: FxHashMap<SampleKey, Tally>,
    slots: FxHashMap<u32, SlotState>,
    cgroups: Option<Cgroups>,
    no_code: Arc<Code>,
}

impl Ledger {
    pub(super) fn new() -> Self {
        let reason = "the program jumped to an address that holds no code".into();
        Self {
            batch: Batch::default(),
            definitions: Definitions::default(),
            files: Files::new(),
            tables: Tables::default(),
            messages: Vec::new(),
            retries: Vec::new(),
            new_interpreters: Vec::new(),
            python_starts: Vec::new(),
            newly_sampled: Vec::new(),
            frames_held: 0,
            copies_finished: 0,
            spilled: FxHashMap::default(),
            slots: FxHashMap::default(),
            cgroups: Cgroups::find(),
            no_code: Arc::new(Code::Unreadable {
                path: PathBuf::from("[unmapped]"),
                reason,
            }),
        }
    }

    fn add_sent_sample(&mut self, head: SampleHead, payload: &[u8]) {
        if head.time_ns == 0 {
            let tally = self.spilled.entry(head.key).or_default();
            (tally.count, tally.weight) = (tally.count + 1, tally.weight + head.weight);
        } else if let Some(sample) = self.add_sample(
            head.key,
            Tally {
                count: 1,
                weight: head.weight,
            },
        ) {
            sample.moment = Some((head.time_ns, head.header.slot / SLOTS_PER_CPU));
            sample.payload = Bytes::copy_from_slice(payload);
        }
    }

    pub(super) fn add_spilled_samples(&mut self) {
        for (key, tally) in mem::take(&mut self.spilled) {
            self.add_sample(key, tally);
        }
    }

    /// Adds samples to the next batch, or counts their loss. A time that is then given to the
    /// sample is `CLOCK_MONOTONIC`'s.
    pub fn add_sample(&mut self, key: SampleKey, tally: Tally) -> Option<&mut RawSample> {
        let kernel = self
            .definitions
            .kernel_stacks
            .get(key.kernel_stack)
            .cloned();
        let user = self.definitions.user_stacks.get(key.user_stack).cloned();
        if kernel.is_none() != (key.kernel_stack == NO_STACK)
            || user.is_none() != (key.user_stack == NO_STACK)
        {
            self.batch.about.count_loss("stack_forgotten", tally.count);
            return None;
        }
        if self.batch.samples.len() >= MAX_WAITING_SAMPLES {
            self.batch.about.count_loss("output_too_slow", tally.count);
            return None;
        }
        let cgroup = self.definitions.cgroups.get(key.cgroup).cloned();
        let Tally { count, weight } = tally;
        self.batch.samples.push(RawSample {
            key,
            count,
            weight,
            kernel,
            user,
            cgroup,
            moment: None,
            payload: Bytes::new(),
        });
        self.batch.samples.last_mut()
    }
}
