//! The processes that run generated code, and the names that have been read from them.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use parking_lot::Mutex;
use profiler_common::runtime::records::{Descriptor, Run, RuntimeFrame};
use rustc_hash::FxHashMap;

use super::{
    builds::Builds,
    list,
    support::{Attaching, Build, Chain, Engine, Native},
    threads::Threads,
};
use crate::{
    error::{causes, io_cause},
    process::{Code, Remote},
    shield::shielded,
};

/// Roughly, of the names that are remembered for one process.
const MOST_BYTES: usize = 8 << 20;
/// A process that had no runtime may have loaded one since.
const SECOND_LOOK: Duration = Duration::from_secs(1);
/// How often we look which have ended. Their last stacks may still be on their way.
const CENSUS: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Engines {
    pub builds: Builds,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    /// Each with whether it has been found to have ended.
    runs: FxHashMap<Run, (Arc<Examined>, bool)>,
    counted: Option<Instant>,
}

pub struct Examined {
    pub run: Run,
    /// Why its runtime cannot be read.
    note: Option<String>,
    pub threads: Option<Arc<Threads>>,
    attached: Option<(Arc<Remote>, Mutex<Attached>)>,
    /// A thread is stuck on its memory, so no other is sent.
    is_stuck: AtomicBool,
    looked: Instant,
}

/// `None` for a process with no runtime that generates code.
type Found = Result<Option<(Arc<Remote>, Box<dyn Engine>)>>;

struct Attached {
    engine: Box<dyn Engine>,
    names: FxHashMap<RuntimeFrame, Arc<Named>>,
    first_seen: FxHashMap<u64, Instant>,
    bytes: usize,
}

pub struct Named {
    pub native: Native,
    /// Those that follow it, leaf first.
    pub frames: Vec<Arc<Code>>,
    /// When its code was first seen, if that is [fleeting](super::support::Naming::fleeting).
    pub first_seen: Option<Instant>,
}

impl Engines {
    /// It can block.
    pub fn examine(&self, run: Run) -> Arc<Examined> {
        let known = self.known.lock().runs.get(&run).map(|(it, _)| it.clone());
        let holds = |it: &Arc<Examined>| {
            it.attached.is_some() || it.is_stuck.load(Relaxed) || it.looked.elapsed() < SECOND_LOOK
        };
        known.filter(holds).unwrap_or_else(|| {
            self.forget_ended();
            let examined = Examined::new(run, self.attach(run));
            self.known
                .lock()
                .runs
                .insert(run, (examined.clone(), false));
            examined
        })
    }

    /// For a process that may still be starting: a failure is not remembered.
    pub fn examine_early(&self, pid: u32) -> Option<(u64, Descriptor)> {
        let run = Remote::run_of(pid)?;
        if self.memory(run.key()).is_none() {
            self.forget_ended();
            let examined = Examined::new(run, Ok(Some(self.attach(run).ok()??)));
            let mut known = self.known.lock();
            if (known.runs.get(&run)).is_none_or(|(it, _)| it.attached.is_none()) {
                known.runs.insert(run, (examined, false));
            }
        }
        Some((run.key(), self.examine(run).descriptor()))
    }

    /// That of a process that has been examined, by the key of its run.
    pub fn memory(&self, key: u64) -> Option<Arc<Remote>> {
        let known = self.known.lock();
        let (_, (examined, _)) = known.runs.iter().find(|(run, _)| run.key() == key)?;
        Some(examined.attached.as_ref()?.0.clone())
    }

    pub fn give_up(&self, run: Run) {
        let mut known = self.known.lock();
        let new = || (Examined::new(run, Ok(None)), false);
        (known.runs.entry(run).or_insert_with(new).0.is_stuck).store(true, Relaxed);
    }

    pub fn forget_ended(&self) {
        let runs = {
            let mut known = self.known.lock();
            if known.counted.is_some_and(|it| it.elapsed() < CENSUS) {
                return;
            }
            known.counted = Some(Instant::now());
            known.runs.retain(|_, (_, has_ended)| !*has_ended);
            let attached = known
                .runs
                .values()
                .filter_map(|(it, _)| it.attached.as_ref());
            attached.for_each(|(memory, _)| memory.remains().forget_old());
            Vec::from_iter(known.runs.keys().copied())
        };
        for run in runs.into_iter().filter(|&run| !Remote::is_running(run)) {
            if let Some((_, has_ended)) = self.known.lock().runs.get_mut(&run) {
                *has_ended = true;
            }
        }
    }

    fn attach(&self, run: Run) -> Found {
        for (build, bias) in self.builds.of_process(run.pid as u32) {
            let attach: &dyn Fn(Attaching) -> _ = match &*build {
                Build::Generating(runtime, facts) => {
                    &|it| list::support(*runtime).attach(facts, it)
                }
                Build::Chained(Chain {
                    attach: Some(attach),
                    ..
                }) => attach,
                _ => continue,
            };
            let memory = Arc::new(Remote::open(run).context("its memory cannot be read")?);
            let process = Attaching {
                pid: run.pid as u32,
                bias,
                memory: memory.clone(),
            };
            return Ok(Some((memory, shielded(|| attach(process))?)));
        }
        Ok(None)
    }
}

impl Examined {
    fn new(run: Run, found: Found) -> Arc<Self> {
        let has_ended = |error: &&anyhow::Error| {
            io_cause(error).is_some_and(|it| it.kind() == io::ErrorKind::NotFound)
                || !Remote::is_running(run)
        };
        let note = found.as_ref().err().filter(|error| !has_ended(error));
        let note = note.map(|it| format!("a runtime's code has no names: {}", causes(it)));
        let found = found.ok().flatten();
        let has_threads = (found.as_ref()).is_some_and(|(_, engine)| engine.has_thread_names());
        Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let read = move |tid| this.upgrade()?.with(|it| it.engine.thread_name(tid));
            Self {
                run,
                note,
                threads: has_threads.then(|| Arc::new(Threads::new(run.pid as u32, read))),
                attached: found.map(|(memory, engine)| {
                    let names = FxHashMap::default();
                    (
                        memory,
                        Attached {
                            engine,
                            names,
                            first_seen: FxHashMap::default(),
                            bytes: 0,
                        }
                        .into(),
                    )
                }),
                is_stuck: false.into(),
                looked: Instant::now(),
            }
        })
    }

    /// For the kernel side, which is also told of a process that has no runtime.
    pub fn descriptor(&self) -> Descriptor {
        self.walker().map_or(Descriptor::zeroed(), |(it, _)| it)
    }

    pub fn walker(&self) -> Option<(Descriptor, &Remote)> {
        let descriptor =
            self.with(|it| Some(it.engine.descriptor()).filter(|it| it.runtime != 0))?;
        Some((descriptor, &self.attached.as_ref()?.0))
    }

    pub fn name(&self, frame: &RuntimeFrame) -> Option<Arc<Named>> {
        let key = RuntimeFrame {
            anchor: 0,
            ..*frame
        };
        self.with(
            |Attached {
                 engine,
                 names,
                 first_seen,
                 bytes,
             }| {
                if let Some(known) = names.get(&key) {
                    return Some(known.clone());
                }
                let (naming, object) =
                    (shielded(|| Ok(engine.name(frame))).ok()??, engine.object());
                if *bytes > MOST_BYTES {
                    (*names, *first_seen, *bytes) = Default::default();
                }
                let places = naming.frames.iter().flatten();
                *bytes += 192
                    + places
                        .map(|it| 64 + it.function.len() + it.file.len())
                        .sum::<usize>();
                let code = |places| {
                    Arc::new(Code::Managed {
                        object: object.clone(),
                        places,
                    })
                };
                let named = Arc::new(Named {
                    native: naming.native,
                    first_seen: (naming.fleeting)
                        .map(|it| *first_seen.entry(it).or_insert_with(Instant::now)),
                    frames: naming.frames.into_iter().map(code).collect(),
                });
                names.insert(key, named.clone());
                Some(named)
            },
        )
    }

    pub fn note(&self) -> Option<String> {
        (self.note.clone()).or_else(|| self.with(|it| it.engine.note()))
    }

    /// See [`Engine::is_steady_since`].
    pub fn is_steady_since(&self, moment: Instant) -> bool {
        self.with(|it| Some(it.engine.is_steady_since(moment))) != Some(false)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Attached) -> Option<T>) -> Option<T> {
        let (_, attached) = (self.attached.as_ref()).filter(|_| !self.is_stuck.load(Relaxed))?;
        work(&mut attached.lock())
    }
}
