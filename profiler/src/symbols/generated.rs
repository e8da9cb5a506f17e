//! Frames in code that has no file.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::answer::Answer;
use crate::{
    process::Code,
    profile::{CodeKind, FrameId, Object, Profile},
    runtime::{JitNames, JitProcess, Reach},
};

/// Ending an interval early is not free.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Generated {
    pub reach: Reach,
    by_pid: FxHashMap<u32, Followed>,
    last_cut: Option<Instant>,
}

struct Followed {
    names: JitNames,
    regions: Vec<Weak<Code>>,
    used: bool,
}

impl Generated {
    /// Starts to follow the process that `code` belongs to, if that is anonymous memory.
    pub fn watch(&mut self, code: &Arc<Code>) -> Option<&mut JitNames> {
        let &Code::Anonymous {
            pid,
            inner_pid,
            uid,
            ref root,
            ..
        } = &**code
        else {
            return None;
        };
        let region = Arc::downgrade(code);
        let known = self.by_pid.get(&pid);
        if !known.is_some_and(|known| known.regions.iter().any(|other| other.ptr_eq(&region))) {
            let process = JitProcess::new(pid, inner_pid, uid, root.clone());
            if !known.is_some_and(|known| known.names.is_for(&process)) {
                let names = JitNames::new(process);
                self.by_pid.insert(
                    pid,
                    Followed {
                        names,
                        regions: Vec::new(),
                        used: true,
                    },
                );
            }
            self.by_pid.get_mut(&pid)?.regions.push(region);
        }
        let followed = self.by_pid.get_mut(&pid)?;
        followed.used = true;
        Some(&mut followed.names)
    }

    /// The frames at `base` plus each offset, and the notes that go with them.
    pub fn frames(
        &mut self,
        profile: &mut Profile,
        code: &Arc<Code>,
        base: u64,
        offsets: &[u64],
    ) -> (Vec<FrameId>, Vec<String>) {
        let object = profile.objects.intern(Object {
            path: "[jit]".into(),
            build_id: String::new(),
            kind: CodeKind::Jit,
        });
        let addresses: Vec<_> = offsets
            .iter()
            .map(|offset| base.wrapping_add(*offset))
            .collect();
        let reach = self.reach;
        let (places, notes) = match self.watch(code) {
            Some(names) => (names.places(&addresses, reach), names.notes().to_vec()),
            None => (vec![None; addresses.len()], Vec::new()),
        };
        let frames = addresses
            .into_iter()
            .zip(places)
            .map(|(address, place)| match place {
                // Counted from the function's start, so that runs of a program share their frames.
                Some((place, into)) => Answer::Named(vec![place]).frame(profile, object, into),
                None => Answer::Unnamed { start: address }.frame(profile, object, address),
            });
        (frames.collect(), notes)
    }

    pub fn code_was_replaced(&mut self) -> bool {
        let replaced = self
            .by_pid
            .values_mut()
            .fold(false, |any, followed| followed.names.follow() | any);
        let cut = replaced
            && self
                .last_cut
                .is_none_or(|last| last.elapsed() >= SHORTEST_INTERVAL);
        if cut {
            self.last_cut = Some(Instant::now());
        }
        cut
    }

    pub fn end_interval(&mut self) {
        self.by_pid.retain(|_, followed| {
            followed.names.end_interval();
            followed.regions.retain(|region| region.strong_count() > 0);
            std::mem::take(&mut followed.used) || !followed.regions.is_empty()
        });
    }
}
