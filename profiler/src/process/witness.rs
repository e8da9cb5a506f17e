//! Noticing that the process which showed us some code no longer has it.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use procfs::process::Process;
use profiler_common::records::{CodeHead, code_kind};
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub struct Witness {
    pub head: CodeHead,
    /// The size of its address space when the mapping was last looked for. To look takes a lock
    /// of the process's, so we do only when that changes.
    pages: Arc<AtomicU64>,
}

impl Witness {
    pub fn new(head: CodeHead) -> Self {
        Self {
            head,
            pages: Arc::default(),
        }
    }

    /// Those that have ended, or have unmapped their code. One whose thread has ended is among them.
    pub fn lost(mut witnesses: Vec<Self>) -> Vec<Self> {
        let mut sizes = FxHashMap::default();
        witnesses.retain(|witness| !witness.has_code(&mut sizes));
        witnesses
    }

    fn has_code(&self, sizes: &mut FxHashMap<u32, u64>) -> bool {
        let CodeHead {
            key,
            pid,
            tid,
            start,
            end,
            ..
        } = self.head;
        if key.kind == code_kind::ANONYMOUS {
            let stat = Process::new(pid as i32).and_then(|process| process.stat());
            return stat.is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1);
        }
        let pages = *sizes.entry(tid).or_insert_with(|| {
            let memory = Process::new(tid as i32).and_then(|thread| thread.statm());
            memory.map_or(0, |memory| memory.size)
        });
        pages != 0
            && (self.pages.swap(pages, Relaxed) == pages
                || key.kind != code_kind::FILE
                || fs::symlink_metadata(format!("/proc/{tid}/map_files/{start:x}-{end:x}")).is_ok())
    }
}
