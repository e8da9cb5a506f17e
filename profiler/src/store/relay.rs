//! Handing intervals to a destination on a thread of its own, so that it holds up nothing else.

use std::{
    sync::mpsc::{self, Receiver, SyncSender, TrySendError},
    thread,
    time::Instant,
};

use anyhow::Result;

use crate::{
    error::causes,
    profile::{About, Profile},
    terminal::{note, warn},
};

/// Intervals that may wait for a slow destination.
const BACKLOG: usize = 16;
/// Causes of loss.
pub const STORE_BUSY: &str = "store_busy";
pub const STORE_FAILED: &str = "store_failed";

pub struct Relay {
    slices: SyncSender<Profile>,
    /// Disconnects when the thread has ended.
    done: Receiver<()>,
    busy: Trouble,
    lost: u64,
}

impl Relay {
    /// Samples that `deliver` fails on, or has no time for, are losses of the next that it takes.
    pub fn spawn(
        action: &str,
        mut deliver: impl FnMut(&Profile) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (slices, queue) = mpsc::sync_channel::<Profile>(BACKLOG);
        let (running, done) = mpsc::channel();
        let mut trouble = Trouble::new(action);
        thread::Builder::new().name("relay".into()).spawn(move || {
            let mut owed = About::default();
            for mut slice in queue {
                owed.losses
                    .iter()
                    .for_each(|(cause, &count)| slice.about.count_loss(cause, count));
                owed.losses.clear();
                if !trouble.report(deliver(&slice)) {
                    slice
                        .about
                        .losses
                        .retain(|cause, _| !cause.starts_with("cut_"));
                    owed.losses = std::mem::take(&mut slice.about.losses);
                    owed.count_loss(STORE_FAILED, sample_count(&slice));
                }
            }
            drop(deliver);
            drop(running);
        })?;
        Ok(Self {
            slices,
            done,
            busy: Trouble::new(&format!("{action} in time")),
            lost: 0,
        })
    }

    /// False if there was no room for it.
    pub fn send(&mut self, mut slice: Profile) -> bool {
        slice.about.count_loss(STORE_BUSY, self.lost);
        let count = sample_count(&slice);
        let sent = self.slices.try_send(slice).map_err(|error| match error {
            TrySendError::Full(_) => {
                anyhow::anyhow!("{BACKLOG} intervals are waiting, so newer ones are dropped")
            }
            TrySendError::Disconnected(_) => anyhow::anyhow!("its thread has ended"),
        });
        let is_sent = self.busy.report(sent);
        self.lost = if is_sent { 0 } else { self.lost + count };
        is_sent
    }

    /// Waits for what has been sent to be delivered. False if `deadline` came first.
    pub fn finish(self, deadline: Instant) -> bool {
        drop(self.slices);
        self.done
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            != Err(mpsc::RecvTimeoutError::Timeout)
    }
}

pub fn sample_count(slice: &Profile) -> u64 {
    slice.samples.iter().map(|sample| sample.count).sum()
}

/// Logs when something that is tried again and again starts to fail, and when it recovers.
pub struct Trouble {
    action: String,
    is_failing: bool,
}

impl Trouble {
    /// `action` completes "cannot ...".
    pub fn new(action: &str) -> Self {
        Self {
            action: action.into(),
            is_failing: false,
        }
    }

    /// True for a success.
    pub fn report(&mut self, result: Result<()>) -> bool {
        match (&result, self.is_failing) {
            (Err(error), false) => warn(format!(
                "cannot {}: {}; sampling goes on",
                self.action,
                causes(error)
            )),
            (Ok(()), true) => note(format!("can {} again", self.action)),
            _ => {}
        }
        self.is_failing = result.is_err();
        result.is_ok()
    }
}
