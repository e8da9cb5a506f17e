//! Starting the command after `--`, held back until everything is ready for its first instruction.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, PipeWriter, Read, Write},
    os::{
        fd::AsRawFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};
use nix::unistd::{setgid, setgroups, setuid};

use crate::{error::hinted, invoker::Invoker};

#[derive(Clone, Debug)]
pub struct Launch {
    /// The program and its arguments. Never empty.
    pub words: Vec<OsString>,
    /// All of it.
    pub environment: BTreeMap<OsString, OsString>,
    /// Who to run as, if not as ourselves.
    pub user: Option<Invoker>,
    pub streams: Streams,
}

#[derive(Clone, Copy, Debug)]
pub enum Streams {
    Ours,
    /// Its stdout goes to our stderr, since a recording goes to our stdout.
    Stderr,
    /// It gets /dev/null in place of our terminal.
    Null,
}

/// A process that waits just short of `execve`. If this is dropped, it ends without running.
pub struct Launched {
    pub pid: u32,
    program: OsString,
    gate: PipeWriter,
    spawning: JoinHandle<io::Result<Child>>,
}

impl Launch {
    pub fn hold(&self) -> Result<Launched> {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env_clear()
            .envs(&self.environment);
        match self.streams {
            Streams::Ours => &mut command,
            Streams::Stderr => command.stdout(io::stderr()),
            Streams::Null => command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        };
        let user = self.user.map(|user| (user, user.groups()));
        let ((mut gate_exit, gate), (mut pid_reader, mut pid_writer)) = (io::pipe()?, io::pipe()?);
        let our_end_of_gate = gate.as_raw_fd();
        let wait_at_gate = move || {
            if let Some((user, groups)) = &user {
                setgroups(groups)?;
                setgid(user.gid)?;
                setuid(user.uid)?;
            }
            // What was granted to the profiler is not for the command.
            rustix::thread::clear_ambient_capability_set()?;
            // SAFETY: this is the child's own copy of the descriptor, which nothing in it uses.
            // Closing it makes the read below end if the profiler does.
            unsafe { libc::close(our_end_of_gate) };
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            if gate_exit.read_exact(&mut [0]).is_err() {
                // SAFETY: ends this child without running the parent's exit handlers.
                unsafe { libc::_exit(1) };
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls: it takes no lock and does not allocate.
        unsafe { command.pre_exec(wait_at_gate) };
        // `spawn` returns only once the child has called `execve`.
        let spawning = thread::spawn(move || command.spawn());
        let (program, mut pid) = (self.words[0].clone(), [0; 4]);
        if pid_reader.read_exact(&mut pid).is_err() {
            let error = join(spawning)
                .err()
                .unwrap_or(io::ErrorKind::UnexpectedEof.into());
            return Err(cannot_run(&program, error));
        }
        Ok(Launched {
            pid: u32::from_ne_bytes(pid),
            program,
            gate,
            spawning,
        })
    }
}

impl Launched {
    /// Lets it call `execve`.
    pub fn release(mut self) -> Result<Child> {
        self.gate
            .write_all(&[1])
            .ok()
            .context("the command was killed before it could start")?;
        join(self.spawning).map_err(|error| cannot_run(&self.program, error))
    }
}

fn join(spawning: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    spawning.join().expect("spawning does not panic")
}

fn cannot_run(program: &OsString, error: io::Error) -> anyhow::Error {
    let hint = match error.kind() {
        io::ErrorKind::NotFound => {
            "the command was not found: check its spelling, or give its path, as in ./program"
        }
        _ => "check that it is a program that this user may execute",
    };
    hinted(
        anyhow::Error::from(error).context(format!("cannot run {}", program.display())),
        hint,
    )
}

/// As a shell reports it: 128 plus the signal, for a command that was killed.
pub fn status_code(status: ExitStatus) -> u8 {
    status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .unwrap_or(1) as u8
}
