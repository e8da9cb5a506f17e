//! Watching a launched command, and ending it.

use std::{
    future,
    process::{Child, ExitStatus},
    sync::atomic::Ordering,
    time::Duration,
};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::Process;
use tokio::{
    signal::unix::{self, SignalKind},
    time::timeout,
};

use super::shared::Shared;

/// The launched command, if there is one.
pub struct Command {
    child: Option<Child>,
    exits: unix::Signal,
    /// The target filter's bitmap, if it follows the command.
    family: Option<Shared<u64>>,
}

impl Command {
    pub fn watch(child: Option<Child>, family: Option<Shared<u64>>) -> Result<Self> {
        Ok(Self {
            child,
            exits: unix::signal(SignalKind::child())?,
            family,
        })
    }

    /// The living processes that it has started, at any remove.
    fn descendants(&self) -> Vec<i32> {
        let own = self.child.as_ref().map(|child| child.id() as i32);
        let words = self.family.iter().flat_map(|bitmap| bitmap.each(0));
        let words = (0..)
            .step_by(64)
            .zip(words.map(|word| word[0].load(Ordering::Relaxed)));
        let marked = words
            .filter(|&(_, word)| word != 0)
            .flat_map(|(first, word)| {
                (0..64).filter_map(move |bit| (word >> bit & 1 == 1).then_some(first + bit))
            });
        let lives = |pid| {
            Process::new(pid)
                .and_then(|it| it.stat())
                .is_ok_and(|stat| stat.state != 'Z')
        };
        marked
            .filter(|&pid| Some(pid) != own && lives(pid))
            .collect()
    }

    /// A note, if it has ended and left processes running.
    pub fn orphans(&mut self) -> Option<String> {
        self.child.as_mut()?.try_wait().ok()??;
        let pids = Vec::from_iter(self.descendants().iter().take(8).map(i32::to_string)).join(",");
        (!pids.is_empty()).then(|| {
            format!("the capture ended with the command, which left processes running: -p {pids} follows them")
        })
    }

    /// With no command, this waits for ever.
    pub async fn ended(&mut self) -> Option<ExitStatus> {
        let Some(child) = &mut self.child else {
            return future::pending().await;
        };
        loop {
            match child.try_wait() {
                Ok(None) => self.exits.recv().await,
                ended => return ended.ok().flatten(),
            };
        }
    }

    /// Ends it, and its descendants, if it is still running. Gives its status only if it ended by itself.
    pub async fn end(&mut self, was_interrupted: bool) -> Option<ExitStatus> {
        let pid = Pid::from_raw(self.child.as_ref()?.id() as i32);
        // Ctrl-C at a terminal reaches the command too, which may need a moment.
        let patience = Duration::from_millis(if was_interrupted { 200 } else { 0 });
        if let Ok(status) = timeout(patience, self.ended()).await {
            return status;
        }
        self.ask_to_end();
        if timeout(Duration::from_secs(5), self.ended()).await.is_err() {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = timeout(Duration::from_secs(1), self.ended()).await;
        }
        None
    }

    /// Sends SIGTERM to it and its descendants, if it is still running.
    pub fn ask_to_end(&mut self) {
        let Some(child) = &mut self.child else { return };
        if matches!(child.try_wait(), Ok(None)) {
            let own = child.id() as i32;
            for pid in self.descendants().into_iter().chain([own]) {
                let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
            }
        }
    }
}
