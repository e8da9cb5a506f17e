//! A digest of what the BPF object is built from. `cargo xtask ebpf` stores it; `build.rs` checks it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Relative to the repository's root, as is `SOURCES`.
pub const STORED: &str = "profiler/bpf/sources.digest";

pub const SOURCES: [&str; 5] = [
    "profiler-common/Cargo.toml",
    "profiler-common/src",
    "profiler-ebpf/Cargo.lock",
    "profiler-ebpf/Cargo.toml",
    "profiler-ebpf/src",
];

/// The line that `STORED` holds when the object is up to date.
pub fn of_sources(root: &Path) -> io::Result<String> {
    let mut files = Vec::new();
    for source in SOURCES {
        collect(root, Path::new(source), &mut files)?;
    }
    files.sort();
    // It guards against forgetting, not against tampering, so a checksum will do.
    let mut digest = crc32fast::Hasher::new();
    for file in files {
        digest.update(file.as_os_str().as_encoded_bytes());
        for line in fs::read_to_string(root.join(file))?.lines() {
            digest.update(b"\n");
            digest.update(line.as_bytes());
        }
    }
    Ok(format!("{:08x}", digest.finalize()))
}

fn collect(root: &Path, path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !root.join(path).is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(root.join(path))? {
        let inner = path.join(entry?.file_name());
        if root.join(&inner).is_dir() || inner.extension() == Some("rs".as_ref()) {
            collect(root, &inner, files)?;
        }
    }
    Ok(())
}
