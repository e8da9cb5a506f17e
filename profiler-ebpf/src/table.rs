//! Finding the unwind rule for a frame.

use profiler_common::{
    frame::Frame,
    rule::{PAGE_MASK, PAGE_SHIFT, ROWS_PER_BLOCK, Row, Rule},
};

use crate::{
    bpf::{Flow, element, repeat},
    maps::{PAGES, ROWS, RULES, entry, value},
};

const CACHE_BITS: u32 = 10;

/// Frames do not depend on the process, so the cache never needs clearing.
#[repr(C)]
pub struct RuleCache {
    frames: [Frame; 1 << CACHE_BITS],
    rules: [Rule; 1 << CACHE_BITS],
    /// The rule of the frame being left.
    pub current: Rule,
    /// The binary search: the wanted row is one of `count`, from `first`.
    first: u32,
    count: u32,
    offset: u64,
}

/// Makes `frame`'s rule the current one. Fails if userspace has not loaded its page.
#[inline(always)]
pub fn select(cache: &mut RuleCache, frame: Frame) -> bool {
    let position = frame.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
    if *element(&mut cache.frames, position) == frame {
        cache.current = *element(&mut cache.rules, position);
        return true;
    }
    if !search(cache, frame) {
        return false;
    }
    *element(&mut cache.frames, position) = frame;
    *element(&mut cache.rules, position) = cache.current;
    true
}

#[inline(never)]
fn search(cache: &mut RuleCache, frame: Frame) -> bool {
    let Some(page) = value(&PAGES, &frame.page()) else {
        return false;
    };
    (cache.first, cache.count, cache.offset) = (page.first_row, page.rows, frame.0 & PAGE_MASK);
    {
        let cache = &mut *cache;
        repeat(PAGE_SHIFT, move |_| halve(cache));
    }
    let Some(rule) = row(cache.first).and_then(|row| entry(&RULES, row.rule.into())) else {
        return false;
    };
    cache.current = *rule;
    true
}

#[inline(always)]
fn halve(cache: &mut RuleCache) -> Flow {
    let half = cache.count / 2;
    if row(cache.first + half).is_some_and(|row| u64::from(row.start) <= cache.offset) {
        cache.first += half;
    }
    cache.count -= half;
    if cache.count > 1 {
        Flow::Continue
    } else {
        Flow::Break
    }
}

#[inline(always)]
fn row(index: u32) -> Option<&'static Row> {
    Some(element(
        entry(&ROWS, index / ROWS_PER_BLOCK as u32)?,
        index.into(),
    ))
}
