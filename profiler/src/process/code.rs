//! The things that a user frame can point into.

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use memmap2::Mmap;

use super::Root;

/// Says what a frame's offset counts from.
#[derive(Debug)]
pub enum Code {
    /// The offset is in this file. The vDSO is a file too, with the path `[vdso]`.
    File(Arc<MappedFile>),
    /// The offset is in a file that could not be opened.
    Unreadable { path: PathBuf, reason: String },
    /// Executable memory with no file. The frame's address is `base` plus its offset.
    Anonymous {
        base: u64,
        pid: u32,
        /// The process's id in its own pid namespace.
        inner_pid: u32,
        uid: u32,
        root: Root,
    },
    /// A place in a script, which an interpreter's own frame has named. The offset is 0.
    Interpreted {
        function: String,
        file: String,
        line: u32,
    },
}

/// An executable file, held open so that it outlives its processes and its path.
#[derive(Debug)]
pub struct MappedFile {
    /// Unique for the life of this process: a key for caches.
    pub serial: u64,
    /// Inside `root`. It may by now name another file, or none.
    pub path: PathBuf,
    pub root: Root,
    pub file: File,
    bytes: Mmap,
    modified: Option<SystemTime>,
}

impl MappedFile {
    pub fn new(file: File, path: PathBuf, root: Root) -> io::Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let modified = file.metadata()?.modified().ok();
        // SAFETY: the bytes are only ever parsed as untrusted input, so a concurrent write can
        // spoil an answer but not our memory.
        let bytes = unsafe { Mmap::map(&file) }?;
        Ok(Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            path,
            root,
            file,
            bytes,
            modified,
        })
    }

    /// False once the file has been written over in place, so that its names are another build's.
    pub fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| {
            now.len() == self.bytes.len() as u64 && now.modified().ok() == self.modified
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
