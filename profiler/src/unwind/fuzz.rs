//! Fuzzing the builder of unwind tables.

use bytes::Bytes;
use profiler_common::{
    frame::OFFSET_MASK,
    rule::{PAGE_MASK, kind},
};

use super::{CallFrames, page};
use crate::{runtime, shield::shielded};

/// Whatever a file holds, the rules for its first page of code and a distant one are well formed.
pub fn tables(elf: &[u8]) {
    let pages = shielded(|| {
        let frames = CallFrames::parse(elf);
        let runtime = runtime::function_table(&Bytes::copy_from_slice(elf)).unwrap_or(None);
        // A frame's offset is narrower than a file's.
        let starts = [frames.text_offset() & OFFSET_MASK, 1 << 35];
        Ok(starts.map(|start| page::rules(&frames, runtime.as_deref(), elf, start)))
    });
    for rows in pages.into_iter().flatten() {
        assert_eq!(rows[0].0, 0);
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0 && a.1 != b.1));
        assert!(
            rows.iter()
                .all(|&(start, rule)| u64::from(start) <= PAGE_MASK
                    && rule.kind <= kind::UNSUPPORTED)
        );
    }
}
