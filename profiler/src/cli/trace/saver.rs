//! Writing a trace to a file as it grows.

use std::{
    fs, mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{cli::save::Recording, profile::Profile};

/// What a kill can cost the recording.
const CHECKPOINT: Duration = Duration::from_secs(4);
/// Writing this many takes under 100 ms, which bounds the wait after Ctrl-C.
const MAX_SAMPLES_AT_ONCE: usize = 50_000;

pub struct Saver {
    path: PathBuf,
    recording: Recording,
    /// To be written again in one piece at the end. A long trace stays in the pieces it came in.
    saved: Option<Profile>,
    unsaved: Profile,
    saved_at: Instant,
}

impl Saver {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            recording: Recording::create(path)?,
            saved: Some(Profile::default()),
            unsaved: Profile::default(),
            saved_at: Instant::now(),
        })
    }

    pub fn add(&mut self, slice: &Profile) -> Result<()> {
        self.unsaved.absorb(slice);
        let waiting = self.unsaved.samples.len();
        if waiting < MAX_SAMPLES_AT_ONCE && (waiting == 0 || self.saved_at.elapsed() < CHECKPOINT) {
            return Ok(());
        }
        let (news, can_append) = (mem::take(&mut self.unsaved), self.recording.can_append());
        self.recording.append(&news)?;
        self.saved_at = Instant::now();
        self.saved.iter_mut().for_each(|saved| saved.absorb(&news));
        self.saved
            .take_if(|saved| can_append && saved.samples.len() > MAX_SAMPLES_AT_ONCE);
        Ok(())
    }

    /// As [`Recording::finish`].
    pub fn finish(mut self) -> Result<Option<u64>> {
        if let Some(mut whole) = self.saved {
            whole.absorb(&self.unsaved);
            return self.recording.finish(&whole);
        }
        self.recording.append(&self.unsaved)?;
        Ok(Some(fs::metadata(&self.path)?.len()))
    }
}
