//! Telling the kernel side which files are Python interpreters.
//!
//! Any file is recognised once a sample has met it. But that sample may be a crash, or the start of
//! a long wait, so we also look ahead: at the processes that are there, and at those that start.

use anyhow::Result;
use aya::maps::HashMap;
use indexmap::IndexSet;
use profiler_common::python::{MAX_SEGMENTS, Segment};

use super::{Kernel, Scope};
use crate::{
    process::stall::Deputy,
    runtime::python::{self, Build},
};

#[derive(Default)]
pub struct Interpreters {
    /// The keys that the kernel side has, oldest first.
    loaded: IndexSet<u64>,
}

impl Interpreters {
    pub fn look_ahead(kernel: &mut Kernel, scope: &Scope) -> Result<Self> {
        kernel.attach_to_raw_tracepoint("on_exec_of_python", "sched_process_exec")?;
        let mut ids = [&scope.pids[..], &scope.tids].concat();
        if ids.is_empty() {
            ids.extend(python::likely_processes());
        }
        let mut interpreters = Self::default();
        let mut deputy = Deputy::<()>::default();
        let look = |id| deputy.call(move |()| python::interpreter_of(id)).ok()?;
        for build in ids.into_iter().filter_map(look) {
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
}
