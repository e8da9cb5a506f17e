//! Finding the interpreter of a running process, ahead of its first sample.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use procfs::process::{MMPermissions, MMapPath, Process};

use super::{Build, build::is_named_python};
use crate::process::{MappedFile, Root};

/// Those whose program is called `python` or the like. To look into all would slow the start.
pub fn likely_processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| is_named_python(&path))
    })
}

/// The interpreter in a process's program, or else in a library that it has loaded by now.
pub fn interpreter_of(pid: u32) -> Option<Build> {
    build_at(Path::new(&format!("/proc/{pid}/exe"))).or_else(|| {
        let mappings = Process::new(pid as i32).ok()?.maps().ok()?;
        let mut code = mappings
            .iter()
            .filter(|mapping| mapping.perms.contains(MMPermissions::EXECUTE));
        code.find_map(|mapping| match (&mapping.pathname, mapping.address) {
            (MMapPath::Path(path), (start, end)) if is_named_python(path) => build_at(Path::new(
                &format!("/proc/{pid}/map_files/{start:x}-{end:x}"),
            )),
            _ => None,
        })
    })
}

fn build_at(link: &Path) -> Option<Build> {
    // A device can be mapped too, and opening one can block or have effects.
    let file = link.is_file().then(|| File::open(link))?.ok()?;
    let path: PathBuf = fs::read_link(link).ok()?;
    Build::of(&MappedFile::new(file, path, Root::Ours).ok()?)
}
