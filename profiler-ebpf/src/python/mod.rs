//! The frames of CPython interpreters.
//!
//! They are walked after the native ones, and sent beside them. Each call from C into Python keeps
//! a structure on the C stack, whose address tells userspace where the frames of that call belong.

mod chain;
mod function;
mod process;
mod thread;

pub use process::notice;
use profiler_common::{
    frame::{MAX_USER_FRAMES, mix},
    python::{MAX_PYTHON_FRAMES, Offsets, PythonFrame},
    records::{Kind, StackHead, Word},
    step::End,
};

use crate::{
    bpf::{element, opaque},
    copy::UserMemory,
    ring::{self, Urgency},
    slot::{Slot, Tailed},
};

#[repr(C)]
pub struct Python {
    function: function::Function,
    stack: Tailed<StackHead, PythonFrame, MAX_PYTHON_FRAMES>,
    /// The low half of each native frame's.
    stack_pointers: Tailed<Word, u32, MAX_USER_FRAMES>,
    fields: Fields,
    offsets: Offsets,
    process: process::Process,
    search: thread::Search,
    chain: chain::Chain,
}

/// The start of the structure that was read last.
#[repr(C)]
struct Fields([u64; 32]);

impl Fields {
    #[inline(always)]
    fn load(&mut self, address: u64, bytes: u32, memory: impl UserMemory) -> bool {
        let bytes = opaque(bytes.into()) as usize % size_of::<Self>();
        memory.read_into(&mut bytemuck::bytes_of_mut(&mut self.0)[..bytes], address)
    }

    /// A member that is narrower than a word is in the low bits.
    #[inline(always)]
    fn get(&mut self, offset: u32) -> u64 {
        *element(&mut self.0, (offset / 8).into()) >> (offset % 8 * 8)
    }
}

/// 0 if unreadable.
#[inline(always)]
fn member(address: u64, offset: u32, memory: impl UserMemory) -> u64 {
    let mut word = 0;
    memory.read_into(
        bytemuck::bytes_of_mut(&mut word),
        address.wrapping_add(offset.into()),
    );
    word
}

impl Python {
    #[inline(always)]
    pub fn note_native_frame(&mut self, depth: u32, sp: u64) {
        *element(&mut self.stack_pointers.tail, depth.into()) = sp as u32;
    }
}

/// Walks the Python frames of the slot's thread, if it has any, and adds them to its stack's id.
#[inline(never)]
pub fn add_frames(slot: &mut Slot, memory: impl UserMemory) {
    let head = &mut slot.python.stack.head;
    (head.id, head.frames, head.end) = (0, 0, End::Whole as u32);
    if slot.interpreters != 0 && process::select(slot) && thread::select(slot, memory) {
        chain::walk(slot, memory);
        let head = &slot.python.stack.head;
        let id = &mut slot.user_stack.head.id;
        *id = mix(*id, mix(head.id, head.end.into()));
    }
}

/// Sends those frames ahead of the native ones, whose id must be final.
#[inline(never)]
pub fn send(slot: &mut Slot) -> bool {
    let head = &slot.python.stack.head;
    if head.frames == 0 && head.end == End::Whole as u32 {
        return true;
    }
    slot.python.stack_pointers.head.header = slot.header(Kind::StackPointers);
    slot.python.stack.head.header = slot.header(Kind::PythonStack);
    let (python, native) = (&mut slot.python, &slot.user_stack.head);
    python.stack.head.id = native.id;
    ring::send_tailed(&python.stack_pointers, native.frames.into(), Urgency::Later)
        && ring::send_tailed(
            &python.stack,
            python.stack.head.frames.into(),
            Urgency::Later,
        )
}
