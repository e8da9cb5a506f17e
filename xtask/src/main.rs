//! Set-up, build, test and benchmark chores. `docs/development.md` describes each.

mod ebpf;
mod shell;

use std::env;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    if env::var_os(ebpf::AS_RUSTC).is_some() {
        return Err(ebpf::exec_rustc());
    }
    match env::args().nth(1).as_deref() {
        Some("ebpf") => ebpf::run(),
        _ => bail!("usage: cargo xtask ebpf"),
    }
}
