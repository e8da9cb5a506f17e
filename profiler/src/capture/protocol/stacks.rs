//! Putting a user stack together from what its slot has sent.

use std::{collections::BTreeSet, mem, sync::Arc, time::Instant};

use bytemuck::Contiguous;
use bytes::Bytes;
use profiler_common::{
    arch::SMALL_PAGE_BYTES,
    frame::{CodeId, End, Frame, NO_STACK, StackId},
    records::{FileIdentity, Header, KEPT_PAGES, Mapping, Resume, StackHead},
};
use rustc_hash::FxHashMap;

use super::{
    Arrival, Ledger,
    code::State,
    splice::Beside,
    unwinder::{Finished, Rest},
};
use crate::{
    batch::{RawSample, UserStack},
    process::{Code, Remote},
    profile::{LEFT_OUT, Loss},
    runtime::Build,
    unwind::CopiedStack,
};

/// Of the copies that wait for one file to open; later ones are cut.
const MAX_BYTES_BLOCKED: usize = 32 << 20;
/// Of those that wait to be finished; then the ring has to.
const MAX_BYTES_QUEUED: usize = 32 << 20;

/// What one scratch slot has sent towards its next stack.
#[derive(Default)]
pub(super) struct SlotState {
    pub mappings: Vec<Mapping>,
    /// The same, in order, once a stack has used them.
    pub sorted_mappings: Option<Arc<[Mapping]>>,
    pub lacks_mappings: bool,
    pub resume: Option<Resume>,
    pub stack: CopiedStack,
    pub bytes_copied: usize,
    pub beside: Beside,
    pub dying: Option<Arc<Remote>>,
    kept_pages: FxHashMap<u64, Bytes>,
}

/// A stack that the kernel side has sent, and that is not defined yet.
pub(super) struct Draft {
    pub id: StackId,
    pub frames: Vec<Frame>,
    pub end: End,
    pub beside: Beside,
    pub rest: Option<Arc<Rest>>,
}

#[derive(Default)]
pub(super) struct Drafts {
    /// When each arrived.
    by_id: FxHashMap<StackId, Instant>,
    by_age: BTreeSet<(Instant, StackId)>,
    /// Those that wait for a file to open, and their size.
    blocked: FxHashMap<FileIdentity, (Vec<Draft>, usize)>,
}

impl SlotState {
    pub fn add_stack_bytes(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        self.bytes_copied += bytes.len() + size_of::<(u64, Bytes)>();
        let place = address / SMALL_PAGE_BYTES % KEPT_PAGES as u64;
        let bytes = match bytes {
            [] => self.kept_pages.get(&place)?.clone(),
            _ => Bytes::copy_from_slice(bytes),
        };
        if bytes.len() as u64 == SMALL_PAGE_BYTES {
            self.kept_pages.insert(place, bytes.clone());
        }
        self.stack.add(address, bytes);
        Some(())
    }

    fn take_rest(&mut self, not_before: Instant) -> Option<Rest> {
        let mappings = self.sorted_mappings.get_or_insert_with(|| {
            self.mappings.sort_unstable_by_key(|mapping| mapping.start);
            self.mappings.dedup_by_key(|mapping| mapping.start);
            self.mappings[..].into()
        });
        let resume = self.resume.take()?;
        Some(Rest {
            cursor: resume.cursor,
            is_dying: resume.wants_root != 0,
            stack: mem::take(&mut self.stack),
            mappings: mappings.clone(),
            lacks_mappings: self.lacks_mappings,
            bytes: self.bytes_copied,
            not_before,
        })
    }
}

impl Draft {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.frames[..]) + self.rest.as_ref().map_or(0, |rest| rest.bytes)
    }

    /// The code that the rest of it may point into.
    fn mapped_codes(&self) -> impl Iterator<Item = CodeId> {
        let mappings = self.rest.iter().flat_map(|rest| &*rest.mappings);
        mappings.map(|mapping| mapping.first.code())
    }

    fn cut(&mut self, end: End) {
        if self.rest.take().is_some() {
            self.end = end;
        }
    }
}

impl Drafts {
    pub fn has(&self, id: StackId) -> bool {
        self.by_id.contains_key(&id)
    }
}

impl RawSample {
    pub(in crate::capture) fn awaits_stack(&self) -> bool {
        self.user.is_none() && self.key.user_stack != NO_STACK
    }
}

impl Ledger {
    pub(super) fn slot(&mut self, header: Header) -> &mut SlotState {
        self.slots.entry(header.slot).or_default()
    }

    pub(super) fn define_user_stack(
        &mut self,
        head: StackHead,
        frames: impl Iterator<Item = Frame>,
    ) -> Option<()> {
        let (id, emptied_at) = (head.id, self.emptied_at);
        if self.definitions.user_stacks.is_current(id) || self.drafts.has(id) {
            return Some(());
        }
        let (slot, end) = (self.slot(head.header), End::from_integer(head.end)?);
        slot.dying = None;
        // One with another id is left from a stack that found no room in the ring.
        let beside = Some(mem::take(&mut slot.beside));
        let beside = beside.filter(|it| it.head.is_some_and(|head| head.stack.id == id));
        let draft = Draft {
            id,
            frames: frames.collect(),
            end,
            beside: beside.unwrap_or_default(),
            rest: match end {
                End::Unfinished => Some(Arc::new(slot.take_rest(emptied_at)?)),
                _ => None,
            },
        };
        if self.advance(draft) {
            let now = Instant::now();
            self.drafts.by_id.insert(id, now);
            self.drafts.by_age.insert((now, id));
        }
        Some(())
    }

    /// Whether every stack that had arrived by then is defined.
    pub(in crate::capture) fn has_settled(&self, moment: Instant) -> bool {
        (self.drafts.by_age.first()).is_none_or(|(arrived, _)| *arrived > moment)
    }

    pub(in crate::capture) fn is_congested(&self) -> bool {
        self.unwinder.bytes_queued > MAX_BYTES_QUEUED
    }

    /// Gives their stacks to the samples that came before those were defined.
    pub(in crate::capture) fn complete_samples(&mut self) {
        let about = &mut self.batch.about;
        self.batch.samples.retain_mut(|sample| {
            if sample.awaits_stack() {
                let id = sample.key.user_stack;
                sample.user = self.definitions.user_stacks.get(id).cloned();
                if sample.user.is_none() && !self.drafts.has(id) {
                    about.count_loss(Loss::StackForgotten, sample.count);
                    return false;
                }
            }
            true
        });
    }

    pub(super) fn unblock(&mut self, identity: &FileIdentity) {
        for draft in self.drafts.blocked.remove(identity).unwrap_or_default().0 {
            self.advance(draft);
        }
    }

    pub(super) fn take_finished(&mut self, mut finished: Finished) {
        self.new_pages.append(&mut finished.pages);
        self.new_descriptors.extend(finished.descriptor.take());
        (finished.note.iter()).for_each(|note| self.batch.about.add_note(note));
        if let Some(threads) = finished.threads.take() {
            self.definitions.threads.insert(threads.pid, threads);
        }
        self.copies_finished += u64::from(finished.rest.is_some());
        if let Some(draft) = self.unwinder.complete(finished) {
            self.advance(draft);
        }
    }

    pub(super) fn give_up_on_stalled_unwinder(&mut self) {
        let Some((stall, code, mut drafts)) = self.unwinder.stall() else {
            return;
        };
        let known = self.definitions.codes.get(code);
        if let Some(known) = known.filter(|known| known.source().is_some()) {
            known.holding.stall();
            self.stalls.push((stall, known.holding.clone()));
        } else if let Some(first) = drafts.front_mut() {
            // With no file to do without, it would stall the next thread too.
            first.cut(End::NoUnwindData);
            (first.beside.head).inspect(|head| self.engines.give_up(head.run));
        }
        for draft in drafts {
            self.advance(draft);
        }
    }

    /// Defines the stack if it can. Gives whether it has to wait.
    fn advance(&mut self, mut draft: Draft) -> bool {
        let codes = &self.definitions.codes;
        let walked = draft.frames.iter().map(|frame| frame.code());
        let opening = (!self.holdings.opening.is_empty()).then(|| {
            let mut known = (walked.chain(draft.mapped_codes())).filter_map(|id| codes.get(id));
            known.find(|known| known.holding.state.get() == State::Opening)
        });
        if let Some(known) = opening.flatten() {
            let blocked = self.drafts.blocked.entry(known.holding.identity);
            let (drafts, bytes) = blocked.or_default();
            if *bytes > MAX_BYTES_BLOCKED {
                draft.cut(End::RingFull);
            }
            *bytes += draft.bytes();
            drafts.push(draft);
        } else if draft.rest.is_some() || draft.beside.lacks_names() {
            let sources = (draft.mapped_codes())
                .filter_map(|id| Some((id, codes.get(id)?.source()?)))
                .collect();
            let (engines, reporter) = (self.engines.clone(), self.errands.reporter.clone());
            self.unwinder.finish(draft, sources, engines, reporter);
        } else {
            if let Some(arrived) = self.drafts.by_id.remove(&draft.id) {
                self.drafts.by_age.remove(&(arrived, draft.id));
            }
            self.add_user_stack(draft.id, &draft.frames, draft.end, &draft.beside);
            return false;
        }
        true
    }

    fn add_user_stack(&mut self, id: StackId, frames: &[Frame], end: End, beside: &Beside) {
        let native = frames
            .iter()
            .map(|frame| match self.definitions.codes.get(frame.code()) {
                Some(known) => {
                    if !known.is_sampled.replace(true) {
                        self.arrivals.push(Arrival::Code(known.code.clone()));
                        if let Some(Build::Unknown(note)) = known.build() {
                            self.batch.about.add_note(note);
                        }
                    }
                    (
                        known.code.clone(),
                        frame.offset() + known.holding.shift.get(),
                    )
                }
                None if *frame == Frame::GAP => (Arc::new(Code::Marker(LEFT_OUT)), 0),
                None => (self.no_code.clone(), frame.offset()),
            });
        let mut stack = UserStack {
            frames: native.collect(),
            end,
            flaws: Vec::new(),
            labels: Vec::new(),
        };
        if beside.head.is_some() {
            let codes = &self.definitions.codes;
            let builds = Vec::from_iter(frames.iter().map(|it| codes.get(it.code())?.build()));
            beside.add_to(&mut stack, &builds, &self.definitions.functions);
        }
        self.frames_held += stack.frames.len();
        self.definitions.user_stacks.insert(id, Arc::new(stack));
    }
}
