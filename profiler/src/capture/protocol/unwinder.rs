//! Finishing copied stacks and naming generated code, on a thread of their own: both can block.

use std::{
    cell::{LazyCell, OnceCell},
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Instant,
};

use profiler_common::{
    arch::{rule::Rule, step::Cursor},
    frame::{CodeId, End, NO_CODE, StackId},
    records::Mapping,
    runtime::records::{Descriptor, RuntimeFrame},
};
use rustc_hash::FxHashMap;

use super::{
    errands::{Report, Reporter},
    stacks::Draft,
};
use crate::{
    process::{
        Remote,
        stall::{Deputy, LOOK, Stall},
    },
    runtime::{Engines, Named, Threads},
    unwind::{self, CopiedStack, Snapshot, Source, Tables, Walked},
};

/// The rest of a stack, as the kernel side copied it.
pub(super) struct Rest {
    pub cursor: Cursor,
    /// Then its outermost frames are wanted, however deep it is, and its code cannot be replaced.
    pub is_dying: bool,
    pub stack: CopiedStack,
    /// Sorted.
    pub mappings: Arc<[Mapping]>,
    pub lacks_mappings: bool,
    /// The memory that it shares with no other copy.
    pub bytes: usize,
    /// The earliest that it can have been taken.
    pub not_before: Instant,
}

pub(super) struct Finished {
    id: StackId,
    /// What the copy adds, if there was one.
    pub rest: Option<Walked>,
    names: Vec<Option<Arc<Named>>>,
    pub threads: Option<Arc<Threads>>,
    was_too_late: bool,
    /// That of its process, with its key.
    pub descriptor: Option<(u64, Descriptor)>,
    pub note: Option<String>,
    /// The pages of tables that were built for it, with their keys.
    pub pages: Vec<(u64, Vec<(u16, Rule)>)>,
}

#[derive(Default)]
pub(super) struct Unwinder {
    deputy: Deputy<Tables>,
    /// In the order in which they are done.
    queue: VecDeque<Draft>,
    pub bytes_queued: usize,
    /// The code whose file the thread turned to last.
    reading: Arc<AtomicU32>,
    /// Since when it has had work without a break.
    busy_since: Option<Instant>,
}

impl Unwinder {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn finish(
        &mut self,
        draft: Draft,
        sources: FxHashMap<CodeId, Source>,
        engines: Engines,
        reporter: Reporter,
    ) {
        let (id, depth, rest) = (draft.id, draft.frames.len(), draft.rest.clone());
        let (head, mut generated) = (draft.beside.head, draft.beside.generated.clone());
        let reading = self.reading.clone();
        if self.is_idle() {
            self.busy_since = Some(Instant::now());
        }
        self.bytes_queued += draft.bytes();
        self.queue.push_back(draft);
        self.deputy.send(move |tables| {
            let process = OnceCell::new();
            let examine = || {
                let look = || {
                    reading.store(NO_CODE, Relaxed);
                    head.map(|head| engines.examine(head.run))
                };
                process.get_or_init(look).as_deref()
            };
            let from_kernel = generated.len();
            let is_dying = rest.as_ref().is_some_and(|it| it.is_dying);
            let copied = rest.map(|rest| {
                let copy = Snapshot {
                    stack: &rest.stack,
                    mappings: &rest.mappings,
                    sources: &|code| {
                        reading.store(code, Relaxed);
                        sources.get(&code)
                    },
                    engine: &|| examine()?.walker(),
                };
                let mut walked = unwind::finish(copy, rest.cursor, depth, is_dying, tables);
                if walked.end == End::NotCode && rest.lacks_mappings {
                    walked.end = End::RingFull;
                }
                generated.extend(&walked.generated);
                (walked, rest)
            });
            reading.store(NO_CODE, Relaxed);
            // The walk of a copy made its checks too late to notice that code was replaced.
            let is_steady = LazyCell::new(|| {
                (copied.as_ref().zip(examine()))
                    .is_some_and(|((_, rest), process)| process.is_steady_since(rest.not_before))
            });
            let is_still_there = LazyCell::new(|| {
                (copied.as_ref().zip(examine().and_then(|it| it.walker()))).is_some_and(
                    |((walked, rest), (_, memory))| walked.is_still_in(&rest.stack, memory),
                )
            });
            let name = |(position, frame): (usize, &RuntimeFrame)| {
                let is_sure = position < from_kernel || is_dying;
                let process = examine().filter(|_| is_sure || *is_steady || *is_still_there)?;
                let named = process.name(frame)?;
                let may_be_newer = (named.first_seen.zip(copied.as_ref()))
                    .is_some_and(|(seen, (_, rest))| seen > rest.not_before);
                (is_sure || !may_be_newer || *is_still_there).then_some(named)
            };
            let names = generated.iter().enumerate().map(name).collect();
            let process = process.get().and_then(Option::as_ref);
            let threads = process.and_then(|process| process.threads.clone());
            if let Some((threads, head)) = threads.as_ref().zip(head) {
                threads.learn(head.tid);
            }
            reporter.send(Report::Finished(Box::new(Finished {
                id,
                rest: copied.map(|(walked, _)| walked),
                names,
                threads,
                was_too_late: generated.is_empty()
                    && process.is_some_and(|it| !Remote::is_running(it.run)),
                descriptor: process.map(|it| (it.run.key(), it.descriptor())),
                note: process.and_then(|it| it.note()),
                pages: new_pages(tables),
            })));
        });
    }

    /// `None` if it comes from a thread that was given up.
    pub fn complete(&mut self, finished: Finished) -> Option<Draft> {
        let mut draft = self.queue.pop_front_if(|draft| draft.id == finished.id)?;
        self.bytes_queued -= draft.bytes();
        let beside = &mut draft.beside;
        if let Some(rest) = finished.rest {
            (draft.frames).extend(rest.frames.iter().map(|(frame, _)| frame));
            (beside.stack_pointers).extend(rest.frames.iter().map(|&(_, sp)| sp as u32));
            beside.generated.extend(rest.generated);
            (draft.end, draft.rest) = (rest.end, None);
        }
        beside.names = finished.names;
        beside.was_too_late = finished.was_too_late;
        Some(draft)
    }

    /// If the thread is stuck: the code that it is stuck on, and the stacks that it has not done.
    pub fn stall(&mut self) -> Option<(Stall, CodeId, VecDeque<Draft>)> {
        // Asking the kernel costs more than naming a stack does.
        let is_slow = !self.is_idle() && self.busy_since?.elapsed() >= LOOK;
        let stall = is_slow.then(|| self.deputy.stall())??;
        self.bytes_queued = 0;
        let code = std::mem::take(&mut self.reading).load(Relaxed);
        Some((stall, code, std::mem::take(&mut self.queue)))
    }

    /// Lets go of every file. Pages are built again as they are needed.
    pub fn forget(&mut self) {
        self.deputy.send(|tables| {
            log::trace!("forgot {} pages of tables", tables.page_count());
            *tables = Tables::default();
        });
    }
}

fn new_pages(tables: &mut Tables) -> Vec<(u64, Vec<(u16, Rule)>)> {
    let pages = tables.take_new_pages().into_iter().map(|(key, page)| {
        let rows = tables.rows()[page.first_row as usize..][..page.rows as usize].iter();
        let rules = rows.filter_map(|row| Some((row.start, *tables.rules().nth(row.rule.into())?)));
        (key, rules.collect())
    });
    pages.collect()
}
