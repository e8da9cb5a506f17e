//! One host's writer: every interval goes to the spool, and a thread empties that.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    Client,
    insert::{Inserter, Key},
    spool::Spool,
};
use crate::{
    error::{Hint, causes},
    profile::Profile,
    store::{Limits, digest::digest, http::Refusal, relay::Trouble},
    terminal::{note, warn},
};

/// Intervals in one insert, while catching up.
const BATCH: usize = 12;
const LAST_CHANCE: Duration = Duration::from_secs(4);

pub struct Agent {
    spool: Arc<Mutex<Spool>>,
    next: Key,
    /// `None` once stopping.
    wake: Option<SyncSender<()>>,
    /// Disconnects when the sender has ended.
    done: Receiver<()>,
    trouble: Trouble,
    is_delivering: Arc<AtomicBool>,
}

fn locked(spool: &Mutex<Spool>) -> MutexGuard<'_, Spool> {
    spool.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Agent {
    /// Fails if the server refuses us, but not if it is down.
    pub fn start(url: &str, host: &str, spools: &Path, limits: Limits) -> Result<Self> {
        let client = Client::new(url)?;
        let directory = spools.join(format!(
            "{:08x}",
            crc32fast::hash(format!("{} {host}", url.trim_end_matches('/')).as_bytes())
        ));
        let spool = Spool::open(&directory, limits)
            .with_context(|| format!("cannot use the spool {}", directory.display()));
        let spool = Arc::new(Mutex::new(
            spool.hint("name another directory with --spool")?,
        ));
        let mut sender = Sender {
            client,
            spool: spool.clone(),
            inserter: Inserter::default(),
            is_prepared: false,
        };

        let (wake, wakes) = mpsc::sync_channel(1);
        let (running, done) = mpsc::channel();
        let (verdict, first_contact) = mpsc::channel();
        let mut trouble = Trouble::new(&format!("write to {url}"));
        let is_delivering = Arc::new(AtomicBool::new(true));
        let outcome = is_delivering.clone();
        thread::Builder::new()
            .name("clickhouse".into())
            .spawn(move || {
                match sender.prepare() {
                    Err(error) if error.chain().any(|link| link.is::<Refusal>()) => {
                        drop(verdict.send(error))
                    }
                    result => drop(trouble.report(result)),
                }
                drop(verdict);
                for () in wakes {
                    outcome.store(trouble.report(sender.empty_spool()), Ordering::Relaxed);
                }
                drop(running);
            })?;
        if let Ok(refusal) = first_contact.recv_timeout(LAST_CHANCE) {
            return Err(refusal.context(format!("cannot write to {url}")));
        }
        let next = Key {
            run: digest((fastrand::u64(..), std::time::SystemTime::now())),
            sequence: 0,
        };
        Ok(Self {
            spool,
            next,
            wake: Some(wake),
            done,
            is_delivering,
            trouble: Trouble::new("write to the spool"),
        })
    }

    pub fn is_delivering(&self) -> bool {
        self.is_delivering.load(Ordering::Relaxed)
    }

    /// The samples that the spool has given up since the last call.
    pub fn take_dropped(&self) -> u64 {
        std::mem::take(&mut locked(&self.spool).newly_dropped)
    }

    pub fn append(&mut self, slice: &Profile, now_ns: u64) {
        self.next.sequence += 1;
        self.trouble
            .report(locked(&self.spool).push(self.next, slice, now_ns));
        // If this fails, the sender has been woken already.
        let _ = self.wake.as_ref().map(|wake| wake.try_send(()));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.wake = None;
        let _ = self.done.recv_timeout(LAST_CHANCE);
        match locked(&self.spool).len() {
            0 => {}
            waiting => note(format!(
                "the spool keeps what was not sent ({waiting} intervals) for the next start"
            )),
        }
    }
}

struct Sender {
    client: Client,
    spool: Arc<Mutex<Spool>>,
    inserter: Inserter,
    is_prepared: bool,
}

impl Sender {
    fn prepare(&mut self) -> Result<()> {
        if !self.is_prepared {
            self.client.prepare()?;
            self.is_prepared = true;
        }
        Ok(())
    }

    fn empty_spool(&mut self) -> Result<()> {
        self.prepare()?;
        loop {
            let entries = locked(&self.spool).oldest(BATCH);
            if entries.is_empty() {
                return Ok(());
            }
            let mut slices = Vec::new();
            for entry in entries {
                match entry.read() {
                    Ok(slice) => slices.push((entry.key, slice)),
                    Err(error) => {
                        warn(format!(
                            "dropped an interval from the spool: {}",
                            causes(&error)
                        ));
                        locked(&self.spool).give_up(entry.key);
                    }
                }
            }
            // The server may come back empty, or upgraded.
            self.inserter
                .insert(&self.client, &slices)
                .inspect_err(|_| self.is_prepared = false)?;
            for (key, _) in slices {
                locked(&self.spool).remove(key);
            }
        }
    }
}
