//! Putting a user stack together from what its slot has sent.

use std::{mem, sync::Arc};

use bytemuck::Contiguous;
use bytes::Bytes;
use profiler_common::{
    arch::PAGE_BYTES,
    frame::{Frame, StackId},
    records::{Header, KEPT_PAGES, Mapping, StackHead},
    step::{Cursor, End},
};
use rustc_hash::FxHashMap;

use super::Ledger;
use crate::{
    capture::{UserStack, scripts::Script},
    runtime::python::Build,
    unwind::{self, CopiedStack},
};

/// What one scratch slot has sent towards its next stack.
#[derive(Default)]
pub(super) struct SlotState {
    pub mappings: Vec<Mapping>,
    pub cursor: Option<Cursor>,
    pub stack: CopiedStack,
    pub script: Script,
    kept_pages: FxHashMap<u64, Bytes>,
}

impl SlotState {
    pub fn add_stack_bytes(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        let place = address / PAGE_BYTES % KEPT_PAGES as u64;
        let bytes = match bytes {
            [] => self.kept_pages.get(&place)?.clone(),
            _ => Bytes::copy_from_slice(bytes),
        };
        if bytes.len() as u64 == PAGE_BYTES {
            self.kept_pages.insert(place, bytes.clone());
        }
        self.stack.add(address, bytes);
        Some(())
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
        if self.definitions.user_stacks.is_current(head.id) {
            return Some(());
        }
        let mut frames: Vec<Frame> = frames.collect();
        let mut script = mem::take(&mut self.slot(head.header).script);
        let mut end = End::from_integer(head.end)?;
        if end == End::Unfinished {
            let slot = self.slots.get_mut(&head.header.slot)?;
            let (cursor, stack) = (slot.cursor.take()?, mem::take(&mut slot.stack));
            let sources = |id| self.definitions.codes.get(id)?.source.as_ref();
            end = unwind::finish(
                &mut frames,
                &mut script.stack_pointers,
                cursor,
                &stack,
                &slot.mappings,
                sources,
                &mut self.tables,
            );
            self.copies_finished += 1;
        }
        self.add_user_stack(head.id, &frames, end, &script);
        Some(())
    }

    fn add_user_stack(&mut self, id: StackId, frames: &[Frame], end: End, script: &Script) {
        let native = frames
            .iter()
            .map(|frame| match self.definitions.codes.get(frame.code()) {
                Some(known) => {
                    if !known.is_sampled.replace(true) {
                        self.newly_sampled.push(known.code.clone());
                        if let Some(Build::Unknown(note)) = &known.python {
                            self.batch.about.add_note(note);
                        }
                    }
                    (
                        known.code.clone(),
                        frame.offset() + known.source.as_ref().map_or(0, |source| source.shift),
                    )
                }
                None => (self.no_code.clone(), frame.offset()),
            });
        let mut stack = UserStack {
            frames: native.collect(),
            end,
            lacks_python: false,
        };
        // One with another id is left from a stack that found no room in the ring.
        if script.id == id {
            let codes = frames
                .iter()
                .map(|frame| self.definitions.codes.get(frame.code()));
            let is_interpreter =
                codes.map(|known| known.is_some_and(|known| known.python.is_some()));
            script.add_to(&mut stack, is_interpreter, &self.definitions);
        }
        self.frames_held += stack.frames.len();
        self.definitions.user_stacks.insert(id, Arc::new(stack));
    }
}
