//! `cargo xtask run`: builds the profiler and runs it, as root if the command needs that.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};

use crate::{
    cargo,
    shell::{as_root, which},
    tools,
};

/// Commands that only read profiles.
const UNPRIVILEGED: [&str; 7] = [
    "annotate", "diff", "export", "help", "report", "script", "serve",
];

pub fn run(args: &[String]) -> Result<()> {
    let args = args.strip_prefix(&["--".to_owned()]).unwrap_or(args);
    tools::require(&[tools::BUILD])?;
    let mut profiler = Command::new(cargo::profiler()?);
    profiler.args(args);
    // Without sudo the profiler may still have capabilities, and says so itself if it has not.
    if needs_root(args) && which("sudo").is_some() {
        profiler = as_root(profiler);
    }
    Err(profiler.exec()).context("cannot start the profiler")
}

fn needs_root(args: &[String]) -> bool {
    let own = args
        .iter()
        .map(String::as_str)
        .take_while(|&word| word != "--");
    let mut own = own.filter(|word| !word.starts_with("-v") && *word != "--verbose");
    let only_asks = own
        .clone()
        .any(|word| matches!(word, "-h" | "--help" | "-V" | "--version"));
    !only_asks && !args.is_empty() && own.next().is_none_or(|word| !UNPRIVILEGED.contains(&word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_capturing_needs_root() {
        let needs_root =
            |line: &str| super::needs_root(&Vec::from_iter(line.split(' ').map(String::from)));
        assert!(needs_root("--duration 10") && needs_root("record -- xz --help"));
        assert!(!needs_root("-v report") && !needs_root("record --help"));
    }
}
