//! Rules for code that has no unwind data, read from its instructions.
//!
//! No symbols are needed. Each piece of code that nothing has reached yet is run in the abstract,
//! on a guess at how it begins: as a function, or as a case of a `switch`. The guess stands only
//! if the code bears it out, above all by returning with the stack where it found it.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use profiler_common::arch::rule::Rule;

use super::{
    explore::{Evidence, Explorer, FUNCTION_ALIGNMENT},
    haskell,
    state::{self, State},
};

/// How far before the wanted code we look for its function's start.
const MARGIN: u64 = 32 << 10;
/// Room for a sweep to find its feet, should what looked like a call be none.
const LEAST_MARGIN: u64 = 2 << 10;

/// Rules for as much of `wanted` as can be proved, and for some code around it. Positions are
/// offsets in `code`. `wanted` is sorted; only its first range may begin within a function, at `cut`.
pub fn derive(code: &[u8], wanted: &[Range<u64>], cut: u64) -> Vec<(Range<u64>, Rule)> {
    let is_code = |range: &&Range<u64>| {
        let bytes = code.get(range.start as usize..range.end as usize);
        bytes.is_some_and(|bytes| !is_padding(bytes))
    };
    let (mut wanted, mut rules) = (Vec::from_iter(wanted.iter().filter(is_code)), Vec::new());
    wanted.retain(|range| {
        haskell::rules(code, range)
            .map(|its| rules.extend(its))
            .is_none()
    });
    let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else {
        return rules;
    };
    let mut explorer = Explorer::new(code, first.start..last.end);
    if first.start == cut {
        // A sweep that began within a function could take that place for its start.
        let earliest = cut.saturating_sub(MARGIN);
        let start = explorer.last_called(earliest..cut.saturating_sub(LEAST_MARGIN));
        sweep(&mut explorer, start.unwrap_or(earliest)..cut);
    }
    for range in wanted {
        let start = explorer.next_boundary(range.start);
        sweep(&mut explorer, start..range.end);
    }
    [explorer.into_rules(), rules].concat()
}

/// The end of the code at a process's entry: its first call or jump. glibc's loader goes straight on
/// from there, until it jumps to the program.
pub fn end_of_entry(code: &[u8], start: u64) -> u64 {
    let bytes = code.get(start as usize..).unwrap_or_default();
    let first_but = |passed: &[FlowControl]| {
        let ops = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter();
        ops.take(24).find(|op| !passed.contains(&op.flow_control()))
    };
    let last = first_but(&[FlowControl::Next, FlowControl::Call])
        .filter(|op| op.code() == iced_x86::Code::Jmp_rm64)
        .or_else(|| first_but(&[FlowControl::Next]));
    last.map_or(start, |op| op.next_ip())
}

/// Whether the function at `start` soon leaves through a pointer, as a tail call does, or the entry
/// of an interpreter that is written in assembly.
pub fn jumps_on(code: &[u8], start: u64) -> bool {
    const SOON: usize = 128;
    let mut at = start;
    for _ in 0..SOON {
        let bytes = code.get(at as usize..).unwrap_or_default();
        let op = Decoder::with_ip(64, bytes, at, DecoderOptions::NONE).decode();
        at = match op.flow_control() {
            FlowControl::IndirectBranch => return !op.is_ip_rel_memory_operand(),
            FlowControl::UnconditionalBranch => op.near_branch_target(),
            FlowControl::Next | FlowControl::ConditionalBranch => op.next_ip(),
            _ => break,
        };
    }
    false
}

/// Whether these are only the bytes of `nop`s and `int3`, as between any two functions. This spares
/// most pages the decoder.
fn is_padding(bytes: &[u8]) -> bool {
    let fills = b"\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90\xcc";
    bytes.iter().all(|byte| fills.contains(byte))
}

fn sweep(explorer: &mut Explorer<'_>, range: Range<u64>) {
    let mut at = range.start;
    while at < range.end && explorer.has_budget() {
        if let Some(end) = explorer.end_of_known(at) {
            at = end;
            continue;
        }
        let start = explorer.skip_padding(at);
        if start != at {
            at = start;
        } else if !settle(explorer, at) {
            at = end_of_block(explorer, at);
        }
    }
}

/// Keeps the best guess at the state in which the code at `start` begins, if any is good enough.
fn settle(explorer: &mut Explorer<'_>, start: u64) -> bool {
    let mut best = (Evidence::None, State::AT_ENTRY);
    let guesses = std::iter::once(State::AT_ENTRY).chain(explorer.loose_ends_near(start));
    for (position, guess) in guesses.enumerate() {
        let mark = explorer.mark();
        let evidence = match explorer.explore(start, guess) {
            Some(Evidence::Restores) => return true,
            Some(evidence @ Evidence::Returns) => evidence,
            Some(evidence) if position == 0 && is_function(explorer, start, evidence) => {
                Evidence::Plausible
            }
            _ => Evidence::None,
        };
        explorer.go_back_to(mark);
        if evidence > best.0 {
            best = (evidence, guess);
        }
    }
    best.0 != Evidence::None && explorer.explore(start, best.1).is_some()
}

/// For code that is never seen to return, such as a `main` that calls `exit`.
fn is_function(explorer: &mut Explorer<'_>, start: u64, evidence: Evidence) -> bool {
    let has_prologue = explorer
        .decode(start)
        .is_some_and(|op| state::opens_function(&op));
    explorer.is_called(start)
        || evidence == Evidence::Plausible
            && (has_prologue || start.is_multiple_of(FUNCTION_ALIGNMENT))
}

/// Where something else could start: after the next instruction that need not go on to its successor.
fn end_of_block(explorer: &mut Explorer<'_>, mut at: u64) -> u64 {
    let goes_on = |op: &Instruction| {
        matches!(
            op.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        )
    };
    loop {
        // What cannot be decoded is data, and the code after data is aligned.
        let Some(op) = explorer.decode(at) else {
            return (at + 1).next_multiple_of(FUNCTION_ALIGNMENT);
        };
        at = op.next_ip();
        if !goes_on(&op) || explorer.is_called(at) || explorer.end_of_known(at).is_some() {
            return at;
        }
    }
}
