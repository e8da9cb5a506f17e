//! Intervals that ClickHouse has yet to take, each a recording in a file of its own.

use std::{
    collections::VecDeque,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::insert::Key;
use crate::{
    error::failure,
    format,
    output::{self, Access},
    profile::Profile,
    store::{Limits, relay::sample_count},
};

/// What may wait in memory while the disk is full too.
const MAX_UNSAVED_BYTES: u64 = 8 << 20;
const BLOCK: u64 = 4096;
/// A cause of loss.
pub const SPOOL_DROPPED: &str = "spool_dropped";

#[derive(Clone)]
pub struct Entry {
    pub key: Key,
    start_ns: u64,
    samples: u64,
    /// The part of `samples` that is news of earlier drops.
    carried: u64,
    bytes: u64,
    path: PathBuf,
    /// The content, if the file could not be written.
    unsaved: Option<Arc<[u8]>>,
}

impl Entry {
    fn found(file: &fs::DirEntry) -> Option<Self> {
        let name = file.file_name().into_string().ok()?;
        let numbers = name
            .strip_suffix(".pb.gz")?
            .split('-')
            .map(|number| number.parse().ok());
        let [start_ns, run, sequence, samples] =
            numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()?;
        let bytes = file.metadata().ok()?.len().next_multiple_of(BLOCK);
        Some(Self {
            key: Key { run, sequence },
            start_ns,
            samples,
            carried: 0,
            bytes,
            path: file.path(),
            unsaved: None,
        })
    }

    pub fn read(&self) -> Result<Profile> {
        let import = match &self.unsaved {
            Some(bytes) => format::read(&bytes[..]),
            None => format::read(File::open(&self.path)?),
        };
        Ok(import?.profile)
    }
}

pub struct Spool {
    directory: PathBuf,
    limits: Limits,
    /// The oldest first.
    entries: VecDeque<Entry>,
    /// Samples that were given up, and have yet to be reported.
    dropped: u64,
    /// Each sample once, however often its loss is passed on.
    pub newly_dropped: u64,
    _lock: File,
}

impl Spool {
    pub fn open(directory: &Path, limits: Limits) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        let lock = File::open(directory)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(failure("another daemon is using it", "stop that one"));
            }
            other => other?,
        }
        let mut entries: Vec<_> = fs::read_dir(directory)?
            .filter_map(|file| Entry::found(&file.ok()?))
            .collect();
        entries.sort_by_key(|entry| entry.start_ns);
        Ok(Self {
            directory: directory.into(),
            limits,
            entries: entries.into(),
            dropped: 0,
            newly_dropped: 0,
            _lock: lock,
        })
    }

    /// Adds `slice`, and drops the oldest past the limits. After an error it is held in memory.
    pub fn push(&mut self, key: Key, slice: &Profile, now_ns: u64) -> Result<()> {
        let mut content = Vec::new();
        let dropped = std::mem::take(&mut self.dropped);
        let mut slice = std::borrow::Cow::Borrowed(slice);
        if dropped > 0 {
            slice.to_mut().about.count_loss(SPOOL_DROPPED, dropped);
        }
        format::pprof::write(&slice, &mut content)?;
        // Dropping this interval in turn must not lose the news of those before it.
        let (start_ns, samples) = (slice.about.start_ns, sample_count(&slice) + dropped);
        let path = self.directory.join(format!(
            "{start_ns}-{}-{}-{samples}.pb.gz",
            key.run, key.sequence
        ));
        let saved = output::write(&path, Access::Private, |out| Ok(out.write_all(&content)?));
        let bytes = (content.len() as u64).next_multiple_of(BLOCK);
        self.entries.push_back(Entry {
            key,
            start_ns,
            samples,
            carried: dropped,
            bytes,
            path,
            unsaved: saved.is_err().then(|| content.into()),
        });

        let oldest_ns = now_ns.saturating_sub(self.limits.retain_ns());
        let mut bytes: u64 = self.entries.iter().map(|entry| entry.bytes).sum();
        while self.entries.len() > 1
            && (bytes > self.limits.max_bytes || self.entries[0].start_ns < oldest_ns)
        {
            bytes -= self.entries[0].bytes;
            self.give_up(self.entries[0].key);
        }
        let unsaved = || self.entries.iter().filter(|entry| entry.unsaved.is_some());
        if let Some(oldest) = unsaved()
            .next()
            .filter(|_| unsaved().map(|entry| entry.bytes).sum::<u64>() > MAX_UNSAVED_BYTES)
        {
            self.give_up(oldest.key);
        }
        saved.map(drop)
    }

    pub fn oldest(&self, count: usize) -> Vec<Entry> {
        self.entries.iter().take(count).cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn remove(&mut self, key: Key) -> Option<Entry> {
        let position = self.entries.iter().position(|entry| entry.key == key)?;
        let entry = self.entries.remove(position)?;
        // A file that stays is sent again by the next run, which does no harm.
        let _ = fs::remove_file(&entry.path);
        Some(entry)
    }

    pub fn give_up(&mut self, key: Key) {
        if let Some(entry) = self.remove(key) {
            self.dropped += entry.samples;
            self.newly_dropped += entry.samples - entry.carried;
        }
    }
}
