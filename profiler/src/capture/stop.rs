//! Everything that ends a capture.

use std::{
    future,
    process::{Child, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{Process, Stat};
use tokio::{
    signal::unix::{self, SignalKind},
    sync::Notify,
    time::timeout,
};

use super::{Scope, shared::Shared};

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
    pub async fn end(mut self, was_interrupted: bool) -> Option<ExitStatus> {
        let pid = Pid::from_raw(self.child.as_ref()?.id() as i32);
        // Ctrl-C at a terminal reaches the command too, which may need a moment.
        let patience = Duration::from_millis(if was_interrupted { 200 } else { 0 });
        if let Ok(status) = timeout(patience, self.ended()).await {
            return status;
        }
        for descendant in self.descendants() {
            let _ = kill(Pid::from_raw(descendant), Signal::SIGTERM);
        }
        for (signal, patience) in [(Signal::SIGTERM, 5), (Signal::SIGKILL, 1)] {
            let _ = kill(pid, signal);
            if timeout(Duration::from_secs(patience), self.ended())
                .await
                .is_ok()
            {
                break;
            }
        }
        None
    }
}

/// The processes and threads that we attached to.
pub struct Attached(Vec<(Process, bool)>);

impl Attached {
    /// `None` if the scope has no end of its own.
    pub fn watch(scope: &Scope) -> Option<Self> {
        let ids = scope
            .pids
            .iter()
            .map(|&pid| (pid, true))
            .chain(scope.tids.iter().map(|&tid| (tid, false)));
        let ids: Vec<_> = ids.collect();
        // An open `/proc` directory stays with its task, even if the id is reused.
        let open =
            |&(id, is_process): &(u32, bool)| Some((Process::new(id as i32).ok()?, is_process));
        (!scope.follows_command && !ids.is_empty())
            .then(|| Self(ids.iter().filter_map(open).collect()))
    }

    pub fn have_ended(&mut self) -> bool {
        // A process lives on while other threads outlast its first.
        let lives =
            |stat: Stat, is_process| stat.state != 'Z' || (is_process && stat.num_threads > 1);
        while let Some((task, is_process)) = self.0.last() {
            if task.stat().is_ok_and(|stat| lives(stat, *is_process)) {
                return false;
            }
            self.0.pop();
        }
        true
    }
}
