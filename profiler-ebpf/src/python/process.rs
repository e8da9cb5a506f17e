//! Which processes run an interpreter, and where they have it.

use aya_ebpf::{
    macros::map,
    maps::{Array, HashMap},
};
use profiler_common::python::{MAX_SEGMENTS, Segment, segment_key};

use crate::{
    maps::{entry, value},
    slot::Slot,
};

const REMEMBERED: u32 = 4096;

/// Userspace fills it.
#[map]
static PYTHON_SEGMENTS: HashMap<u64, Segment> = HashMap::with_max_entries(MAX_SEGMENTS, 0);

/// By the id of the address space. A walk that is handed over or cut before it comes to the
/// interpreter learns of it here.
#[map]
static PYTHON_PROCESSES: Array<Process> = Array::with_max_entries(REMEMBERED, 0);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Process {
    mm_id: u64,
    segment: u64,
    /// The address of `_PyRuntime`.
    pub runtime: u64,
}

/// Looks at the slot's current mapping, whose file has just been identified.
#[inline(always)]
pub fn notice(slot: &mut Slot) {
    if slot.interpreters != 0 {
        remember_if_interpreter(slot);
    }
}

#[inline(never)]
fn remember_if_interpreter(slot: &mut Slot) {
    let (mapping, mm_id) = (&slot.mappings.current, slot.mappings.mm_id);
    let key = segment_key(slot.announcement.file(), mapping.first.offset());
    if let Some(segment) = value(&PYTHON_SEGMENTS, &key)
        && let Some(shared) = entry(&PYTHON_PROCESSES, mm_id as u32 % REMEMBERED)
    {
        slot.python.process = Process {
            mm_id,
            segment: key,
            runtime: mapping.start.wrapping_add(segment.runtime_distance),
        };
        *shared = slot.python.process;
    }
}

/// Turns the slot to its process's interpreter, if there is one.
#[inline(always)]
pub fn select(slot: &mut Slot) -> bool {
    let (python, mm_id) = (&mut slot.python, slot.mappings.mm_id);
    // The slot's own copy outlasts another process's taking the shared place.
    if python.process.mm_id != mm_id {
        match entry(&PYTHON_PROCESSES, mm_id as u32 % REMEMBERED) {
            Some(shared) if shared.mm_id == mm_id => python.process = *shared,
            _ => return false,
        }
    }
    value(&PYTHON_SEGMENTS, &python.process.segment)
        .map(|segment| python.offsets = segment.offsets)
        .is_some()
}
