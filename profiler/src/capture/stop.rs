//! Requests to end a capture: the user's, and another thread's.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use procfs::process::Process;
use tokio::{
    signal::unix::{self, SignalKind},
    sync::Notify,
};

/// Ends a capture from another thread.
#[derive(Clone, Default)]
pub struct Stopper(Arc<(AtomicBool, Notify)>);

impl Stopper {
    pub fn stop(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        self.0.1.notify_one();
    }

    /// Whether the capture has been ended, in this or any other way.
    pub fn has_stopped(&self) -> bool {
        self.0.0.load(Ordering::SeqCst)
    }

    pub(super) async fn stopped(&self) {
        self.0.1.notified().await;
    }
}

/// Ctrl-C, SIGTERM, and the terminal closing.
pub struct Interrupts([unix::Signal; 2], Option<unix::Signal>);

impl Interrupts {
    pub fn listen() -> Result<Self> {
        // Under `nohup`, a closing terminal must change nothing.
        let ignored = Process::myself()
            .and_then(|us| us.status())
            .map_or(0, |status| status.sigign);
        let hangup =
            (ignored >> (libc::SIGHUP - 1) & 1 == 0).then(|| unix::signal(SignalKind::hangup()));
        let always = [
            unix::signal(SignalKind::interrupt())?,
            unix::signal(SignalKind::terminate())?,
        ];
        Ok(Self(always, hangup.transpose()?))
    }

    pub async fn next(&mut self) {
        let Self([interrupt, terminate], hangup) = self;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    }
}
