//! The cache of downloads. What we add to it is its owner's, and is bounded.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use tempfile::NamedTempFile;

use crate::symbols::search::is_build_id;

/// Of all that we have added. The oldest goes first.
pub const MAX_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 4096;
/// How long an empty file means that no server has it.
const MISS_LASTS: Duration = Duration::from_secs(600);
/// Lists our entries, the oldest first. Those of other clients are left to them.
const OURS: &str = "profiler-downloads";

pub struct Cache {
    pub root: PathBuf,
    max_bytes: u64,
}

pub enum Cached {
    File(PathBuf),
    Miss,
    Nothing,
}

impl Cache {
    pub fn find() -> Option<Self> {
        let variable = |name| {
            env::var_os(name)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let root = variable("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let home = env::home_dir();
            let old = home
                .as_ref()
                .map(|home| home.join(".debuginfod_client_cache"));
            let caches = variable("XDG_CACHE_HOME").or(home.map(|home| home.join(".cache")));
            (old.filter(|old| old.is_dir())).or(caches.map(|all| all.join("debuginfod_client")))
        })?;
        Some(Self {
            root: std::path::absolute(root).ok()?,
            max_bytes: MAX_BYTES,
        })
    }

    /// An entry is `BUILD_ID/ARTIFACT`.
    pub fn look_up(&self, entry: &str) -> Cached {
        let path = self.root.join(entry);
        let is_recent = |it: &fs::Metadata| {
            (it.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|age| age < MISS_LASTS))
        };
        match fs::metadata(&path) {
            Ok(found) if found.len() > 0 => Cached::File(path),
            Ok(found) if is_recent(&found) => Cached::Miss,
            _ => Cached::Nothing,
        }
    }

    pub fn new_file(&self) -> io::Result<NamedTempFile> {
        self.as_owner(|| {
            fs::create_dir_all(&self.root)?;
            NamedTempFile::new_in(&self.root)
        })
    }

    pub fn keep(&self, file: NamedTempFile, entry: &str) -> io::Result<PathBuf> {
        let path = self.root.join(entry);
        self.as_owner(|| {
            path.parent().map(fs::create_dir_all).transpose()?;
            file.persist(&path)?;
            self.make_room_for(entry)
        })?;
        Ok(path)
    }

    fn make_room_for(&self, newest: &str) -> io::Result<()> {
        let list = fs::read_to_string(self.root.join(OURS)).unwrap_or_default();
        let is_entry = |line: &&str| matches!(line.split_once('/'), Some((id, "debuginfo" | "executable")) if is_build_id(id));
        let earlier = list.lines().filter(|&line| line != newest).filter(is_entry);
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for entry in earlier.chain([newest]).rev() {
            let path = self.root.join(entry);
            let Ok(found) = fs::metadata(&path) else {
                continue;
            };
            let has_room = bytes + found.len() <= self.max_bytes && kept.len() < MAX_ENTRIES;
            if has_room && !matches!(self.look_up(entry), Cached::Nothing) {
                bytes += found.len();
                kept.push(entry);
            } else if fs::remove_file(&path).is_ok() {
                path.parent().map(fs::remove_dir);
            }
        }
        let mut list = NamedTempFile::new_in(&self.root)?;
        (kept.iter().rev()).try_for_each(|entry| writeln!(list, "{entry}"))?;
        list.persist(self.root.join(OURS))?;
        Ok(())
    }

    /// Under sudo the cache can be in the user's home, where root's files would be in gdb's way,
    /// and where a link could lead root anywhere. This thread alone takes the owner's rights.
    fn as_owner<T>(&self, work: impl FnOnce() -> T) -> T {
        let place = self
            .root
            .ancestors()
            .find_map(|it| fs::symlink_metadata(it).ok());
        let Some(place) = place.filter(|_| Uid::effective().is_root()) else {
            return work();
        };
        let group = setfsgid(Gid::from_raw(place.gid()));
        let user = setfsuid(Uid::from_raw(place.uid()));
        let outcome = work();
        setfsuid(user);
        setfsgid(group);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_oldest_downloads_make_room_and_those_of_others_stay() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache {
            root: directory.path().into(),
            max_bytes: 25,
        };
        let entry = |digit: u32| format!("{}/debuginfo", digit.to_string().repeat(40));
        fs::create_dir(cache.root.join(entry(0)).parent().unwrap()).unwrap();
        fs::write(cache.root.join(entry(0)), [0; 100]).unwrap();
        for digit in 1..=3 {
            let mut file = cache.new_file().unwrap();
            file.write_all(&[0; 10]).unwrap();
            cache.keep(file, &entry(digit)).unwrap();
        }
        let is_there = [0, 1, 2, 3].map(|digit| cache.root.join(entry(digit)).exists());
        assert_eq!(is_there, [true, false, true, true]);
    }
}
