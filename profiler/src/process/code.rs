//! The things that a user frame can point into.

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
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
}

impl MappedFile {
    pub fn new(file: File, path: PathBuf, root: Root) -> io::Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the bytes are only ever parsed as untrusted input, so a concurrent write can
        // spoil an answer but not our memory.
        let bytes = unsafe { Mmap::map(&file) }?;
        Ok(Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            path,
            root,
            file,
            bytes,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
