//! Telling the kernel side which files are Python interpreters.
//!
//! Any file is recognised once a sample has met it. But that sample may be a crash, or the start of
//! a long wait, so we also look ahead: at the processes that are there, and at those that start.

use std::{
    future,
    time::{Duration, Instant},
};

use anyhow::Result;
use aya::maps::HashMap;
use indexmap::IndexSet;
use profiler_common::python::{MAX_SEGMENTS, Segment};

use super::{Kernel, Scope};
use crate::runtime::python::{self, Build};

/// The dynamic loader takes about this long to map `libpython`, and Python ten times as long to
/// come to a script's first line.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Interpreters {
    /// The keys that the kernel side has, oldest first.
    loaded: IndexSet<u64>,
    /// Processes that have just started, and when we heard of each.
    starting: Vec<(u32, Instant)>,
}

impl Interpreters {
    pub fn look_ahead(kernel: &mut Kernel, scope: &Scope) -> Result<Self> {
        kernel.attach_to_raw_tracepoint("on_exec_of_python", "sched_process_exec")?;
        let mut ids = [&scope.pids[..], &scope.tids].concat();
        if ids.is_empty() {
            ids.extend(python::likely_processes());
        }
        let mut interpreters = Self::default();
        for build in ids.into_iter().filter_map(python::interpreter_of) {
            interpreters.load(&build, kernel)?;
        }
        Ok(interpreters)
    }

    pub fn load(&mut self, build: &Build, kernel: &mut Kernel) -> Result<()> {
        let Build::Known(segments) = build else {
            return Ok(());
        };
        for (key, segment) in segments {
            if let (old_position, false) = self.loaded.insert_full(*key) {
                self.loaded.move_index(old_position, self.loaded.len() - 1);
                continue;
            }
            let mut map: HashMap<_, u64, Segment> = kernel.map("PYTHON_SEGMENTS")?.try_into()?;
            if self.loaded.len() > MAX_SEGMENTS as usize
                && let Some(oldest) = self.loaded.shift_remove_index(0)
            {
                map.remove(&oldest)?;
            }
            map.insert(key, segment, 0)?;
            kernel.count_interpreter();
        }
        Ok(())
    }

    pub fn expect(&mut self, pid: u32, kernel: &mut Kernel) -> Result<()> {
        self.starting.push((pid, Instant::now()));
        self.look_again(kernel)
    }

    /// Ends when it is time for [`Self::look_again`]. The pauses grow.
    pub async fn pause(&self) {
        match self.starting.last() {
            Some((_, since)) => tokio::time::sleep((since.elapsed() / 2).max(FIRST_PAUSE)).await,
            None => future::pending().await,
        }
    }

    pub fn look_again(&mut self, kernel: &mut Kernel) -> Result<()> {
        for (pid, since) in std::mem::take(&mut self.starting) {
            match python::interpreter_of(pid) {
                Some(build) => self.load(&build, kernel)?,
                None if since.elapsed() < PATIENCE => self.starting.push((pid, since)),
                None => {}
            }
        }
        Ok(())
    }
}
