//! A script's name and lines.

use std::sync::Arc;

use profiler_common::runtime::v8::SCRIPT_ID;
use rustc_hash::FxHashMap;

use super::{
    heap::Heap,
    source_map::{self, SourceMap},
};

/// A small integer in a `Script`.
const LINE_OFFSET: u32 = 24;
const LONGEST_SOURCE: u32 = 1 << 28;
const MOST_LINES: usize = 1 << 23;
/// Roughly, of all the scripts that are remembered for one process.
const MOST_BYTES: usize = 64 << 20;
const POINTER: &[u8] = b"//# sourceMappingURL=";

pub struct Script {
    /// Greater for a newer one. Each isolate counts its own, so it has part of the address too.
    identity: u64,
    file: String,
    first_line: i32,
    /// Where each line starts. Empty if the source cannot be read.
    starts: Vec<u32>,
    map: Option<SourceMap>,
    lacks_map: bool,
}

pub struct Scripts {
    pid: u32,
    /// By address and id.
    known: FxHashMap<(u64, i32), Arc<Script>>,
    bytes: usize,
    /// The first script that points to a map in vain.
    pub first_unmapped: Option<String>,
}

impl Scripts {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            known: FxHashMap::default(),
            bytes: 0,
            first_unmapped: None,
        }
    }

    pub fn at(&mut self, address: u64, heap: &Heap) -> Option<Arc<Script>> {
        let key = (address, heap.small_integer(address, SCRIPT_ID)?);
        if let Some(known) = self.known.get(&key) {
            return Some(known.clone());
        }
        let script = Arc::new(Script::read(key, heap, self.pid)?);
        if script.lacks_map && self.first_unmapped.is_none() {
            self.first_unmapped = Some(script.file.clone());
        }
        if self.bytes > MOST_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        let mapped = script.map.as_ref().map_or(0, SourceMap::bytes);
        self.bytes += size_of::<Script>() + script.file.len() + 4 * script.starts.len() + mapped;
        self.known.insert(key, script.clone());
        Some(script)
    }
}

impl Script {
    fn read((address, id): (u64, i32), heap: &Heap, pid: u32) -> Option<Self> {
        let name = heap.follow(address, heap.layout.script_name)?;
        let file = match heap.is_string(name)? {
            true => source_map::path_of(&heap.name(name)?),
            false => String::new(),
        };
        let source = heap.follow(address, heap.layout.walker.script_source)?;
        let mut lines = Lines::default();
        let length = heap.read_string(source, LONGEST_SOURCE, |units| lines.add(units));
        lines.end_line();
        // The collector can have moved it meanwhile.
        (heap.follow(address, heap.layout.walker.script_source)? == source).then_some(())?;
        let is_whole =
            length.is_some_and(|it| it <= LONGEST_SOURCE) && lines.starts.len() < MOST_LINES;
        let url = String::from_utf8_lossy(lines.pointer.get(POINTER.len()..).unwrap_or_default());
        let map = (is_whole && !url.is_empty()).then(|| SourceMap::load(url.trim(), &file, pid));
        Some(Self {
            identity: (id as u64) << 32 | u64::from(address as u32),
            first_line: heap.small_integer(address, LINE_OFFSET)?,
            starts: if is_whole { lines.starts } else { Vec::new() },
            lacks_map: matches!(map, Some(None)),
            map: map.flatten(),
            file,
        })
    }

    /// Its identity, unless it is a file, Node's own, or the program from `-e` or standard input.
    pub fn fleeting(&self) -> Option<u64> {
        let stays = (["/", "node:", "["].iter()).any(|start| self.file.starts_with(start));
        (!stays).then_some(self.identity)
    }

    /// Both count from 0.
    fn line_and_column(&self, offset: u32) -> Option<(u32, u32)> {
        let line = (self.starts.partition_point(|&start| start <= offset)).checked_sub(1)?;
        Some((line as u32, offset - self.starts[line]))
    }

    /// The file and the line of a position, or 0. `function` is where its function starts.
    pub fn locate(&self, offset: Option<u32>, function: Option<u32>) -> (&str, u32) {
        let place = offset.and_then(|offset| self.line_and_column(offset));
        let original = |offset: Option<u32>| {
            let (line, column) = self.line_and_column(offset?)?;
            self.map.as_ref()?.original(line, column)
        };
        match (original(offset), original(function)) {
            (Some(it), _) => (it.file, it.line),
            (None, Some(function)) => (function.file, 0),
            (None, None) => {
                let line =
                    place.and_then(|(line, _)| (line + 1).checked_add_signed(self.first_line));
                (&self.file, line.unwrap_or(0))
            }
        }
    }

    /// What the identifier at `offset` was called before it was minified.
    pub fn original_name(&self, offset: u32) -> Option<&str> {
        let (line, column) = self.line_and_column(offset)?;
        self.map.as_ref()?.original(line, column)?.name
    }
}

#[derive(Default)]
struct Lines {
    starts: Vec<u32>,
    position: u32,
    start: u32,
    is_after_return: bool,
    /// The current line, for as long as it can be the one that points to a map, and the last that did.
    candidate: Vec<u8>,
    pointer: Vec<u8>,
}

impl Lines {
    fn add(&mut self, units: &[u16]) {
        const RETURN: u16 = b'\r' as u16;
        const NEWLINE: u16 = b'\n' as u16;
        for &unit in units {
            let column = (self.position - self.start) as usize;
            self.position += 1;
            match (
                unit,
                std::mem::replace(&mut self.is_after_return, unit == RETURN),
            ) {
                (NEWLINE, true) => self.start = self.position,
                (RETURN | NEWLINE | 0x2028 | 0x2029, _) => self.end_line(),
                _ if column == self.candidate.len()
                    && column < source_map::LARGEST as usize
                    && POINTER.get(column).is_none_or(|&it| unit == u16::from(it)) =>
                {
                    self.candidate.push(unit as u8);
                }
                _ => {}
            }
        }
    }

    fn end_line(&mut self) {
        if self.starts.len() < MOST_LINES {
            self.starts.push(self.start);
        }
        self.start = self.position;
        if self.candidate.len() > POINTER.len() {
            self.pointer = std::mem::take(&mut self.candidate);
        }
        self.candidate.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::Lines;

    #[test]
    fn lines_end_as_javascript_says_and_the_last_pointer_counts() {
        let source = "a\r\nb\rc\u{2028}//# sourceMappingURL=x\n// no\n//# sourceMappingURL=y.map";
        let mut lines = Lines::default();
        source.encode_utf16().for_each(|unit| lines.add(&[unit]));
        lines.end_line();
        assert_eq!(lines.starts, [0, 3, 5, 7, 30, 36]);
        assert!(lines.pointer.ends_with(b"=y.map"));
    }
}
