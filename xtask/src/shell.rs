//! Running other programs, and where things are.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The repository's root.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the repository")
}

/// Where tools that no system package provides are kept, for all checkouts.
pub fn tools_dir() -> PathBuf {
    let in_home = || env::home_dir().unwrap_or_default().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(in_home, PathBuf::from);
    cache.join("profiler-tools")
}

/// Cargo's output directory: the one that this program was built in.
pub fn target_dir() -> Result<PathBuf> {
    let this = env::current_exe()?;
    let dir = this
        .ancestors()
        .nth(2)
        .context("run me with `cargo xtask`")?;
    Ok(dir.to_owned())
}

/// `PATH`, with our own tools first and the administrator's last.
pub fn search_path() -> OsString {
    let mut path = tools_dir().join("bin").into_os_string();
    path.push(":");
    path.push(env::var_os("PATH").unwrap_or_default());
    path.push(":/usr/sbin:/sbin");
    path
}

pub fn which(program: &str) -> Option<PathBuf> {
    env::split_paths(&search_path())
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

/// `program`, to be run in the repository's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).env("PATH", search_path());
    // What cargo tells us about xtask would make an inner cargo rerun build scripts.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// The user and group that we run as.
pub fn own_ids() -> Result<(u32, u32)> {
    let own = fs::metadata("/proc/self")?;
    Ok((own.uid(), own.gid()))
}

pub fn is_root() -> bool {
    own_ids().is_ok_and(|(user, _)| user == 0)
}

/// `plain`, through sudo unless we are root. It keeps the variables that were set for it.
pub fn as_root(plain: Command) -> Command {
    if is_root() {
        return plain;
    }
    let mut sudo = Command::new("sudo");
    sudo.arg("env");
    for (name, value) in plain.get_envs() {
        sudo.args(value.map(|value| [name, value].join("=".as_ref())));
    }
    sudo.arg(plain.get_program()).args(plain.get_args());
    if let Some(dir) = plain.get_current_dir() {
        sudo.current_dir(dir);
    }
    sudo
}

/// A command line whose words hold no white space.
pub fn words(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = command(words.next().expect("a command line names a program"));
    command.args(words);
    command
}

pub fn announce(step: &str) {
    eprintln!("==> {step}");
}

/// Leaves an unchanged file alone, so that cargo does not rebuild what depends on it.
pub fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

pub trait Run {
    /// Runs to the end, and fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;

    /// As `run`, and gives what the program printed on stdout.
    fn read(&mut self) -> Result<String>;

    /// Whether the program starts and succeeds. Its output is dropped.
    fn works(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self
            .status()
            .with_context(|| format!("cannot start `{}`", line(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", line(self)))?;
        let status = output.status;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn works(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    words.join(" ")
}
