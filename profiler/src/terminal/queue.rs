//! Messages that are written by a thread of their own, so that a full pipe stops nothing else.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

const BACKLOG: usize = 1024;
/// How long an exit waits for the last messages.
const PATIENCE: Duration = Duration::from_secs(2);

static LINES: OnceLock<SyncSender<String>> = OnceLock::new();
static WAITING: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// From now on no message waits for stderr's reader.
pub fn never_wait() -> io::Result<()> {
    // Through a descriptor of its own, the thread holds no lock that others need.
    let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let (lines, queue) = mpsc::sync_channel::<String>(BACKLOG);
    thread::Builder::new()
        .name("stderr".into())
        .spawn(move || {
            for mut line in queue {
                if WAITING.load(Relaxed) == 1
                    && let dropped @ 1.. = DROPPED.swap(0, Relaxed)
                {
                    line += &format!(
                        "warning: {dropped} messages were dropped while stderr was full\n"
                    );
                }
                let _ = stderr.write_all(line.as_bytes());
                WAITING.fetch_sub(1, Relaxed);
            }
        })?;
    let _ = LINES.set(lines);
    // SAFETY: `flush` takes no lock and cannot unwind.
    unsafe { libc::atexit(flush) };
    Ok(())
}

pub fn can_wait() -> bool {
    LINES.get().is_none()
}

pub(super) fn write(line: String) {
    let Some(lines) = LINES.get() else {
        let _ = io::stderr().write_all(line.as_bytes());
        return;
    };
    WAITING.fetch_add(1, Relaxed);
    if lines.try_send(line).is_err() {
        WAITING.fetch_sub(1, Relaxed);
        DROPPED.fetch_add(1, Relaxed);
    }
}

extern "C" fn flush() {
    let began = Instant::now();
    while WAITING.load(Relaxed) > 0 && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
}
