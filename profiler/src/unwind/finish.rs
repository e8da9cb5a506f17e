//! Finishing a walk that the kernel began, on a copy of the stack.

use bytes::Bytes;
use profiler_common::{
    arch::register::SP,
    frame::{CodeId, Frame, MAX_USER_FRAMES, NO_CODE},
    records::Mapping,
    rule::Rule,
    step::{Cursor, End, Memory},
};

use super::{Source, Tables};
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
    mut cursor: Cursor,
    stack: &CopiedStack,
    mappings: &[Mapping],
    sources: impl Fn(CodeId) -> Option<&'a Source>,
    tables: &mut Tables,
) -> End {
    let mut thread = Thread {
        stack,
        mappings,
        sources,
    };
    while frames.len() < MAX_USER_FRAMES {
        let address = cursor.address();
        let (frame, rule) = match thread.mapping(address) {
            Some(mapping) if mapping.has_table == 0 => (mapping.frame(address), Rule::NO_DATA),
            Some(mapping) => {
                let frame = mapping.frame(address);
                (frame, tables.rule(frame, (thread.sources)(frame.code())))
            }
            None if cursor.is_interrupted() => (Frame::new(NO_CODE, address), Rule::AT_ENTRY),
            None => return cursor.end_outside_code(),
        };
        frames.push(frame);
        stack_pointers.push(cursor.registers.get(SP) as u32);
        if let Err(end) = cursor.step(&rule, &mut thread) {
            return end;
        }
    }
    End::TooDeep
}

struct Thread<'a, F> {
    stack: &'a CopiedStack,
    mappings: &'a [Mapping],
    sources: F,
}

impl<F> Thread<'_, F> {
    fn mapping(&self, address: u64) -> Option<Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.start <= address);
        self.mappings[..after]
            .last()
            .copied()
            .filter(|mapping| mapping.contains(address))
    }
}

impl<'s, F: Fn(CodeId) -> Option<&'s Source>> Memory for Thread<'_, F> {
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        let mut pieces = self.stack.0.iter().rev();
        pieces.find_map(|(start, bytes)| word_at(bytes, address.checked_sub(*start)?))
    }

    fn code_word(&mut self, address: u64) -> u64 {
        let word = self.mapping(address).and_then(|mapping| {
            let frame = mapping.frame(address);
            let source = (self.sources)(frame.code())?;
            shielded(|| Ok(word_at(source.file.bytes(), frame.offset() + source.shift))).ok()?
        });
        word.unwrap_or(0)
    }
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(
        *bytes.get(offset as usize..)?.first_chunk()?,
    ))
}
