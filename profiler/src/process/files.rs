//! Opening the very file that a process maps, whatever has become of its path.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use profiler_common::records::{CodeHead, FileIdentity, RootIdentity, code_kind};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};

use super::{Code, MappedFile, Root, vdso};

/// Bounds the memory of files seen before.
const MAX_SEEN: usize = 1 << 15;

/// The kernel side's announcement of code.
pub struct Sighting<'a> {
    pub head: CodeHead,
    /// The path's parts, last first, each ending in a zero byte.
    pub path: &'a [u8],
}

/// Shares each open file and root for as long as anybody holds it.
pub struct Files {
    our_root: Option<RootIdentity>,
    roots: FxHashMap<RootIdentity, Weak<OwnedFd>>,
    open: FxHashMap<FileIdentity, Weak<Code>>,
    seen: FxHashSet<FileIdentity>,
    /// Files never seen before, since [`Self::forget_closed`]: a measure of churn.
    pub newcomers: usize,
}

impl Files {
    pub fn new() -> Self {
        Self {
            our_root: open_directory("/").and_then(identity_of_root),
            roots: FxHashMap::default(),
            open: FxHashMap::default(),
            seen: FxHashSet::default(),
            newcomers: 0,
        }
    }

    pub fn code(&mut self, sighting: &Sighting<'_>) -> Arc<Code> {
        let CodeHead {
            key,
            pid,
            inner_pid,
            uid,
            ..
        } = sighting.head;
        if let Some(code) = self.open.get(&key.identity).and_then(Weak::upgrade) {
            return code;
        }
        self.newcomers += usize::from(self.seen.insert(key.identity));
        let code = Arc::new(match key.kind {
            code_kind::ANONYMOUS => {
                let root = self.root(&sighting.head);
                Code::Anonymous {
                    base: key.identity.size,
                    pid,
                    inner_pid,
                    uid,
                    root,
                }
            }
            code_kind::VDSO => {
                let path = PathBuf::from("[vdso]");
                let map = |file| MappedFile::new(file, path.clone(), Root::Ours);
                file_code(vdso::copy().and_then(map), path)
            }
            _ => {
                let (root, path) = (self.root(&sighting.head), sighting.path_within_root());
                file_code(open(sighting, &root, &path), path)
            }
        });
        if !matches!(*code, Code::Unreadable { .. }) {
            self.open.insert(key.identity, Arc::downgrade(&code));
        }
        code
    }

    pub fn forget_closed(&mut self) {
        self.open.retain(|_, code| code.strong_count() > 0);
        self.roots.retain(|_, root| root.strong_count() > 0);
        self.newcomers = 0;
        if self.seen.len() > MAX_SEEN {
            self.seen.clear();
        }
    }

    fn root(&mut self, head: &CodeHead) -> Root {
        if Some(head.root) == self.our_root {
            return Root::Ours;
        }
        if let Some(held) = self.roots.get(&head.root).and_then(Weak::upgrade) {
            return Root::Other(held);
        }
        // Overlay file systems can report other inode numbers than the kernel side reads, so for
        // the thread itself the mount is evidence enough.
        let own = open_directory(format!("/proc/{}/root", head.tid)).filter(|root| {
            identity_of_root(root).is_some_and(|found| found.mount == head.root.mount)
        });
        match own.or_else(|| root_of_any_process(head.root)) {
            None => Root::Gone,
            Some(root) if identity_of_root(&root) == self.our_root => Root::Ours,
            Some(root) => {
                let held = Arc::new(root);
                self.roots.insert(head.root, Arc::downgrade(&held));
                Root::Other(held)
            }
        }
    }
}

impl Sighting<'_> {
    fn path_within_root(&self) -> PathBuf {
        join(
            self.path
                .get(..self.head.bytes_within_root as usize)
                .unwrap_or(self.path),
        )
    }
}

fn join(parts: &[u8]) -> PathBuf {
    let parts = parts
        .rsplit(|&byte| byte == 0)
        .filter(|part| !part.is_empty());
    let mut path = PathBuf::from("/");
    path.extend(parts.map(OsStr::from_bytes));
    path
}

fn file_code(file: io::Result<MappedFile>, path: PathBuf) -> Code {
    match file {
        Ok(file) => Code::File(Arc::new(file)),
        Err(error) => Code::Unreadable {
            path,
            reason: error.to_string(),
        },
    }
}

/// While the process lives, `/proc` has even a deleted file. Afterwards its path may still do.
fn open(sighting: &Sighting<'_>, root: &Root, path: &Path) -> io::Result<MappedFile> {
    let CodeHead {
        key,
        tid,
        start,
        end,
        ..
    } = sighting.head;
    let link = match key.kind {
        code_kind::MOVED_TEXT => format!("/proc/{tid}/exe"),
        _ => format!("/proc/{tid}/map_files/{start:x}-{end:x}"),
    };
    let checked = |within: &Root, at: &Path| {
        // Mapped first, so that any write is seen either here or by `is_unchanged`.
        let mapped = MappedFile::new(within.open(at)?, path.into(), root.clone())?;
        let is_same = is_same_file(&mapped.file, &key.identity)?;
        is_same
            .then_some(mapped)
            .ok_or_else(|| io::Error::other("it was replaced, and its process is gone"))
    };
    checked(&Root::Ours, link.as_ref())
        .or_else(|_| checked(root, path))
        .or_else(|error| checked(&Root::Ours, &join(sighting.path)).map_err(|_| error))
}

/// Device numbers are left out: btrfs and overlayfs report others than their inodes have. overlayfs
/// may also add high bits to the inode number.
fn is_same_file(file: &File, identity: &FileIdentity) -> io::Result<bool> {
    let found = file.metadata()?;
    Ok(found.ino() as u32 == identity.inode as u32
        && found.size() == identity.size
        && found.mtime() as u64 == identity.modified_seconds
        && found.mtime_nsec() as u32 == identity.modified_nanoseconds)
}

/// For a container whose short-lived process has ended, while others in it have not.
fn root_of_any_process(wanted: RootIdentity) -> Option<OwnedFd> {
    let mut roots = (fs::read_dir("/proc").ok()?.flatten())
        .filter_map(|process| open_directory(process.path().join("root")));
    roots.find(|root| identity_of_root(root) == Some(wanted))
}

fn open_directory(path: impl AsRef<Path>) -> Option<OwnedFd> {
    rustix::fs::open(
        path.as_ref(),
        OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()
}

fn identity_of_root(root: impl AsFd) -> Option<RootIdentity> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let found = rustix::fs::statx(root, "", flags, StatxFlags::INO | StatxFlags::MNT_ID).ok()?;
    Some(RootIdentity {
        mount: found.stx_mnt_id,
        inode: found.stx_ino,
    })
}
