//! Running the profiler and other programs in a directory of their own.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt as _},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tempfile::TempDir;

use super::{Folded, Outcome, Skip, compile, need};

pub const PROFILER: &str = env!("CARGO_BIN_EXE_profiler");

/// A temporary working directory.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let dir = TempDir::with_prefix("profiler-test-").unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self(dir)
    }

    /// For a test that records: needs root, and holds a workload named after its source.
    pub fn with(source: &str, compiler_line: &str) -> Result<Self, Skip> {
        need::root()?;
        let sandbox = Self::new();
        sandbox.add(source, compiler_line, source.split('.').next().unwrap())?;
        Ok(sandbox)
    }

    /// Builds a workload, and installs it as `name`.
    pub fn add(&self, source: &str, compiler_line: &str, name: &str) -> Outcome {
        compile(source, compiler_line).map(|program| self.install(program, name))
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Copies `program` in as `name`, which becomes its `comm`.
    pub fn install(&self, program: impl AsRef<Path>, name: &str) {
        fs::copy(program, self.path(name)).unwrap();
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).stdin(Stdio::null());
        for name in ["DEBUGINFOD_URLS", "SUDO_UID", "SUDO_GID", "SUDO_USER"] {
            command.env_remove(name);
        }
        command
    }

    /// The profiler, with `words` split at white space. Add other arguments with `arg`.
    pub fn profiler(&self, words: &str) -> Command {
        let mut command = self.command(PROFILER);
        command.args(words.split_whitespace());
        command
    }

    /// Runs a shell script, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Ran {
        self.command("sh").args(["-ec", script]).succeeds()
    }

    /// The stacks of `profile.pb.gz`, weighted by their number of samples.
    #[track_caller]
    pub fn folded(&self) -> Folded {
        Folded::parse(
            &self
                .profiler("export --format folded --samples")
                .succeeds()
                .stdout,
        )
    }

    /// Runs `profiler record WORDS`, and gives the stacks.
    #[track_caller]
    pub fn record(&self, words: &str) -> Folded {
        self.profiler(&format!("record {words}")).succeeds();
        self.folded()
    }
}

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts that stderr holds each of `phrases`.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Self {
        for phrase in phrases {
            assert!(
                self.stderr.contains(phrase),
                "no {phrase:?} in:\n{}",
                self.stderr
            );
        }
        self
    }
}

pub trait CommandExt {
    /// Runs to the end, and asserts the exit status.
    fn exits_with(&mut self, status: i32) -> Ran;

    #[track_caller]
    fn succeeds(&mut self) -> Ran {
        self.exits_with(0)
    }

    /// Starts in the background, in a process group of its own, with its output kept in files.
    fn start(&mut self) -> Running;
}

impl CommandExt for Command {
    #[track_caller]
    fn exits_with(&mut self, status: i32) -> Ran {
        let ran = Ran::from(
            self.output()
                .unwrap_or_else(|error| panic!("{self:?}: {error}")),
        );
        assert_eq!(
            ran.status,
            Some(status),
            "{self:?}\n{}{}",
            ran.stdout,
            ran.stderr
        );
        ran
    }

    fn start(&mut self) -> Running {
        let logs = TempDir::new().unwrap();
        let log = |name| fs::File::create(logs.path().join(name)).unwrap();
        let child = self
            .process_group(0)
            .stdout(log("stdout"))
            .stderr(log("stderr"))
            .spawn();
        Running {
            child: child.unwrap_or_else(|error| panic!("{self:?}: {error}")),
            logs,
        }
    }
}

/// A background program. Dropping it kills its process group.
pub struct Running {
    child: Child,
    logs: TempDir,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// What it has printed so far.
    pub fn printed(&self) -> Ran {
        let read =
            |name| String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into();
        Ran {
            status: None,
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }

    /// The address that it has said that it listens on.
    pub fn url(&self) -> String {
        let Ran { stdout, stderr, .. } = self.printed();
        let mut lines = stdout.lines().chain(stderr.lines());
        lines
            .find(|line| line.starts_with("http://"))
            .unwrap()
            .into()
    }

    /// Waits until stdout or stderr holds `phrase`.
    #[track_caller]
    pub fn await_phrase(&mut self, phrase: &str) {
        wait_until(phrase, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let printed = self.printed();
            let found = printed.stdout.contains(phrase) || printed.stderr.contains(phrase);
            assert!(found || !ended, "ended without {phrase:?}: {printed:#?}");
            found
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        wait_until("the program's end", || {
            self.child.try_wait().unwrap().is_some()
        });
        Ran {
            status: self.child.wait().unwrap().code(),
            ..self.printed()
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// Polls until `holds`. The limit only turns a hang into a failure; it measures nothing.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
