//! `.gopclntab`, as Go's runtime/symtab.go and runtime/symtabinl.go define it.

use std::{iter, ops::Range};

use bytes::Bytes;
use gimli::{EndianSlice, LittleEndian, Reader};
use profiler_common::arch::{
    GO_FRAMES_CHAIN_STACKS,
    go::switch,
    rule::{Rule, kind},
};

use super::{u32_at, u64_at};
use crate::{
    process::Place,
    runtime::support::{FunctionTable, OwnRules},
};

/// Byte positions in a function's record, `_func`.
const NAME: usize = 4;
const PC_TO_STACK: usize = 16;
const PC_TO_FILE: usize = 20;
const PC_TO_LINE: usize = 24;
const PC_TABLE_COUNT: usize = 28;
const FIRST_FILE: usize = 32;
/// Since Go 1.20, which also ends an `inlinedCall` with it.
const FIRST_LINE: usize = 36;

/// Bits of a function's flags: it starts a stack; it switches stacks.
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;

const PCDATA_INLINE_INDEX: usize = 2;
const FUNCDATA_INLINE_TREE: usize = 3;
/// In one table of one function, and in the stack tables for one request.
const MOST_RUNS: usize = 1 << 20;
const DEEPEST_INLINING: usize = 100;
const LONGEST_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Version {
    Go118,
    /// And every later one so far.
    Go120,
}

impl Version {
    /// From the magic number, the size of the smallest instruction and that of a pointer.
    pub fn of(header: &[u8]) -> Option<Self> {
        match header.first_chunk()? {
            [0xf0, 0xff, 0xff, 0xff, 0, 0, 1 | 4, 8] => Some(Self::Go118),
            [0xf1, 0xff, 0xff, 0xff, 0, 0, 1 | 4, 8] => Some(Self::Go120),
            _ => None,
        }
    }

    /// The fixed part of `_func`. Its last byte counts the function's data.
    fn record_size(self) -> usize {
        match self {
            Self::Go118 => 40,
            Self::Go120 => 44,
        }
    }

    /// The size of an `inlinedCall`, and the position of its name. Its caller's pc follows that.
    fn inlined_call(self) -> (usize, usize) {
        match self {
            Self::Go118 => (20, 12),
            Self::Go120 => (16, 4),
        }
    }
}

pub struct Table {
    bytes: Bytes,
    version: Version,
    /// The address that entries count from.
    text: u64,
    /// What the offsets of functions' data count from.
    function_data: Option<Bytes>,
    function_count: usize,
    /// Positions in `bytes`: function names, files by unit, file names, pc tables, functions.
    parts: [usize; 5],
}

impl Table {
    pub fn new(bytes: Bytes, version: Version, text: u64) -> Option<Self> {
        let position =
            |at| Some(u64_at(&bytes, at)? as usize).filter(|&position| position < bytes.len());
        Some(Self {
            function_count: position(8)?,
            parts: [
                position(32)?,
                position(40)?,
                position(48)?,
                position(56)?,
                position(64)?,
            ],
            bytes,
            version,
            text,
            function_data: None,
        })
    }

    /// Takes the candidate with which the inlined calls of some functions all make sense.
    pub fn choose_function_data(&mut self, candidates: impl Iterator<Item = Bytes>) {
        let trials = self.inlined_places();
        for candidate in candidates {
            self.function_data = Some(candidate);
            let holds = |&(position, pc): &(usize, u32)| {
                let calls = self
                    .function(position)
                    .and_then(|(record, _)| self.inlined(record, pc));
                calls.is_some_and(|(places, _)| !places.is_empty())
            };
            if trials.iter().all(holds) {
                return;
            }
        }
        self.function_data = None;
    }

    /// Functions from all over the table, each with a pc that is in an inlined call.
    fn inlined_places(&self) -> Vec<(usize, u32)> {
        const LOOKS: usize = 256;
        let positions = (0..self.index().len()).step_by(self.function_count / LOOKS + 1);
        let place = |position| {
            let (record, _) = self.function(position)?;
            let (field, _) = self.inlining(record)?;
            let (pcs, _) = self
                .runs(record, field)
                .take(LOOKS)
                .find(|run| run.1 >= 0)?;
            Some((position, pcs.start))
        };
        positions.filter_map(place).collect()
    }

    /// Of the first function of that name.
    pub fn entry_of(&self, name: &str) -> Option<u64> {
        let names = self.part(0);
        let names = names.get(..self.parts[1].saturating_sub(self.parts[0]))?;
        let at = memchr::memmem::find(names, format!("\0{name}\0").as_bytes())? as u32 + 1;
        let mut functions = (0..self.index().len()).filter_map(|it| self.function(it));
        Some(
            functions
                .find(|(record, _)| u32_at(record, NAME) == Some(at))?
                .1,
        )
    }

    pub fn first_entry(&self) -> Option<u64> {
        Some(self.function(0)?.1)
    }

    pub fn names_at(&self) -> usize {
        self.parts[0]
    }

    fn part(&self, index: usize) -> &[u8] {
        &self.bytes[self.parts[index]..]
    }

    /// Pairs of an entry and a record's position. One more gives the end of the last function.
    fn index(&self) -> &[[u8; 8]] {
        self.part(4)
            .as_chunks()
            .0
            .get(..=self.function_count)
            .unwrap_or_default()
    }

    /// How many entries are at or before `address`.
    fn rank(&self, address: u64) -> usize {
        let entry = |pair: &[u8; 8]| {
            self.text
                .saturating_add(u32_at(pair, 0).unwrap_or(0).into())
        };
        self.index().partition_point(|pair| entry(pair) <= address)
    }

    /// A function's record and its address.
    fn function(&self, position: usize) -> Option<(&[u8], u64)> {
        let pair = self
            .index()
            .get(position)
            .filter(|_| position < self.function_count)?;
        let record = self.part(4).get(u32_at(pair, 4)? as usize..)?;
        let entry = u32_at(pair, 0).filter(|&entry| u32_at(record, 0) == Some(entry))?;
        Some((record, self.text.checked_add(entry.into())?))
    }

    fn functions_in(&self, addresses: Range<u64>) -> impl Iterator<Item = (&[u8], u64)> {
        let positions = self.rank(addresses.start).saturating_sub(1)..self.rank(addresses.end);
        positions.filter_map(|position| self.function(position))
    }

    fn flags(&self, record: &[u8]) -> u8 {
        let flags = record.get(self.version.record_size() - 3);
        flags.copied().unwrap_or(WRITES_SP)
    }

    /// Only functions in assembly have flags, and only they can break the usual rules.
    fn name_if_unusual(&self, record: &[u8]) -> Option<String> {
        (self.flags(record) != 0).then(|| text(self.part(0), u32_at(record, NAME)?))?
    }

    /// By distance from the function's entry. Each overrides those before it.
    fn rules_of(&self, record: &[u8]) -> impl Iterator<Item = (Range<u32>, Rule)> {
        let (flags, name) = (self.flags(record), self.name_if_unusual(record));
        let depths = || self.runs(record, PC_TO_STACK);
        let breaks_chain = || !GO_FRAMES_CHAIN_STACKS || depths().all(|(_, depth)| depth == 0);
        let switch = |extra| {
            Some(Rule {
                extra,
                ..Rule::of_kind(kind::GOROUTINE)
            })
        };
        let outermost = Rule::of_kind(kind::OUTERMOST);
        let (mut is_preemption, mut at_end) = (false, Vec::new());
        let throughout = match name.as_deref() {
            // The signal handler counts as a top frame, but the interrupted code lies above it.
            Some("runtime.sigtramp") => None,
            // These leave their goroutine for good, and start the thread's own stack afresh.
            Some("runtime.mcall" | "runtime.morestack") => Some(outermost),
            Some("runtime.systemstack") if breaks_chain() => switch(switch::TO_SYSTEM_STACK),
            Some("runtime.asmcgocall") if breaks_chain() => switch(switch::TO_C),
            Some("runtime.asmcgocall") => switch(switch::TO_C_WITH_RECORD),
            Some("runtime.asyncPreempt") => {
                is_preemption = true;
                None
            }
            Some("runtime.cgocallback") => {
                let whole = 0..depths().last().map_or(0, |(pcs, _)| pcs.end);
                let rules = depths()
                    .nth(1)
                    .and_then(|(framed, depth)| Rule::of_go_callback(whole, framed, depth));
                at_end.extend(rules.into_iter().flatten());
                None
            }
            _ => (flags & TOP_FRAME != 0).then_some(outermost),
        };
        let rules = depths().filter_map(move |(pcs, depth)| {
            let rule = match (throughout, depth) {
                (Some(rule), _) => rule,
                // Then only the frame pointer tells.
                _ if flags & WRITES_SP != 0 => return None,
                (_, 0) => Rule::AT_ENTRY,
                _ => Rule::of_go_frame(depth)?,
            };
            Some((
                pcs,
                if is_preemption {
                    rule.when_preempted()
                } else {
                    rule
                },
            ))
        });
        rules.chain(at_end)
    }

    /// The table whose position is at `field` of the record: ranges of the pc, with their values.
    /// It is stored as pairs of changes, to the value (zigzag) and to the pc.
    fn runs(&self, record: &[u8], field: usize) -> impl Iterator<Item = (Range<u32>, i32)> {
        let at = u32_at(record, field).filter(|&at| at != 0);
        let bytes = at.and_then(|at| self.part(3).get(at as usize..));
        let mut steps = EndianSlice::new(bytes.unwrap_or_default(), LittleEndian);
        let (mut value, mut end, smallest_instruction) = (-1i32, 0u32, self.bytes[6].into());
        iter::from_fn(move || {
            let change = steps
                .read_uleb128_u32()
                .ok()
                .filter(|&change| change != 0 || end == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let length = steps
                .read_uleb128_u32()
                .ok()
                .filter(|&length| length != 0 || change != 0)?;
            let length = length.checked_mul(smallest_instruction)?;
            end = end.checked_add(length)?;
            Some((end - length..end, value))
        })
        .take(MOST_RUNS)
    }

    fn value(&self, record: &[u8], field: usize, pc: u32) -> Option<i32> {
        self.runs(record, field)
            .find(|(pcs, _)| pc < pcs.end)
            .map(|(_, value)| value)
    }

    fn place(&self, record: &[u8], name_at: u32, pc: u32) -> Option<Place> {
        let file = || {
            let index = u32_at(record, FIRST_FILE)?
                .checked_add_signed(self.value(record, PC_TO_FILE, pc)?)?;
            text(self.part(2), u32_at(self.part(1), index as usize * 4)?)
        };
        let line = self
            .value(record, PC_TO_LINE, pc)
            .and_then(|line| line.try_into().ok());
        Some(Place {
            function: text(self.part(0), name_at)?,
            file: file().unwrap_or_default(),
            line: line.unwrap_or(0),
        })
    }

    /// The position in the record of the table from pc to inlined call, and that of those calls in
    /// the functions' data.
    fn inlining(&self, record: &[u8]) -> Option<(usize, usize)> {
        let size = self.version.record_size();
        let pc_tables = u32_at(record, PC_TABLE_COUNT)? as usize;
        if pc_tables <= PCDATA_INLINE_INDEX
            || usize::from(*record.get(size - 1)?) <= FUNCDATA_INLINE_TREE
        {
            return None;
        }
        let tree = u32_at(record, size + 4 * (pc_tables + FUNCDATA_INLINE_TREE))?;
        (tree != u32::MAX).then_some((size + 4 * PCDATA_INLINE_INDEX, tree as usize))
    }

    /// The inlined calls around `pc`, and the pc that stands for them in the real function.
    fn inlined(&self, record: &[u8], pc: u32) -> Option<(Vec<Place>, u32)> {
        let ((calls, outer), (_, name)) = (self.calls(record, pc)?, self.version.inlined_call());
        let places = calls
            .into_iter()
            .map(|(call, pc)| self.place(record, u32_at(call, name)?, pc));
        Some((places.collect::<Option<_>>()?, outer))
    }

    /// Likewise, as each `inlinedCall` and the pc in it.
    fn calls(&self, record: &[u8], mut pc: u32) -> Option<(Vec<Call<'_>>, u32)> {
        let (field, tree) = self.inlining(record)?;
        let all = self.function_data.as_ref()?.get(tree..)?;
        let (size, name) = self.version.inlined_call();
        let mut calls = Vec::new();
        for _ in 0..DEEPEST_INLINING {
            let Ok(index) = usize::try_from(self.value(record, field, pc)?) else {
                return Some((calls, pc));
            };
            let call = all.get(index * size..)?;
            calls.push((call, pc));
            pc = u32_at(call, name + 4)?;
        }
        None
    }
}

type Call<'a> = (&'a [u8], u32);

impl FunctionTable for Table {
    fn places(&self, address: u64) -> Vec<Place> {
        let function = self
            .rank(address)
            .checked_sub(1)
            .and_then(|position| self.function(position));
        let found = function.and_then(|(record, entry)| {
            let pc = address.checked_sub(entry)?.try_into().ok()?;
            // Padding and C code lie between entries too, but no table of Go's reaches them.
            self.value(record, PC_TO_STACK, pc)?;
            let (mut places, pc) = self.inlined(record, pc).unwrap_or((Vec::new(), pc));
            let mut place = self.place(record, u32_at(record, NAME)?, pc)?;
            // Unless the calls were found, this would be a line of some other function.
            let index = self
                .inlining(record)
                .and_then(|(field, _)| self.value(record, field, pc));
            if index.is_some_and(|index| index >= 0) {
                (place.file, place.line) = Default::default();
            }
            places.push(place);
            Some(places)
        });
        found.unwrap_or_default()
    }

    fn first_lines(&self, address: u64) -> Vec<u32> {
        let all = || {
            let (record, entry) = self.function(self.rank(address).checked_sub(1)?)?;
            let calls = self
                .calls(record, address.checked_sub(entry)?.try_into().ok()?)
                .unwrap_or_default()
                .0;
            let inlined = calls.into_iter().map(|(call, _)| u32_at(call, 12));
            inlined
                .chain([u32_at(record, FIRST_LINE)])
                .collect::<Option<_>>()
        };
        matches!(self.version, Version::Go120)
            .then(all)
            .flatten()
            .unwrap_or_default()
    }

    fn functions(&self) -> Vec<(u64, String)> {
        let named = |position| {
            let (record, entry) = self.function(position)?;
            self.value(record, PC_TO_STACK, 0)?;
            Some((entry, text(self.part(0), u32_at(record, NAME)?)?))
        };
        (0..self.index().len()).filter_map(named).collect()
    }

    fn extent(&self, address: u64) -> Option<Range<u64>> {
        let (record, entry) = self.function(self.rank(address).checked_sub(1)?)?;
        let (last, _) = self.runs(record, PC_TO_STACK).last()?;
        Some(entry..entry.checked_add(last.end.into())?).filter(|all| all.contains(&address))
    }

    fn shortcoming(&self) -> Option<&'static str> {
        (self.function_data.is_none()).then_some(
            "its Go runtime keeps inlined calls in a form that we cannot read, so their time is \
             counted in their callers",
        )
    }
}

impl OwnRules for Table {
    fn spans(&self, address: u64) -> bool {
        (1..=self.function_count).contains(&self.rank(address))
    }

    fn unwind_rules(&self, addresses: Range<u64>) -> Vec<(Range<u64>, Rule)> {
        let rules = self.functions_in(addresses).flat_map(|(record, entry)| {
            self.rules_of(record).map(move |(pcs, rule)| {
                let [start, end] = [pcs.start, pcs.end].map(|pc| entry.saturating_add(pc.into()));
                (start..end, rule)
            })
        });
        rules.take(MOST_RUNS).collect()
    }

    /// C enters Go through this one, which lays out its frame by hand.
    fn unusual_function(&self, addresses: Range<u64>) -> Option<Range<u64>> {
        let is_it = |record| self.name_if_unusual(record).as_deref() == Some("crosscall2");
        let (_, entry) = self.functions_in(addresses).find(|it| is_it(it.0))?;
        self.extent(entry)
    }
}

/// The string that starts at `at`. A position in the middle of one is a sign of damage.
fn text(strings: &[u8], at: u32) -> Option<String> {
    let (before, rest) = strings.split_at_checked(at as usize)?;
    let length = memchr::memchr(0, &rest[..rest.len().min(LONGEST_TEXT)])?;
    (length > 0 && before.last().is_none_or(|&byte| byte == 0))
        .then(|| String::from_utf8_lossy(&rest[..length]).into_owned())
}
