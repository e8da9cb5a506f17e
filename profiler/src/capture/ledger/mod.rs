//! Reading the ring's records, and gathering the samples of the next batch.

use std::{mem, path::PathBuf, sync::Arc};

use bytemuck::{Contiguous, Pod};
use bytes::Bytes;
use profiler_common::{
    arch::PAGE_BYTES,
    control::SLOTS_PER_CPU,
    counts::{SampleKey, Tally},
    frame::{CodeId, Frame, NO_STACK, StackId},
    python::FunctionHead,
    records::{
        CodeHead, CodeKey, Header, KEPT_PAGES, Kind, Mapping, MappingRecord, Resume, SampleHead,
        StackHead, Word, code_kind,
    },
    step::{Cursor, End},
};
use rustc_hash::FxHashMap;

use super::{
    Batch, RawSample, UserStack,
    definitions::{Definitions, KnownCode},
    scripts::{KnownFunction, Script},
};
use crate::{
    process::{Cgroups, Code, Files, Sighting},
    runtime::python::Build,
    shield::shielded,
    unwind::{self, CallFrames, CopiedStack, Source, Tables},
};

/// Bounds what waits in memory while the reader of our output is stalled.
const MAX_WAITING_SAMPLES: usize = 1 << 20;
/// What a Python function's names and places take, roughly, and what a frame does.
const FUNCTION_BYTES: usize = 1024;
const FRAME_BYTES: usize = size_of::<(Arc<Code>, u64)>();

pub struct Ledger {
    pub batch: Batch,
    pub(super) definitions: Definitions,
    pub(super) files: Files,
    pub(super) tables: Tables,
    /// Messages for probes, each with its event's position.
    pub(super) messages: Vec<(u32, Bytes)>,
    /// Files that were gone before we could open them. Another process may do better.
    pub(super) retries: Vec<CodeKey>,
    /// Files that hold Python, and processes that are about to run it.
    pub(super) new_interpreters: Vec<CodeId>,
    pub(super) python_starts: Vec<u32>,
    pub(super) newly_sampled: Vec<Arc<Code>>,
    /// The frames that are held for this epoch's stacks.
    pub(super) frames_held: usize,
    pub(super) copies_finished: u64,
    /// Samples for which the counting map had no room.
    spilled: FxHashMap<SampleKey, Tally>,
    slots: FxHashMap<u32, SlotState>,
    cgroups: Option<Cgroups>,
    no_code: Arc<Code>,
}

/// What one scratch slot has sent towards its next stack.
#[derive(Default)]
struct SlotState {
    mappings: Vec<Mapping>,
    cursor: Option<Cursor>,
    stack: CopiedStack,
    script: Script,
    kept_pages: FxHashMap<u64, Bytes>,
}

impl SlotState {
    fn add_stack_bytes(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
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
    pub(super) fn new() -> Self {
        let reason = "the program jumped to an address that holds no code".into();
        Self {
            batch: Batch::default(),
            definitions: Definitions::default(),
            files: Files::new(),
            tables: Tables::default(),
            messages: Vec::new(),
            retries: Vec::new(),
            new_interpreters: Vec::new(),
            python_starts: Vec::new(),
            newly_sampled: Vec::new(),
            frames_held: 0,
            copies_finished: 0,
            spilled: FxHashMap::default(),
            slots: FxHashMap::default(),
            cgroups: Cgroups::find(),
            no_code: Arc::new(Code::Unreadable {
                path: PathBuf::from("[unmapped]"),
                reason,
            }),
        }
    }

    pub(super) fn receive(&mut self, record: &[u8]) {
        if self.decode(record).is_none() {
            self.batch.about.count_loss("malformed_record", 1);
        }
    }

    fn decode(&mut self, record: &[u8]) -> Option<()> {
        let (header, _) = split::<Header>(record)?;
        match Kind::from_integer(header.kind)? {
            Kind::Code => split(record).map(|(head, path)| self.define_code(head, path))?,
            Kind::Cgroup => {
                let id = split::<Word>(record)?.0.value;
                if let Some(cgroup) = self
                    .cgroups
                    .as_ref()
                    .and_then(|cgroups| cgroups.describe(id))
                {
                    self.definitions.cgroups.insert(id, Arc::new(cgroup));
                }
            }
            Kind::KernelStack => {
                let (head, frames) = split::<StackHead>(record)?;
                if !self.definitions.kernel_stacks.is_current(head.id) {
                    self.frames_held += head.frames as usize;
                    self.definitions
                        .kernel_stacks
                        .insert(head.id, elements(frames).collect());
                }
            }
            Kind::UserStack => {
                split(record).and_then(|(head, frames)| self.define_user_stack(head, frames))?
            }
            Kind::Sample => {
                split(record).map(|(head, payload)| self.add_sent_sample(head, payload))?
            }
            Kind::Mappings => self.slot(header).mappings.clear(),
            Kind::Mapping => self
                .slot(header)
                .mappings
                .push(split::<MappingRecord>(record)?.0.mapping),
            Kind::Resume => {
                let slot = self.slot(header);
                (slot.cursor, slot.stack) = (
                    Some(split::<Resume>(record)?.0.cursor),
                    CopiedStack::default(),
                );
            }
            Kind::StackBytes => {
                let (address, bytes) = split::<Word>(record)?;
                self.slot(header).add_stack_bytes(address.value, bytes)?;
            }
            Kind::Message => {
                let (event, message) = split::<Word>(record)?;
                self.messages
                    .push((event.value as u32, Bytes::copy_from_slice(message)));
            }
            Kind::PythonStart => self
                .python_starts
                .push(split::<Word>(record)?.0.value as u32),
            Kind::PythonFunction => {
                let (head, line_table) = split::<FunctionHead>(record)?;
                if !self.definitions.functions.is_current(head.id) {
                    self.frames_held += (FUNCTION_BYTES + line_table.len()) / FRAME_BYTES;
                    self.definitions
                        .functions
                        .insert(head.id, KnownFunction::new(&head, line_table));
                }
            }
            Kind::StackPointers => {
                self.slot(header).script.stack_pointers =
                    elements(split::<Word>(record)?.1).collect()
            }
            Kind::PythonStack => {
                let (head, frames) = split::<StackHead>(record)?;
                let script = &mut self.slot(header).script;
                (script.id, script.end) = (head.id, End::from_integer(head.end));
                script.frames = elements(frames).collect();
            }
        }
        Some(())
    }

    fn slot(&mut self, header: Header) -> &mut SlotState {
        self.slots.entry(header.slot).or_default()
    }

    fn define_code(&mut self, head: CodeHead, path: &[u8]) {
        let code = self.files.code(&Sighting { head, path });
        let source = match &*code {
            Code::File(file) => {
                log::trace!("code {}: {}", head.id, file.path.display());
                let is_moved = head.key.kind == code_kind::MOVED_TEXT;
                let shift = shielded(|| {
                    Ok(if is_moved {
                        CallFrames::parse(file.bytes()).text_offset()
                    } else {
                        0
                    })
                });
                shift.ok().map(|shift| Source {
                    file: file.clone(),
                    shift,
                })
            }
            Code::Unreadable { path, reason } => {
                log::debug!("cannot open {}: {reason}", path.display());
                if head.tid != 0 && !PathBuf::from(format!("/proc/{}/exe", head.tid)).exists() {
                    self.retries.push(head.key);
                }
                None
            }
            _ => None,
        };
        let python = source.as_ref().and_then(|source| Build::of(&source.file));
        self.new_interpreters
            .extend(python.as_ref().map(|_| head.id));
        self.definitions.codes.insert(
            head.id,
            KnownCode {
                code,
                source,
                python,
                is_sampled: false.into(),
            },
        );
    }

    fn define_user_stack(&mut self, head: StackHead, frames: &[u8]) -> Option<()> {
        if self.definitions.user_stacks.is_current(head.id) {
            return Some(());
        }
        let mut frames: Vec<Frame> = elements(frames).collect();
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

    fn add_sent_sample(&mut self, head: SampleHead, payload: &[u8]) {
        if head.time_ns == 0 {
            let tally = self.spilled.entry(head.key).or_default();
            (tally.count, tally.weight) = (tally.count + 1, tally.weight + head.weight);
        } else if let Some(sample) = self.add_sample(
            head.key,
            Tally {
                count: 1,
                weight: head.weight,
            },
        ) {
            sample.moment = Some((head.time_ns, head.header.slot / SLOTS_PER_CPU));
            sample.payload = Bytes::copy_from_slice(payload);
        }
    }

    pub(super) fn add_spilled_samples(&mut self) {
        for (key, tally) in mem::take(&mut self.spilled) {
            self.add_sample(key, tally);
        }
    }

    /// Adds samples to the next batch, or counts their loss. A time that is then given to the
    /// sample is `CLOCK_MONOTONIC`'s.
    pub fn add_sample(&mut self, key: SampleKey, tally: Tally) -> Option<&mut RawSample> {
        let kernel = self
            .definitions
            .kernel_stacks
            .get(key.kernel_stack)
            .cloned();
        let user = self.definitions.user_stacks.get(key.user_stack).cloned();
        if kernel.is_none() != (key.kernel_stack == NO_STACK)
            || user.is_none() != (key.user_stack == NO_STACK)
        {
            self.batch.about.count_loss("stack_forgotten", tally.count);
            return None;
        }
        if self.batch.samples.len() >= MAX_WAITING_SAMPLES {
            self.batch.about.count_loss("output_too_slow", tally.count);
            return None;
        }
        let cgroup = self.definitions.cgroups.get(key.cgroup).cloned();
        let Tally { count, weight } = tally;
        self.batch.samples.push(RawSample {
            key,
            count,
            weight,
            kernel,
            user,
            cgroup,
            moment: None,
            payload: Bytes::new(),
        });
        self.batch.samples.last_mut()
    }
}

/// A record's fixed part, and the rest.
fn split<T: Pod>(record: &[u8]) -> Option<(T, &[u8])> {
    let (head, tail) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), tail))
}

fn elements<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes
        .chunks_exact(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
}
