//! `.gopclntab`, as Go's runtime/symtab.go and runtime/symtabinl.go define it.

use bytes::Bytes;
use gimli::{EndianSlice, LittleEndian, Reader};

use super::{u32_at, u64_at};
use crate::runtime::{FunctionTable, Place};

/// Byte positions in a function's record, `_func`.
const NAME: usize = 4;
const PC_TO_STACK: usize = 16;
const PC_TO_FILE: usize = 20;
const PC_TO_LINE: usize = 24;
const PC_TABLE_COUNT: usize = 28;
const FIRST_FILE: usize = 32;

const PCDATA_INLINE_INDEX: usize = 2;
const FUNCDATA_INLINE_TREE: usize = 3;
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
            [0xf0, 0xff, 0xff, 0xff, 0, 0, 1, 8] => Some(Self::Go118),
            [0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8] => Some(Self::Go120),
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
    pub fn new(
        bytes: Bytes,
        version: Version,
        text: u64,
        function_data: Option<Bytes>,
    ) -> Option<Self> {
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
            function_data,
        })
    }

    pub fn names_at(&self) -> usize {
        self.parts[0]
    }

    fn part(&self, index: usize) -> &[u8] {
        &self.bytes[self.parts[index]..]
    }

    /// The record of the function at `address`, and how far into it that is.
    fn function(&self, address: u64) -> Option<(&[u8], u32)> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let functions = self.part(4);
        // Pairs of an entry and a record's position. One more gives the end of the last function.
        let pairs = functions.as_chunks::<8>().0.get(..=self.function_count)?;
        let after = pairs.partition_point(|pair| u32_at(pair, 0) <= Some(offset));
        let pair = pairs[..self.function_count].get(after.checked_sub(1)?)?;
        let record = functions.get(u32_at(pair, 4)? as usize..)?;
        let entry = u32_at(pair, 0).filter(|&entry| u32_at(record, 0) == Some(entry))?;
        Some((record, offset.checked_sub(entry)?))
    }

    /// Looks `pc` up in the table whose position is at `field` of the record. A table is pairs
    /// of changes, to the value (zigzag) and to the pc.
    fn value(&self, record: &[u8], field: usize, pc: u32) -> Option<i32> {
        let at = u32_at(record, field).filter(|&at| at != 0)?;
        let mut steps = EndianSlice::new(self.part(3).get(at as usize..)?, LittleEndian);
        let (mut value, mut end) = (-1i32, 0u32);
        loop {
            let change = steps
                .read_uleb128_u32()
                .ok()
                .filter(|&change| change != 0 || end == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let length = steps
                .read_uleb128_u32()
                .ok()
                .filter(|&length| length != 0 || change != 0)?;
            end = end.checked_add(length)?;
            if pc < end {
                return Some(value);
            }
        }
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

    /// The position in the record of the table from pc to inlined call, and those calls.
    fn inlining(&self, record: &[u8]) -> Option<(usize, &[u8])> {
        let size = self.version.record_size();
        let pc_tables = u32_at(record, PC_TABLE_COUNT)? as usize;
        if pc_tables <= PCDATA_INLINE_INDEX
            || usize::from(*record.get(size - 1)?) <= FUNCDATA_INLINE_TREE
        {
            return None;
        }
        let tree = u32_at(record, size + 4 * (pc_tables + FUNCDATA_INLINE_TREE))?;
        Some((
            size + 4 * PCDATA_INLINE_INDEX,
            self.function_data.as_ref()?.get(tree as usize..)?,
        ))
    }

    /// The inlined calls around `pc`, and the pc that stands for them in the real function.
    fn inlined(&self, record: &[u8], mut pc: u32) -> Option<(Vec<Place>, u32)> {
        let (field, calls) = self.inlining(record)?;
        let (size, name) = self.version.inlined_call();
        let mut places = Vec::new();
        for _ in 0..DEEPEST_INLINING {
            let Ok(index) = usize::try_from(self.value(record, field, pc)?) else {
                return Some((places, pc));
            };
            let call = calls.get(index * size..)?;
            places.push(self.place(record, u32_at(call, name)?, pc)?);
            pc = u32_at(call, name + 4)?;
        }
        None
    }
}

impl FunctionTable for Table {
    fn places(&self, address: u64) -> Vec<Place> {
        let found = self.function(address).and_then(|(record, pc)| {
            // Padding and C code lie between entries too, but no table of Go's reaches them.
            self.value(record, PC_TO_STACK, pc)?;
            let (mut places, pc) = self.inlined(record, pc).unwrap_or((Vec::new(), pc));
            places.push(self.place(record, u32_at(record, NAME)?, pc)?);
            Some(places)
        });
        found.unwrap_or_default()
    }
}

/// The string that starts at `at`. A position in the middle of one is a sign of damage.
fn text(strings: &[u8], at: u32) -> Option<String> {
    let (before, rest) = strings.split_at_checked(at as usize)?;
    let length = memchr::memchr(0, &rest[..rest.len().min(LONGEST_TEXT)])?;
    (length > 0 && before.last().is_none_or(|&byte| byte == 0))
        .then(|| String::from_utf8_lossy(&rest[..length]).into_owned())
}
