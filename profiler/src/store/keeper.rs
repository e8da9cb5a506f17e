//! The writing side of either kind of store.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{clickhouse::Agent, clock::SteadyClock, relay::Trouble, sqlite::Writer, url_in};
use crate::profile::Profile;

/// For a local store, or for the spool of a fleet's.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub retain: Duration,
    pub max_bytes: u64,
}

impl Limits {
    pub(super) fn retain_ns(self) -> u64 {
        self.retain.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

pub struct Keeper {
    destination: Destination,
    clock: SteadyClock,
    started: Instant,
}

enum Destination {
    Local(Writer, Trouble),
    Fleet(Agent),
}

impl Keeper {
    pub fn open(location: &Path, host: &str, spools: &Path, limits: Limits) -> Result<Self> {
        let destination = match url_in(location) {
            Some(url) => Destination::Fleet(Agent::start(url, host, spools, limits)?),
            None => {
                let writer = Writer::open(location, limits)
                    .with_context(|| format!("cannot keep a store in {}", location.display()))?;
                Destination::Local(writer, Trouble::new("merge and trim the store"))
            }
        };
        Ok(Self {
            destination,
            clock: SteadyClock::default(),
            started: Instant::now(),
        })
    }

    /// Whether intervals are piling up in the spool.
    pub fn is_behind(&self) -> bool {
        matches!(&self.destination, Destination::Fleet(agent) if !agent.is_delivering())
    }

    /// The samples that the spool has given up since the last call.
    pub fn take_dropped(&self) -> u64 {
        match &self.destination {
            Destination::Local(..) => 0,
            Destination::Fleet(agent) => agent.take_dropped(),
        }
    }

    pub fn append(&mut self, slice: &Profile) -> Result<()> {
        let now_ns = self.clock.now_ns(
            slice.about.start_ns + slice.about.duration_ns,
            self.started.elapsed(),
        );
        match &mut self.destination {
            Destination::Local(writer, trouble) => {
                let appended = writer.append(slice);
                trouble.report(writer.tidy(now_ns));
                appended
            }
            Destination::Fleet(agent) => {
                agent.append(slice, now_ns);
                Ok(())
            }
        }
    }
}
