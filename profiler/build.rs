//! Refuses to build with a BPF object that is older than its sources.

#[path = "bpf/digest.rs"]
mod digest;

use std::{fs, io, path::Path};

fn main() -> io::Result<()> {
    let root = Path::new("..");
    println!("cargo::rerun-if-changed=bpf");
    if !root.join("profiler-ebpf").exists() {
        return Ok(());
    }
    for source in digest::SOURCES {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    let stored = fs::read_to_string(root.join(digest::STORED)).unwrap_or_default();
    if stored.trim() != digest::of_sources(root)? {
        println!(
            "cargo::error=profiler/bpf/profiler.bpf.o was not built from the present sources of \
             profiler-ebpf and profiler-common: run `cargo xtask ebpf`"
        );
    }
    Ok(())
}
