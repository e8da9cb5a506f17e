//! From an address to its method, as .NET's data contract `ExecutionManager` describes.

use super::{Clr, Walker, name_hash};
use crate::{
    bounded::{Flow, repeat},
    frame::mix,
    memory::Reader,
};

/// Members of `RealCodeHeader`. A count, and then that many functions, follow the method.
pub const HEADER_METHOD: u32 = 24;
pub const HEADER_FUNCTIONS: u32 = 36;
/// In place of a header, a block of stubs has a small number.
const LAST_STUB_KIND: u64 = 0xf;

/// A heap's map has four bits for this many bytes: 0, or which word of them starts a method.
const BUCKET_BYTES: u64 = 32;
const MAX_MAP_STEPS: u32 = 1 << 12;
const MAX_FRAGMENTS: u32 = 16;

#[inline(always)]
pub const fn check_of(method: u64) -> u16 {
    mix(0, method) as u16
}

/// Finds the method at the walker's address. If there is one, the frame describes it, the
/// fields hold its header, and the walker's cursor is at its functions.
#[inline(never)]
pub fn find(clr: &mut Clr, memory: impl Reader) -> bool {
    let walker = &mut clr.descriptor.walker;
    if walker.address.wrapping_sub(walker.start) >= walker.length && !find_heap(clr, memory) {
        return false;
    }
    let (fields, walker) = (&mut clr.fields, &mut clr.descriptor.walker);
    if !find_start(walker, memory) {
        return false;
    }
    let header = memory.word(walker.found.wrapping_sub(8));
    if header <= LAST_STUB_KIND || !fields.load(header, HEADER_FUNCTIONS, memory) {
        return false;
    }
    let method = fields.get(HEADER_METHOD);
    clr.frame.function = walker.found;
    clr.frame.check = check_of(method);
    clr.frame.position = walker.address.wrapping_sub(walker.found);
    clr.frame.position |= u64::from(name_hash(walker, method, memory)) << 32;
    walker.cursor = header + u64::from(HEADER_FUNCTIONS);
    true
}

#[inline(always)]
fn find_heap(clr: &mut Clr, memory: impl Reader) -> bool {
    /// Members of `RangeSection` and `HeapList`.
    const SECTION_HEAP: u32 = 40;
    const HEAP_MAP_BASE: u32 = 32;
    const HEAP_MAP: u32 = 40;
    let walker = &mut clr.descriptor.walker;
    (walker.cursor, walker.length) = (walker.ranges, 0);
    // The lowest bit of a pointer says that it can be unloaded.
    for shift in [49, 41, 33, 25, 17] {
        let entry = (walker.address >> shift & 0xff) * 8;
        walker.cursor = memory.word(walker.cursor.wrapping_add(entry)) & !1;
    }
    {
        let clr = &mut *clr;
        repeat(MAX_FRAGMENTS, move |_| {
            let (fields, walker) = (&mut clr.fields, &mut clr.descriptor.walker);
            if !fields.load(walker.cursor, 32, memory) {
                return Flow::Break;
            }
            let [next, start, end, section, ..] = fields.0;
            if !(start..end).contains(&walker.address) {
                walker.cursor = next & !1;
                return Flow::Continue;
            }
            (walker.start, walker.length) = (start, end - start);
            walker.cursor = memory.member(section, SECTION_HEAP);
            walker.map_base = memory.member(walker.cursor, HEAP_MAP_BASE);
            walker.map = memory.member(walker.cursor, HEAP_MAP);
            Flow::Break
        });
    }
    clr.descriptor.walker.length != 0
}

/// The map is in words of eight entries, the first in the highest bits. Since .NET 10, a word that
/// lies within one method holds that method's offset instead.
#[inline(always)]
fn find_start(walker: &mut Walker, memory: impl Reader) -> bool {
    if walker.map == 0 {
        return false;
    }
    walker.cursor = walker.address.wrapping_sub(walker.map_base) / BUCKET_BYTES;
    (walker.held, walker.found) = (0, 0);
    {
        let walker = &mut *walker;
        repeat(MAX_MAP_STEPS, move |_| {
            if walker.held == 0 {
                let mut bytes = [0; 4];
                if !memory.read_into(&mut bytes, walker.map.wrapping_add(walker.cursor / 8 * 4)) {
                    return Flow::Break;
                }
                let word = u64::from(u32::from_le_bytes(bytes));
                if word & 0xf > 8 {
                    let offset = (word & !0xf) + ((word & 0xf) - 9) * 4;
                    walker.found = walker.map_base.wrapping_add(offset);
                    return Flow::Break;
                }
                walker.held = word >> (28 - walker.cursor % 8 * 4);
            }
            let bucket = (walker.map_base).wrapping_add(walker.cursor.wrapping_mul(BUCKET_BYTES));
            let start = bucket.wrapping_add((walker.held & 0xf) * 4).wrapping_sub(4);
            if walker.held & 0xf != 0 && start <= walker.address {
                walker.found = start;
                return Flow::Break;
            }
            walker.held >>= 4;
            if walker.held == 0 {
                walker.cursor &= !7;
            }
            walker.cursor = walker.cursor.wrapping_sub(1);
            Flow::Continue
        });
    }
    walker.found != 0
}
