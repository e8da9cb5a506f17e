//! Giving a code object an id, and announcing it to userspace on first sight.
//!
//! Code objects are freed, and the next one and its strings often take the very same addresses. So
//! the id is a hash of their content, taken at every sample. That also makes it the same in every
//! process, and leaves nothing to read from a process that may be gone.

use profiler_common::{
    frame::mix,
    python::{FunctionHead, MAX_LINE_TABLE_BYTES, MAX_TEXT_BYTES, Offsets, Text},
    records::Kind,
    step::End,
};

use super::{Fields, Python};
use crate::{
    bpf::{Flow, element, opaque, repeat},
    copy::UserMemory,
    ring::{self, Urgency},
    slot::{Slot, Tailed},
};

const NAME: usize = 0;
const FILE: usize = 1;
const LINES: usize = 2;
const CHUNK_WORDS: usize = 16;
const CHUNK_BYTES: u64 = 8 * CHUNK_WORDS as u64;
/// With the table's length, its start tells apart the bodies that one name has had at one place.
const HASHED_LINE_TABLE_BYTES: u64 = 2 * CHUNK_BYTES;
const INSTRUCTION_BYTES: u64 = 2;

#[repr(C)]
pub struct Function {
    record: Tailed<FunctionHead, u8, MAX_LINE_TABLE_BYTES>,
    parts: [Part; 4],
    chunk: [u64; CHUNK_WORDS],
    /// The part being hashed, and what is left of it.
    part: u64,
    next: u64,
    left: u64,
    /// The code object that `record.head.id` stands for, and its type.
    pub code: u64,
    code_type: u64,
}

/// A string or a `bytes` of the code object.
#[repr(C)]
struct Part {
    wanted: u64,
    /// The object that the rest describes.
    object: u64,
    data: u64,
    /// 0 if unreadable.
    bytes: u64,
    width: u64,
    hash: u64,
}

impl Function {
    /// Within one walk, an address does stand for one object.
    #[inline(always)]
    pub fn forget_addresses(&mut self) {
        const NONE: u64 = u64::MAX;
        (self.code, self.code_type) = (NONE, NONE);
        for part in &mut self.parts {
            part.object = NONE;
        }
    }

    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.record.head.id
    }
}

/// Makes the code object at `code` the slot's function.
#[inline(always)]
pub fn select(slot: &mut Slot, code: u64, memory: impl UserMemory) -> Result<(), End> {
    if code == slot.python.function.code {
        return Ok(());
    }
    let python = &mut slot.python;
    if !read_code(python, code, memory) {
        return Err(End::UnreadableStack);
    }
    (python.function.part, python.function.left) = (u64::MAX, 0);
    {
        const MAX_STEPS: u64 = 3 * MAX_TEXT_BYTES as u64 / CHUNK_BYTES;
        let python = &mut *python;
        repeat(MAX_STEPS as u32, move |_| hash_more(python, memory));
    }
    let Function { record, parts, .. } = &mut python.function;
    let hashes = parts[..=LINES].iter().map(|part| part.hash);
    record.head.id = hashes.fold(mix(slot.epoch, record.head.first_line), mix);
    if ring::once(record.head.id, || announce(slot, memory)) {
        Ok(())
    } else {
        Err(End::RingFull)
    }
}

#[inline(always)]
fn read_code(python: &mut Python, code: u64, memory: impl UserMemory) -> bool {
    let Python {
        function,
        fields,
        offsets,
        ..
    } = python;
    if !fields.load(code, offsets.code_instructions, memory) {
        return false;
    }
    function.code = code;
    function.parts[NAME].wanted = fields.get(offsets.code_name);
    function.parts[FILE].wanted = fields.get(offsets.code_file);
    function.parts[LINES].wanted = fields.get(offsets.code_lines);
    function.record.head.first_line = (fields.get(offsets.code_first_line) as u32).into();
    let its_type = fields.get(offsets.object_type);
    if its_type == function.code_type {
        return true;
    }
    // The type is known by its sizes. Its name may be on a page that is not resident, and a program
    // that embeds Python can have it at another address than the library says.
    function.code_type = its_type;
    fields.load(
        its_type.wrapping_add(offsets.type_basic_size.into()),
        16,
        memory,
    ) && fields.0[0] == offsets.code_instructions.into()
        && fields.0[1] == INSTRUCTION_BYTES
}

/// Hashes one chunk. A single loop serves all the parts, so that the verifier checks it once.
#[inline(always)]
fn hash_more(python: &mut Python, memory: impl UserMemory) -> Flow {
    let Python {
        function,
        fields,
        offsets,
        ..
    } = python;
    if function.left == 0 {
        function.part = function.part.wrapping_add(1);
        if function.part > LINES as u64 {
            return Flow::Break;
        }
        let part = element(&mut function.parts, function.part);
        if part.object == part.wanted {
            return Flow::Continue;
        }
        (part.object, part.bytes) = (part.wanted, 0);
        let most = if function.part == LINES as u64 {
            locate_bytes(part, fields, offsets, memory);
            HASHED_LINE_TABLE_BYTES
        } else {
            locate_string(part, fields, offsets, memory);
            MAX_TEXT_BYTES as u64
        };
        part.hash = mix(part.bytes, part.width << 56);
        (function.next, function.left) = (part.data, part.bytes.min(most));
    }
    let bytes = opaque(function.left.min(CHUNK_BYTES));
    if bytes > CHUNK_BYTES {
        return Flow::Break;
    }
    function.chunk = [0; _];
    let chunk = &mut bytemuck::bytes_of_mut(&mut function.chunk)[..bytes as usize];
    memory.read_into(chunk, function.next);
    (function.next, function.left) = (function.next.wrapping_add(bytes), function.left - bytes);
    let part = element(&mut function.parts, function.part);
    part.hash = function
        .chunk
        .iter()
        .fold(part.hash, |hash, &word| mix(hash, word));
    Flow::Continue
}

#[inline(always)]
fn locate_bytes(part: &mut Part, fields: &mut Fields, offsets: &Offsets, memory: impl UserMemory) {
    // A read that fails leaves zeros.
    fields.load(part.object, offsets.bytes_data, memory);
    part.data = part.object.wrapping_add(offsets.bytes_data.into());
    (part.bytes, part.width) = (fields.get(offsets.bytes_length), 1);
}

#[inline(always)]
fn locate_string(part: &mut Part, fields: &mut Fields, offsets: &Offsets, memory: impl UserMemory) {
    fields.load(part.object, offsets.string_ascii_data, memory);
    let state = fields.get(offsets.string_state) >> (offsets.string_kind_bit % 32);
    let (width, is_compact, is_ascii) = (state & 7, state >> 3 & 1, state >> 4 & 1);
    let data = if is_ascii == 1 {
        offsets.string_ascii_data
    } else {
        offsets.string_wide_data
    };
    part.data = part.object.wrapping_add(data.into());
    // Only an instance of a subclass keeps its characters elsewhere.
    part.bytes = fields
        .get(offsets.string_length)
        .wrapping_mul(width * is_compact);
    part.width = width;
}

#[inline(never)]
fn announce(slot: &mut Slot, memory: impl UserMemory) -> bool {
    slot.python.function.record.head.header = slot.header(Kind::PythonFunction);
    let Function { record, parts, .. } = &mut slot.python.function;
    copy_text(&mut record.head.name, &parts[NAME], memory);
    copy_text(&mut record.head.file, &parts[FILE], memory);
    let bytes = copy(&mut record.tail, &parts[LINES], memory);
    ring::send_tailed(record, bytes, Urgency::Later)
}

#[inline(always)]
fn copy_text(text: &mut Text, part: &Part, memory: impl UserMemory) {
    (text.bytes, text.width) = (copy(&mut text.data, part, memory) as u32, part.width as u32);
}

/// Gives the number of bytes.
#[inline(always)]
fn copy<const N: usize>(buffer: &mut [u8; N], part: &Part, memory: impl UserMemory) -> u64 {
    let bytes = opaque(part.bytes.min(N as u64));
    let is_read = buffer
        .get_mut(..bytes as usize)
        .is_some_and(|start| memory.read_into(start, part.data));
    if is_read { bytes } else { 0 }
}
