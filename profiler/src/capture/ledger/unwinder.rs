//! Finishing copied stacks on a thread of their own, since that reads files.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use profiler_common::{
    frame::{CodeId, Frame, NO_CODE, StackId},
    records::Mapping,
    rule::Rule,
    step::{Cursor, End},
};
use rustc_hash::FxHashMap;

use super::{
    errands::{Report, Reporter},
    stacks::Draft,
};
use crate::{
    process::stall::{Deputy, Stall},
    unwind::{self, CopiedStack, Source, Tables},
};

/// The rest of a stack, as the kernel side copied it.
pub(super) struct Rest {
    pub cursor: Cursor,
    pub stack: CopiedStack,
    /// Sorted.
    pub mappings: Arc<[Mapping]>,
    pub lacks_mappings: bool,
    /// The memory that it shares with no other copy.
    pub bytes: usize,
}

pub(super) struct Finished {
    id: StackId,
    frames: Vec<Frame>,
    stack_pointers: Vec<u32>,
    end: End,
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
}

impl Unwinder {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn finish(
        &mut self,
        draft: Draft,
        rest: Arc<Rest>,
        sources: FxHashMap<CodeId, Source>,
        reporter: Reporter,
    ) {
        let (id, mut frames) = (draft.id, draft.frames.clone());
        let mut stack_pointers = draft.script.stack_pointers.clone();
        let reading = self.reading.clone();
        self.bytes_queued += draft.bytes();
        self.queue.push_back(draft);
        self.deputy.send(move |tables| {
            let source = |code| {
                reading.store(code, Relaxed);
                sources.get(&code)
            };
            let end = unwind::finish(
                &mut frames,
                &mut stack_pointers,
                rest.cursor,
                &rest.stack,
                &rest.mappings,
                source,
                tables,
            );
            reading.store(NO_CODE, Relaxed);
            reporter.send(Report::Finished(Finished {
                id,
                frames,
                stack_pointers,
                end: match end {
                    End::NotCode if rest.lacks_mappings => End::RingFull,
                    end => end,
                },
                pages: new_pages(tables),
            }));
        });
    }

    /// `None` if it comes from a thread that was given up.
    pub fn complete(&mut self, finished: Finished) -> Option<Draft> {
        let mut draft = self.queue.pop_front_if(|draft| draft.id == finished.id)?;
        self.bytes_queued -= draft.bytes();
        (draft.frames, draft.end, draft.rest) = (finished.frames, finished.end, None);
        draft.script.stack_pointers = finished.stack_pointers;
        Some(draft)
    }

    /// If the thread is stuck: the code that it is stuck on, and the stacks that it has not done.
    pub fn stall(&mut self) -> Option<(Stall, CodeId, VecDeque<Draft>)> {
        let stall = (!self.is_idle()).then(|| self.deputy.stall())??;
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
