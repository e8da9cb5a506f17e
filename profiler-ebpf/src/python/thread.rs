//! Finding a thread's `PyThreadState`, whether or not it holds the GIL.
//!
//! A state's `thread_id` is `pthread_self()`, which glibc and musl both keep in the FS base. Unlike
//! the kernel's id, that is the same in a container and after a fork.

use aya_ebpf::{macros::map, maps::Array};
use profiler_common::{frame::mix, layout::Member};

use super::{Python, member};
use crate::{
    bpf::{Flow, fresh, repeat},
    copy::UserMemory,
    kernel::get,
    maps::entry,
    slot::Slot,
};

const REMEMBERED: u32 = 1 << 14;
const MAX_THREADS: u32 = 1 << 13;

/// Where a thread's state was last found. It is only a guess, to be checked.
#[map]
static PYTHON_THREADS: Array<u64> = Array::with_max_entries(REMEMBERED, 0);

#[repr(C)]
pub struct Search {
    thread_id: u64,
    next_interpreter: u64,
    state: u64,
}

/// Starts the slot's chain at the thread's innermost frame. Fails if it runs no Python code.
#[inline(always)]
pub fn select(slot: &mut Slot, memory: impl UserMemory) -> bool {
    let (python, thread_id) = (
        &mut slot.python,
        get(slot.mappings.task, Member::TaskThreadPointer),
    );
    let position = mix(slot.mappings.mm_id, thread_id) as u32 % REMEMBERED;
    let Some(guess) = entry(&PYTHON_THREADS, position) else {
        return false;
    };
    (python.search.thread_id, python.search.state) = (thread_id, fresh(guess));
    if python.search.state == 0 || !is_running_code(python, memory) {
        let first = member(
            python.process.runtime,
            python.offsets.runtime_interpreters,
            memory,
        );
        (
            python.search.next_interpreter,
            python.search.state,
            python.chain.frame,
        ) = (first, 0, 0);
        {
            let python = &mut *python;
            repeat(MAX_THREADS, move |_| try_next(python, memory));
        }
        *guess = python.search.state;
    }
    python.chain.frame != 0
}

#[inline(always)]
fn try_next(python: &mut Python, memory: impl UserMemory) -> Flow {
    let (search, offsets) = (&mut python.search, &python.offsets);
    if search.state != 0 {
        search.state = member(search.state, offsets.thread_next, memory);
    } else if search.next_interpreter != 0 {
        search.state = member(search.next_interpreter, offsets.interpreter_threads, memory);
        search.next_interpreter = member(search.next_interpreter, offsets.interpreter_next, memory);
    } else {
        return Flow::Break;
    }
    if search.state != 0 && is_running_code(python, memory) {
        Flow::Break
    } else {
        Flow::Continue
    }
}

/// A thread has a state in each interpreter that it has entered, and a freed one keeps its id.
#[inline(always)]
fn is_running_code(python: &mut Python, memory: impl UserMemory) -> bool {
    let (search, offsets, chain) = (&python.search, &python.offsets, &mut python.chain);
    if member(search.state, offsets.thread_id, memory) != search.thread_id {
        return false;
    }
    chain.frame = member(search.state, offsets.thread_frame, memory);
    if offsets.c_frame_previous != 0 {
        chain.c_frame = chain.frame;
        chain.frame = member(chain.c_frame, offsets.c_frame_frame, memory);
    }
    chain.frame != 0
}
