//! Names for generated code, from the files that JIT compilers write for perf.

pub(super) mod code_map;
pub(super) mod jitdump;
pub(super) mod perf_map;
mod process;
pub(super) mod tail;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use code_map::CodeMap;
pub use process::JitProcess;
use tail::Tail;

use super::{Place, RUNTIMES, Reach, Runtime};
use crate::{
    error,
    process::{Root, stall},
};

/// A runtime is asked for its names in each interval, but no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// What a map file says happened.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Change {
    Load {
        addresses: Range<u64>,
        name: Box<str>,
    },
    Move {
        from: u64,
        to: Range<u64>,
    },
}

/// One process's generated code, followed as its files grow.
pub struct JitNames {
    process: JitProcess,
    runtime: Option<&'static dyn Runtime>,
    map: CodeMap,
    perf_map: Tail,
    jitdump: Option<(std::fs::File, Tail)>,
    /// Looking at the process's mappings is slow, so the pause doubles each time.
    next_look: (Instant, Duration),
    asked: Option<Instant>,
    notes: Vec<String>,
    /// Whether it has the process's root, and reads its files.
    is_open: bool,
}

impl JitNames {
    pub fn new(process: JitProcess) -> Self {
        Self {
            process,
            runtime: None,
            map: CodeMap::default(),
            perf_map: Tail::default(),
            jitdump: None,
            next_look: (Instant::now(), Duration::from_millis(50)),
            asked: None,
            notes: Vec::new(),
            is_open: false,
        }
    }

    pub fn open(&mut self, root: Root) {
        (self.process.root, self.is_open) = (root, true);
        self.follow();
        // Whatever was replaced before now is history.
        self.end_interval();
    }

    /// Reads the rest of the files, and then holds only their names.
    pub fn close(&mut self) {
        self.look_at_process();
        self.follow();
        (self.process.root, self.jitdump, self.is_open) = (Root::Gone, None, false);
    }

    /// Reads what is new. True if code has taken the place of other code: until
    /// [`Self::end_interval`], those addresses keep their old names.
    pub fn follow(&mut self) -> bool {
        if Instant::now() >= self.next_look.0 {
            self.look_at_process();
        }
        if self.is_open
            && let Err(error) = self.read_files()
        {
            self.note(error::causes(&error));
        }
        self.map.has_replacements()
    }

    pub fn end_interval(&mut self) {
        self.map.replace();
    }

    /// For each address, its function and how far into that it is.
    pub fn places(&mut self, addresses: &[u64], reach: Reach) -> Vec<Option<(Place, u64)>> {
        if self.asked.is_none() {
            self.look_at_process();
        }
        let was_asked = self.ask(reach);
        self.follow();
        if was_asked {
            self.map.prefer_snapshot();
        }
        let place = |&address| {
            let (name, into) = self.map.find(address)?;
            let place = RUNTIMES
                .iter()
                .find_map(|runtime| runtime.read_jit_name(name));
            Some((place.unwrap_or_else(|| Place::only_function(name)), into))
        };
        addresses.iter().map(place).collect()
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Gives whether the runtime was asked.
    fn ask(&mut self, reach: Reach) -> bool {
        let due = self
            .asked
            .is_none_or(|asked| asked.elapsed() >= SHORTEST_PAUSE);
        let Some(runtime) = self
            .runtime
            .filter(|_| due && self.is_open && self.process.is_alive())
        else {
            return false;
        };
        if self.asked.is_none()
            && let Some(advice) = runtime.stack_advice(&self.process)
        {
            self.note(advice);
        }
        self.asked = Some(Instant::now());
        if let Err(error) = stall::excused(|| runtime.request_names(&self.process, reach))
            && self.process.is_alive()
        {
            self.note(error::causes(&error));
            // Each try could cost the same long wait.
            self.runtime = None;
        }
        true
    }

    fn look_at_process(&mut self) {
        if !self.is_open {
            return;
        }
        self.next_look = (
            Instant::now() + self.next_look.1,
            (self.next_look.1 * 2).min(Duration::from_secs(30)),
        );
        let files = self.process.mapped_files();
        if self.asked.is_none() {
            let names = || files.iter().filter_map(|path| path.file_name()?.to_str());
            let runs = |runtime: &&dyn Runtime| {
                runtime
                    .engine()
                    .is_some_and(|engine| names().any(engine.is_in))
            };
            self.runtime = RUNTIMES.into_iter().find(runs);
        }
        if self.jitdump.is_none() {
            match self.process.open_jitdump(&files) {
                Ok(file) => self.jitdump = file.map(|file| (file, Tail::default())),
                Err(error) => self.note(error::causes(&error)),
            }
        }
    }

    fn read_files(&mut self) -> anyhow::Result<()> {
        use anyhow::Context;
        let pid = self.process.pid;
        if let Some((file, tail)) = &mut self.jitdump {
            tail.follow(file, &mut self.map, jitdump::read)
                .with_context(|| format!("stopped reading the jitdump file of pid {pid}"))?;
        }
        if let Some(file) = self.process.open_perf_map()? {
            self.perf_map
                .follow(&file, &mut self.map, perf_map::read)
                .with_context(|| format!("stopped reading the perf map of pid {pid}"))?;
        }
        Ok(())
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
