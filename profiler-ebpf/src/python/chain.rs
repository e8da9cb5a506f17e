//! Following a thread's `_PyInterpreterFrame`s.
//!
//! A sample can stop the interpreter halfway through linking a frame. Unless the chain is sound
//! from end to end, none of it is used.

use profiler_common::{
    frame::mix,
    python::{MAX_PYTHON_FRAMES, PythonFrame},
    step::End,
};

use super::{Python, function, member};
use crate::{
    bpf::{Flow, element, repeat},
    copy::UserMemory,
    slot::Slot,
};

/// Past the frames that are kept, the walk only looks for the call from C that they belong to.
const MAX_LINKS: u32 = 1 << 14;
/// Holds the members that we read, and is no larger than the smallest frame.
const FRAME_BYTES: u32 = 80;
/// Since 3.14, the low bits of a reference can hold a tag.
const TAG_BITS: u64 = 3;

#[repr(C)]
pub struct Chain {
    pub frame: u64,
    pub c_frame: u64,
    /// A frame that has been passed. To come to it again is to go round in a circle.
    landmark: u64,
    links: u64,
    /// The members of the frame being left.
    previous: u64,
    mark: u64,
    instruction: u64,
    /// Frames, kept or not, since the last call from C.
    unanchored: u64,
}

/// Fills in the slot's Python stack, with the hash of its frames as its id.
#[inline(always)]
pub fn walk(slot: &mut Slot, memory: impl UserMemory) {
    let python = &mut slot.python;
    (
        python.chain.landmark,
        python.chain.links,
        python.chain.unanchored,
    ) = (0, 0, 0);
    python.stack.head.end = End::UnreadableStack as u32;
    python.function.forget_addresses();
    {
        let slot = &mut *slot;
        repeat(MAX_LINKS, move |_| match next_frame(slot, memory) {
            Ok(()) => Flow::Continue,
            Err(end) => {
                slot.python.stack.head.end = end as u32;
                Flow::Break
            }
        });
    }
    let head = &mut slot.python.stack.head;
    if head.end > End::TooDeep as u32 {
        (head.id, head.frames) = (0, 0);
    }
}

#[inline(always)]
fn next_frame(slot: &mut Slot, memory: impl UserMemory) -> Result<(), End> {
    let Python {
        chain,
        fields,
        offsets,
        stack,
        ..
    } = &mut slot.python;
    if chain.frame == chain.landmark || !fields.load(chain.frame, FRAME_BYTES, memory) {
        return Err(End::UnreadableStack);
    }
    // Brent's method: the landmark moves at each power of two.
    if chain.links & chain.links.wrapping_sub(1) == 0 {
        chain.landmark = chain.frame;
    }
    chain.links += 1;
    chain.previous = fields.get(offsets.frame_previous);
    chain.mark = fields.get(offsets.frame_mark) & 0xff;
    chain.instruction = fields.get(offsets.frame_instruction);

    if offsets.entry_owner != 0 && chain.mark >= offsets.entry_owner.into() {
        let address = chain.frame;
        anchor(&mut slot.python, address);
    } else {
        chain.unanchored += 1;
        if stack.head.frames < MAX_PYTHON_FRAMES as u32 {
            let code = fields.get(offsets.frame_code) & !TAG_BITS;
            function::select(slot, code, memory)?;
            push(&mut slot.python);
        }
        if slot.python.offsets.entry_owner == 0 && slot.python.chain.mark != 0 {
            leave_c_frame(&mut slot.python, memory)?;
        }
    }
    let Python { chain, stack, .. } = &mut slot.python;
    chain.frame = chain.previous;
    match (chain.frame, chain.unanchored) {
        (_, 0) if stack.head.frames >= MAX_PYTHON_FRAMES as u32 => Err(End::TooDeep),
        (0, 0) => Err(End::Whole),
        (0, _) => Err(End::UnreadableStack),
        _ => Ok(()),
    }
}

#[inline(always)]
fn push(python: &mut Python) {
    let start = python
        .function
        .code
        .wrapping_add(python.offsets.code_instructions.into());
    let frame = PythonFrame {
        function: python.function.id(),
        instruction: python.chain.instruction.wrapping_sub(start) as i32,
        anchor: 0,
    };
    let stack = &mut python.stack;
    *element(&mut stack.tail, stack.head.frames.into()) = frame;
    stack.head.frames += 1;
    stack.head.id = mix(
        stack.head.id,
        frame.function.wrapping_add(frame.instruction as u64),
    );
}

/// Ends a call from C, which keeps something at `address`.
#[inline(always)]
fn anchor(python: &mut Python, address: u64) {
    let stack = &mut python.stack;
    if python.chain.unanchored != 0 {
        element(&mut stack.tail, stack.head.frames.wrapping_sub(1).into()).anchor =
            address as u32 | 1;
        stack.head.id = mix(stack.head.id, 0);
        python.chain.unanchored = 0;
    }
}

/// For 3.11, where the two chains must agree.
#[inline(always)]
fn leave_c_frame(python: &mut Python, memory: impl UserMemory) -> Result<(), End> {
    anchor(python, python.chain.c_frame);
    let (chain, offsets) = (&mut python.chain, &python.offsets);
    chain.c_frame = member(chain.c_frame, offsets.c_frame_previous, memory);
    if member(chain.c_frame, offsets.c_frame_frame, memory) == chain.previous {
        Ok(())
    } else {
        Err(End::UnreadableStack)
    }
}
