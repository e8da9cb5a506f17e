//! Records of CPython interpreters.

use bytemuck::{Pod, Zeroable};

use crate::{
    frame::mix,
    records::{FileIdentity, Header},
};

/// How many segments of interpreters' files the kernel side knows at once.
pub const MAX_SEGMENTS: u32 = 512;
pub const MAX_PYTHON_FRAMES: usize = 1024;
/// A longer name or path is cut.
pub const MAX_TEXT_BYTES: usize = 1024;
/// Enough for some 1,500 lines in one function. Later ones have no number.
pub const MAX_LINE_TABLE_BYTES: usize = 16 << 10;

/// Where one build of CPython keeps what the walk reads: offsets in bytes, unless noted.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub runtime_interpreters: u32,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    pub thread_next: u32,
    pub thread_id: u32,
    /// Of the innermost frame, or up to 3.12 of the `_PyCFrame` that points to it.
    pub thread_frame: u32,
    /// Those of a `_PyCFrame`. Both are 0 if there is no such thing.
    pub c_frame_frame: u32,
    pub c_frame_previous: u32,

    pub frame_code: u32,
    pub frame_previous: u32,
    pub frame_instruction: u32,
    /// Of the byte that marks the first frame of each call from C.
    pub frame_mark: u32,
    /// The least value of that byte in a frame that lies on the C stack and runs no function. 0 for
    /// 3.11, which has none, and marks the first real frame instead.
    pub entry_owner: u32,

    pub object_type: u32,
    pub type_basic_size: u32,
    pub code_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub code_first_line: u32,
    pub code_instructions: u32,
    pub bytes_length: u32,
    pub bytes_data: u32,
    pub string_length: u32,
    pub string_state: u32,
    /// In bits, within the state. `compact` and `ascii` follow the three of `kind`.
    pub string_kind_bit: u32,
    pub string_ascii_data: u32,
    pub string_wide_data: u32,
    pub padding: u32,
}

/// An executable segment of a file that holds an interpreter.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Segment {
    /// From the start of the segment's mapping to `_PyRuntime`.
    pub runtime_distance: u64,
    pub offsets: Offsets,
}

/// The key of the [`Segment`] that is mapped from `offset`. It has only those parts of a file's
/// identity on which `stat` agrees with the kernel side.
#[inline(always)]
pub const fn segment_key(file: &FileIdentity, offset: u64) -> u64 {
    let inode_and_time = file.inode << 32 | file.modified_nanoseconds as u64;
    mix(
        mix(mix(inode_and_time, 0), file.size),
        file.modified_seconds << 32 ^ offset,
    )
}

/// A name or a path, in the string's own encoding.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Text {
    /// 0 if it could not be read.
    pub bytes: u32,
    /// Bytes for each character: 1, 2 or 4.
    pub width: u32,
    pub data: [u8; MAX_TEXT_BYTES],
}

/// Announces a function on first sight. Its `co_linetable` follows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FunctionHead {
    pub header: Header,
    /// A hash of what this record holds. Addresses play no part, since they are reused.
    pub id: u64,
    pub first_line: u64,
    pub name: Text,
    pub file: Text,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PythonFrame {
    pub function: u64,
    /// From the start of the bytecode, in bytes. Negative before the first instruction.
    pub instruction: i32,
    /// For the outermost frame of each call from C, the low half of an address within the native
    /// frame that interprets it. Else 0.
    pub anchor: u32,
}

map_types!(Segment);
