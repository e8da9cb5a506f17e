//! Finishing a walk that the kernel began, on a copy of the stack.

use bytes::Bytes;
use profiler_common::{
    arch::register::SP,
    frame::{CodeId, Frame, MAX_USER_FRAMES, NO_CODE},
    records::Mapping,
    rule::{Rule, kind},
    step::{Cursor, End, Memory},
};

use super::{Source, Tables, search};
use crate::shield::shielded;

/// Pieces of a thread's stack, by address. They are never written to disk.
#[derive(Default)]
pub struct CopiedStack(Vec<(u64, Bytes)>);

impl CopiedStack {
    /// Where pieces overlap, the later one holds.
    pub fn add(&mut self, address: u64, bytes: Bytes) {
        self.0.push((address, bytes));
    }
}

/// Adds the frames from `cursor` on, and the low half of the stack pointer of each. `mappings` are
/// the process's at that moment, sorted.
pub fn finish<'a>(
    frames: &mut Vec<Frame>,
    stack_pointers: &mut Vec<u32>,
    cursor: Cursor,
    stack: &CopiedStack,
    mappings: &[Mapping],
    sources: impl Fn(CodeId) -> Option<&'a Source>,
    tables: &mut Tables,
) -> End {
    let mut thread = Thread {
        stack,
        mappings,
        sources: &sources,
        tables,
    };
    let mut walk = thread.walk(cursor, MAX_USER_FRAMES.saturating_sub(frames.len()));
    if let Some((position, cursor)) = walk.last_generated.filter(|_| walk.end.is_astray()) {
        let room = MAX_USER_FRAMES - frames.len() - (position + 1);
        let callers = search::callers(&mut thread, &cursor, room);
        let code = walk.frames[position].0.code();
        thread.tables.count_search(code, callers.is_some());
        if let Some(callers) = callers {
            walk.frames.truncate(position + 1);
            walk.frames.extend(callers.frames);
            walk.end = callers.end;
        }
    }
    frames.extend(walk.frames.iter().map(|(frame, _)| frame));
    stack_pointers.extend(walk.frames.iter().map(|&(_, sp)| sp as u32));
    walk.end
}

pub(super) struct Thread<'a, 's> {
    stack: &'a CopiedStack,
    mappings: &'a [Mapping],
    sources: &'a dyn Fn(CodeId) -> Option<&'s Source>,
    tables: &'a mut Tables,
}

pub(super) struct Walk {
    /// Each with its stack pointer.
    pub frames: Vec<(Frame, u64)>,
    pub end: End,
    /// Whether a table said that the last frame is the thread's entry.
    pub has_reached_entry: bool,
    /// The position of the last frame of generated code, and the state there.
    last_generated: Option<(usize, Cursor)>,
}

impl Thread<'_, '_> {
    pub fn walk(&mut self, mut cursor: Cursor, room: usize) -> Walk {
        let mut walk = Walk {
            frames: Vec::new(),
            end: End::TooDeep,
            has_reached_entry: false,
            last_generated: None,
        };
        while walk.frames.len() < room {
            let address = cursor.address();
            let (frame, rule) = match self.mapping(address) {
                Some(mapping) if mapping.has_table == 0 => {
                    walk.last_generated = Some((walk.frames.len(), cursor));
                    (mapping.frame(address), Rule::GENERATED)
                }
                Some(mapping) => {
                    let frame = mapping.frame(address);
                    (frame, self.tables.rule(frame, (self.sources)(frame.code())))
                }
                None if cursor.is_interrupted() => (Frame::new(NO_CODE, address), Rule::AT_ENTRY),
                None => {
                    walk.end = cursor.end_outside_code();
                    break;
                }
            };
            walk.frames.push((frame, cursor.registers.get(SP)));
            if let Err(end) = cursor.step(&rule, self) {
                (walk.end, walk.has_reached_entry) = (end, rule.kind == kind::OUTERMOST);
                break;
            }
        }
        walk
    }

    pub fn mapping(&self, address: u64) -> Option<Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.start <= address);
        self.mappings[..after]
            .last()
            .copied()
            .filter(|mapping| mapping.contains(address))
    }

    /// Calls `read` with the file of the code at `address`, and the offset there.
    pub fn read_code<T>(&self, address: u64, read: impl FnOnce(&[u8], u64) -> T) -> Option<T> {
        let frame = self.mapping(address)?.frame(address);
        let source = (self.sources)(frame.code())?;
        shielded(|| Ok(read(source.file.bytes(), frame.offset() + source.shift))).ok()
    }
}

impl Memory for Thread<'_, '_> {
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        let mut pieces = self.stack.0.iter().rev();
        pieces.find_map(|(start, bytes)| word_at(bytes, address.checked_sub(*start)?))
    }

    fn code_word(&mut self, address: u64) -> u64 {
        self.read_code(address, word_at).flatten().unwrap_or(0)
    }
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(
        *bytes.get(offset as usize..)?.first_chunk()?,
    ))
}
