//! HotSpot's attach protocol, which `jcmd` speaks.

use std::{
    io::{Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags},
    process::{Pid, PidfdFlags, Signal},
};

use crate::{process::Root, runtime::JitProcess};

const PATIENCE: Duration = Duration::from_secs(5);

/// Runs a diagnostic command, and waits for its end.
pub fn run(process: &JitProcess, command: &str) -> anyhow::Result<()> {
    let tmp = temporary_directory(&process.root).context("cannot open its /tmp")?;
    let socket = match listener(process, &tmp) {
        Some(socket) => socket,
        None if handles_sigquit(process) => start_listener(process, &tmp)?,
        // It is still starting, and has compiled nothing yet.
        None => return Ok(()),
    };
    // Protocol version, operation, and always three arguments.
    let request = format!("1\0jcmd\0{command}\0\0\0");
    // `connect` takes no time limit, and a stopped JVM never answers.
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || done.send(exchange(&socket, &request)))?;
    let reply = outcome
        .recv_timeout(PATIENCE)
        .map_err(|_| anyhow!("it did not answer"))??;
    let (status, text) = reply.split_once('\n').unwrap_or((&reply, ""));
    ensure!(
        status == "0",
        "it answered: {}",
        text.lines().next().unwrap_or(status)
    );
    Ok(())
}

fn exchange(socket: &OwnedFd, request: &str) -> std::io::Result<String> {
    let mut stream = UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd()))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.take(200).read_to_string(&mut reply)?;
    Ok(reply)
}

fn temporary_directory(root: &Root) -> anyhow::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let inside = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    match root {
        Root::Ours => Ok(rustix::fs::open("/tmp", flags, Mode::empty())?),
        Root::Other(root) => Ok(rustix::fs::openat2(
            root,
            "/tmp",
            flags,
            Mode::empty(),
            inside,
        )?),
        Root::Gone => Err(anyhow!("its container is gone")),
    }
}

/// The JVM's socket. A link or another user's socket in its place is not it.
fn listener(process: &JitProcess, tmp: &OwnedFd) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let socket = rustix::fs::openat(
        tmp,
        format!(".java_pid{}", process.inner_pid),
        flags,
        Mode::empty(),
    )
    .ok()?;
    let status = rustix::fs::fstat(&socket).ok()?;
    let is_socket = FileType::from_raw_mode(status.st_mode) == FileType::Socket;
    (is_socket && status.st_uid == process.uid && status.st_nlink == 1).then_some(socket)
}

/// A JVM starts to listen on SIGQUIT, if it finds a certain file.
fn start_listener(process: &JitProcess, tmp: &OwnedFd) -> anyhow::Result<OwnedFd> {
    let pid = Pid::from_raw(process.pid.try_into()?).context("it has no pid here")?;
    let target = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
    ensure!(process.is_alive(), "it has ended");
    let trigger = format!(".attach_pid{}", process.inner_pid);
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    rustix::fs::openat(tmp, &trigger, flags, Mode::RUSR)
        .with_context(|| format!("cannot create /tmp/{trigger}"))?;
    let sent = rustix::process::pidfd_send_signal(&target, Signal::QUIT);
    let deadline = Instant::now() + PATIENCE;
    let socket = loop {
        let socket = listener(process, tmp);
        if socket.is_some() || sent.is_err() || Instant::now() > deadline || !process.is_alive() {
            break socket;
        }
        thread::sleep(Duration::from_millis(2));
    };
    let _ = rustix::fs::unlinkat(tmp, &trigger, AtFlags::empty());
    sent?;
    socket.context("it did not start to listen")
}

/// Otherwise the signal would end the process. HotSpot has a thread for it.
fn handles_sigquit(process: &JitProcess) -> bool {
    let Ok(live) = procfs::process::Process::new(process.pid as i32) else {
        return false;
    };
    let caught = live
        .status()
        .is_ok_and(|status| status.sigcgt & (1 << (libc::SIGQUIT - 1)) != 0);
    let mut threads = live.tasks().into_iter().flatten().flatten();
    caught
        && threads.any(|thread| {
            thread
                .stat()
                .is_ok_and(|stat| stat.comm.starts_with("Signal Dispatch"))
        })
}
