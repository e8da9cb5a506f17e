//! The rules for one page of a file's code.

use std::slice;

use gimli::{UnwindContext, UnwindSection};
use indexmap::IndexSet;
use profiler_common::arch::rule::{Rule, kind};

use super::{
    arch::{amend, cfi, derive},
    canvas::{Canvas, PAGE_BYTES},
};
use crate::{
    elf::{CallFrames, Reader, Section, Segment},
    runtime::OwnRules,
};

/// Bounds the work that a hostile file can cause. Real pages need a few thousand.
const MAX_CFI_ROWS: usize = 1 << 20;

/// The rules from file offset `start` on, each with its distance from there. The first is at 0.
pub fn rules(
    frames: &CallFrames,
    runtime: Option<&dyn OwnRules>,
    elf: &[u8],
    start: u64,
) -> Vec<(u16, Rule)> {
    let mut canvas = Canvas {
        elf,
        start,
        rules: IndexSet::from_iter([Rule::NO_DATA]),
        bytes: vec![0; PAGE_BYTES as usize],
        rows_left: MAX_CFI_ROWS,
    };
    if let Some(table) = runtime {
        frames
            .layout
            .code_segments()
            .for_each(|segment| canvas.paint_runtime(table, segment));
        if frames.layout.code_segments().next().is_none() {
            let rules = table.unwind_rules(start..start + PAGE_BYTES).into_iter();
            rules.for_each(|(offsets, rule)| canvas.paint(offsets, rule));
        }
    }
    canvas.paint_signal_trampolines();
    for segment in frames.layout.code_segments() {
        canvas.paint_section(&frames.debug_frame(), segment);
        if let Some(section) = frames.eh_frame(elf) {
            canvas.paint_section(&section, segment);
        }
    }
    for segment in frames.layout.code_segments() {
        canvas.paint_derived(runtime, segment, frames.layout.entry);
    }
    amend::page(&mut canvas);
    let mut next = 0;
    let runs = canvas.bytes.chunk_by(PartialEq::eq).map(|run| {
        next += run.len();
        ((next - run.len()) as u16, canvas.rules[run[0] as usize])
    });
    runs.collect()
}

impl Canvas<'_> {
    fn paint_runtime(&mut self, table: &dyn OwnRules, segment: &Segment) {
        let address =
            |offset: u64| offset.saturating_sub(segment.offset).min(segment.size) + segment.address;
        let offset = |address: u64| {
            address.saturating_sub(segment.address).min(segment.size) + segment.offset
        };
        let page = address(self.start)..address(self.start + PAGE_BYTES);
        for (addresses, rule) in table.unwind_rules(page.clone()) {
            self.paint(offset(addresses.start)..offset(addresses.end), rule);
        }
        if let Some(function) = table.unusual_function(page)
            && let function = (offset(function.start)..offset(function.end))
            && function.end <= function.start.saturating_add(PAGE_BYTES)
            && let Some(code) = self.elf.get(..function.end as usize)
        {
            let rules = derive::derive(code, slice::from_ref(&function), u64::MAX).into_iter();
            (rules.filter(|(offsets, _)| function.contains(&offsets.start)))
                .for_each(|(offsets, rule)| self.paint(offsets, rule));
        }
    }

    /// Fills what is still blank from the instructions, except where a runtime's table has the say.
    fn paint_derived(&mut self, runtime: Option<&dyn OwnRules>, segment: &Segment, entry: u64) {
        let end = (segment.offset + segment.size).min(self.elf.len() as u64);
        let first = self.start.max(segment.offset);
        let is_runtimes = |offset: u64| {
            let address = offset - segment.offset + segment.address;
            runtime.is_some_and(|table| table.spans(address))
        };
        let (mut blanks, mut next) = (Vec::new(), self.start);
        for run in self.bytes.chunk_by(PartialEq::eq) {
            let blank = next.max(first)..end.min(next + run.len() as u64);
            next += run.len() as u64;
            if run[0] == 0 && !blank.is_empty() && !is_runtimes(blank.start) {
                blanks.push(blank);
            }
        }
        let code = &self.elf[..end as usize];
        let mut rules = derive::derive(code, &blanks, self.start);
        // A process's entry reads like a function, but has no caller. The step knows it by its stack.
        let entry = entry
            .wrapping_sub(segment.address)
            .wrapping_add(segment.offset);
        rules.push((entry..derive::end_of_entry(code, entry), Rule::NO_DATA));
        for (offsets, rule) in rules {
            let after = blanks.partition_point(|blank| blank.end <= offsets.start);
            if let Some(blank) = blanks.get(after) {
                self.paint(
                    offsets.start.max(blank.start)..offsets.end.min(blank.end),
                    rule,
                );
            }
        }
    }

    fn paint_signal_trampolines(&mut self) {
        for offset in self.find(cfi::SIGRETURN) {
            // The handler returns to its first byte, which is looked up one earlier.
            let end = offset + cfi::SIGRETURN.len() as u64;
            self.paint(offset.saturating_sub(1)..end, Rule::of_kind(kind::SIGNAL));
        }
    }

    fn paint_section<'a, S: UnwindSection<Reader<'a>>>(
        &mut self,
        section: &Section<'a, S>,
        segment: &Segment,
    ) {
        let first = self.start.max(segment.offset);
        let end = (self.start + PAGE_BYTES).min(segment.offset + segment.size);
        if first >= end {
            return;
        }
        let address = |offset| offset - segment.offset + segment.address;
        let offset = |address: u64| {
            address.saturating_sub(segment.address).min(segment.size) + segment.offset
        };
        let mut context = UnwindContext::new();
        for fde in section.around(address(first)..address(end)) {
            let fde_end = offset(fde.end_address());
            let start = offset(fde.initial_address());
            let (mut painted_to, column) = (start, fde.cie().return_address_register());
            let mut rule = Rule::NO_DATA;
            let mut rows = fde.rows(&section.frames, &section.bases, &mut context).ok();
            while painted_to < end
                && self.rows_left > 0
                && let Some(Ok(Some(row))) = rows.as_mut().map(|rows| rows.next_row())
            {
                self.rows_left -= 1;
                let row_end = offset(row.end_address()).min(fde_end);
                if row_end >= first.min(fde_end) {
                    rule = match fde.is_signal_trampoline() && cfi::reads_signal_frame(row) {
                        true => Rule::of_kind(kind::SIGNAL),
                        false => cfi::rule_of(row, column, &section.frames),
                    };
                    self.paint(painted_to..row_end, rule);
                    amend::row(self, start, painted_to.max(first)..row_end.min(end), rule);
                }
                painted_to = painted_to.max(row_end);
            }
            self.paint(painted_to..fde_end, Rule::of_kind(kind::UNSUPPORTED));
            let last = (painted_to == fde_end).then_some(rule);
            amend::function(self, start..fde_end, last, |offset| {
                let (frames, bases) = (&section.frames, &section.bases);
                let row = fde.unwind_info_for_address(frames, bases, &mut context, address(offset));
                Some(cfi::rule_of(row.ok()?, column, frames))
            });
        }
    }
}
