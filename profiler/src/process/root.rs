//! A process's view of the file system.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    sync::Arc,
};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

#[derive(Clone, Debug)]
pub enum Root {
    /// The same as the profiler's.
    Ours,
    /// A container's or a chroot's, held open so that it outlives the process.
    Other(Arc<OwnedFd>),
    /// Another than ours, whose process ended before we could open it.
    Gone,
}

impl Root {
    /// Opens a regular file for reading. Neither `..` nor a symbolic link leads out of the root,
    /// and a FIFO or device is refused without being opened.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let handle = match self {
            Self::Ours => rustix::fs::openat(CWD, path, flags, Mode::empty())?,
            Self::Other(root) => {
                let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
                rustix::fs::openat2(root, path, flags, Mode::empty(), resolve)?
            }
            Self::Gone => return Err(io::Error::other("its container is gone")),
        };
        if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode) != FileType::RegularFile {
            return Err(io::Error::other("not a regular file"));
        }
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
    }
}
