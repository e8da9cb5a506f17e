//! Between the offsets that frames hold and the addresses that symbols hold.

use anyhow::Context;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

use super::Elf;

#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: u64,
    address: u64,
    size: u64,
}

#[derive(Clone, Debug)]
pub struct Layout(Vec<Segment>);

impl Layout {
    /// As the program headers say.
    pub fn of(elf: &Elf) -> anyhow::Result<Self> {
        let file = elf.parse()?;
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            let address = segment.address();
            Segment {
                offset,
                address,
                size,
            }
        });
        Ok(Self(segments.collect()))
    }

    /// The likely layout of the program that a debug file was split from. The split keeps each
    /// segment's address but not its offset; linkers put a segment at the first free offset that
    /// equals its address modulo its alignment.
    pub fn before_split(debug: &Elf) -> anyhow::Result<Self> {
        let file = debug.parse()?;
        let mut free = 0u64;
        let segments = file.segments().map(|segment| {
            let (address, size) = (segment.address(), segment.size());
            let offset = free.saturating_add(address.wrapping_sub(free) % segment.align().max(1));
            free = offset.saturating_add(size);
            Segment {
                offset,
                address,
                size,
            }
        });
        Ok(Self(segments.collect()))
    }

    /// For a vmlinux, whose offsets count from `_text` wherever KASLR put it.
    pub fn of_kernel(vmlinux: &Elf) -> anyhow::Result<Self> {
        let file = vmlinux.parse()?;
        let text = file.symbol_by_name("_text").map(|symbol| symbol.address());
        let address = (text.or_else(|| Some(file.section_by_name(".text")?.address())))
            .context("it has no _text")?;
        let size = u64::MAX - address;
        Ok(Self(vec![Segment {
            offset: 0,
            address,
            size,
        }]))
    }

    pub fn address(&self, offset: u64) -> Option<u64> {
        (self.0.iter()).find_map(|s| s.address.checked_add(within(offset, s.offset, s.size)?))
    }

    pub fn offset(&self, address: u64) -> Option<u64> {
        (self.0.iter()).find_map(|s| s.offset.checked_add(within(address, s.address, s.size)?))
    }
}

fn within(position: u64, start: u64, size: u64) -> Option<u64> {
    position.checked_sub(start).filter(|&into| into < size)
}
