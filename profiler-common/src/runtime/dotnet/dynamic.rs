//! Dynamic methods. One that is freed leaves its addresses to the next, so only names tell them apart.

use super::Walker;
use crate::{
    bounded::{Flow, repeat},
    frame::mix,
    memory::Reader,
};

const MAX_NAME_WORDS: u32 = 16;

/// `head` is the first word of a `MethodDesc`, which ends in its flags.
#[inline(always)]
pub const fn is_dynamic(head: u64) -> bool {
    head >> 48 & 7 == 7
}

/// A hash of the name of `method`. 0 unless it is dynamic, and its name can be read.
#[inline(always)]
pub fn name_hash(walker: &mut Walker, method: u64, memory: impl Reader) -> u32 {
    if !is_dynamic(memory.word(method)) {
        return 0;
    }
    (walker.cursor, walker.held) = (memory.word(method.wrapping_add(walker.name_offset)), 0);
    {
        let walker = &mut *walker;
        repeat(MAX_NAME_WORDS, move |_| {
            const ONES: u64 = u64::MAX / 0xff;
            let word = memory.word(walker.cursor);
            // Its lowest bit is in the first byte that is 0.
            let ends = word.wrapping_sub(ONES) & !word & ONES << 7;
            walker.held = mix(walker.held, word & (ends ^ ends.wrapping_sub(1)));
            walker.cursor = walker.cursor.wrapping_add(8);
            match ends {
                0 => Flow::Continue,
                _ => Flow::Break,
            }
        });
    }
    walker.held as u32
}
