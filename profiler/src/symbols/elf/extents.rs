//! Where functions begin and end according to `.eh_frame`, which even stripped files keep.

use std::ops::Range;

use bytes::Bytes;
use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::{Object, ObjectSection, elf::PT_GNU_EH_FRAME, read::elf::ProgramHeader};

use super::{Elf, Layout};

pub enum Extents {
    /// The file has a search table, so nothing is read in advance.
    Indexed {
        header: Bytes,
        frames: Bytes,
        bases: BaseAddresses,
    },
    /// Sorted by start.
    Listed(Vec<Range<u64>>),
}

impl Extents {
    pub fn of(elf: &Elf) -> Self {
        Self::indexed(elf).unwrap_or_else(|| Self::Listed(list(elf).unwrap_or_default()))
    }

    /// Needs no section headers.
    fn indexed(elf: &Elf) -> Option<Self> {
        let object::File::Elf64(file) = elf.parse().ok()? else {
            return None;
        };
        let endian = file.endian();
        let segment = file
            .elf_program_headers()
            .iter()
            .find(|segment| segment.p_type(endian) == PT_GNU_EH_FRAME)?;
        let header = elf.bytes.slice_ref(segment.data(endian, file.data()).ok()?);
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.p_vaddr(endian));
        let parsed = EhFrameHdr::new(&header, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        parsed.table()?;
        let address = parsed.eh_frame_ptr().direct().ok()?;
        let frames = elf
            .bytes
            .get(Layout::of(elf).ok()?.offset(address)? as usize..)?;
        Some(Self::Indexed {
            frames: elf.bytes.slice_ref(frames),
            bases: bases.set_eh_frame(address),
            header,
        })
    }

    pub fn holding(&self, address: u64) -> Option<Range<u64>> {
        match self {
            Self::Indexed {
                header,
                frames,
                bases,
            } => {
                let header = EhFrameHdr::new(header, LittleEndian).parse(bases, 8).ok()?;
                let frames = EhFrame::new(frames, LittleEndian);
                let entry = header
                    .table()?
                    .fde_for_address(&frames, bases, address, EhFrame::cie_from_offset)
                    .ok()?;
                Some(entry.initial_address()..entry.end_address())
            }
            Self::Listed(ranges) => {
                let before = &ranges[..ranges.partition_point(|range| range.start <= address)];
                before
                    .last()
                    .filter(|range| range.contains(&address))
                    .cloned()
            }
        }
    }
}

fn list(elf: &Elf) -> Option<Vec<Range<u64>>> {
    let file = elf.parse().ok()?;
    let section = file.section_by_name(".eh_frame")?;
    let mut frames = EhFrame::new(section.data().ok()?, LittleEndian);
    frames.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut ranges) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
        {
            ranges.push(entry.initial_address()..entry.end_address());
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
