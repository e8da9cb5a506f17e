//! Finding the frame descriptions (FDEs) for a range of addresses in an ELF file.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, UnwindSection,
};
use object::{
    Object, ObjectSection,
    elf::{EM_X86_64, PF_X, PT_GNU_EH_FRAME, PT_LOAD},
    read::elf::{ElfFile64, FileHeader, ProgramHeader},
};
use profiler_common::arch::PAGE_BYTES;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Fde<'a> = FrameDescriptionEntry<Reader<'a>>;

/// A `.debug_frame` that unpacks to more is taken for a decompression bomb.
const MAX_DEBUG_FRAME_BYTES: u64 = 256 << 20;

/// What is needed to find any FDE of a file quickly. Damaged parts are simply absent.
///
/// It does not borrow the file, so its methods take the bytes again.
#[derive(Default)]
pub struct CallFrames {
    /// The address at which a process starts.
    pub entry: u64,
    segments: Vec<Segment>,
    eh_frame: Option<EhFrameLocation>,
    debug_frame: Vec<u8>,
    debug_frame_index: Index,
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    is_executable: bool,
}

struct EhFrameLocation {
    bytes: Range<usize>,
    bases: BaseAddresses,
    index: Index,
}

/// Each FDE's first address and its offset in the section, sorted.
enum Index {
    /// The linker's table in `.eh_frame_hdr`: pairs of 32-bit distances from that section.
    Linkers {
        table: Range<usize>,
        address: u64,
        eh_frame: u64,
    },
    Scanned(Vec<(u64, usize)>),
}

impl Default for Index {
    fn default() -> Self {
        Self::Scanned(Vec::new())
    }
}

/// One of the two sections, ready for gimli.
pub struct Section<'a, S> {
    pub frames: S,
    pub bases: BaseAddresses,
    index: &'a Index,
    elf: &'a [u8],
}

impl CallFrames {
    pub fn parse(elf: &[u8]) -> Self {
        let endian = object::LittleEndian;
        let mut this = Self::default();
        let header = object::elf::FileHeader64::<object::LittleEndian>::parse(elf).ok();
        let Some(header) = header.filter(|header| header.e_machine(endian) == EM_X86_64) else {
            return this;
        };
        this.entry = header.e_entry(endian);
        // Program headers first: section headers may have been removed.
        let headers = header.program_headers(endian, elf).unwrap_or_default();
        let of_type = |wanted| {
            headers
                .iter()
                .filter(move |header| header.p_type(endian) == wanted)
        };
        this.segments = of_type(PT_LOAD)
            .map(|header| Segment {
                address: header.p_vaddr(endian),
                offset: header.p_offset(endian),
                size: header.p_filesz(endian),
                is_executable: header.p_flags(endian) & PF_X != 0,
            })
            .filter(|s| s.address.max(s.offset).max(s.size) < 1 << 62)
            .collect();
        this.eh_frame = of_type(PT_GNU_EH_FRAME)
            .find_map(|header| this.through_header(elf, header.p_vaddr(endian)));
        if let Ok(file) = ElfFile64::<object::LittleEndian>::parse(elf) {
            this.add_sections(elf, &file);
        }
        this
    }

    fn through_header(&self, elf: &[u8], address: u64) -> Option<EhFrameLocation> {
        // Version 1, and the encodings that every linker uses (LSB, "Exception Frames"): a 4-byte
        // pointer, a 4-byte count, and a table of signed 4-byte distances.
        const TABLE_START: usize = 12;
        let header_bytes = self.bytes_from(elf, address)?;
        let header = &elf[header_bytes.clone()];
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let parsed = EhFrameHdr::new(header, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        let eh_frame = parsed.eh_frame_ptr().direct().ok()?;
        let (bytes, bases) = (
            self.bytes_from(elf, eh_frame)?,
            bases.set_eh_frame(eh_frame),
        );
        let index = match header.first_chunk() {
            Some(&[1, 0x1b, 0x03, 0x3b, _, _, _, _, a, b, c, d]) => {
                let start = header_bytes.start + TABLE_START;
                let end = start + 8 * u32::from_le_bytes([a, b, c, d]) as usize;
                Index::Linkers {
                    table: start..end.min(header_bytes.end),
                    address,
                    eh_frame,
                }
            }
            _ => scan(&EhFrame::new(&elf[bytes.clone()], LittleEndian), &bases),
        };
        Some(EhFrameLocation {
            bytes,
            bases,
            index,
        })
    }

    fn add_sections(&mut self, elf: &[u8], file: &ElfFile64<'_, object::LittleEndian>) {
        // Static executables often have no `.eh_frame_hdr`.
        if self.eh_frame.is_none()
            && let Some(section) = file.section_by_name(".eh_frame")
            && let Some(mut bytes) = self.bytes_from(elf, section.address())
        {
            bytes.end = bytes
                .end
                .min(bytes.start.saturating_add(section.size() as usize));
            let bases = BaseAddresses::default().set_eh_frame(section.address());
            let index = scan(&EhFrame::new(&elf[bytes.clone()], LittleEndian), &bases);
            self.eh_frame = Some(EhFrameLocation {
                bytes,
                bases,
                index,
            });
        }
        self.add_debug_frame(file);
    }

    pub fn has_debug_frame(&self) -> bool {
        !self.debug_frame.is_empty()
    }

    /// Stripping moves `.debug_frame` to the debug file.
    pub fn add_debug_file(&mut self, debug: &[u8]) {
        if let Ok(file) = ElfFile64::parse(debug) {
            self.add_debug_frame(&file);
        }
    }

    fn add_debug_frame(&mut self, file: &ElfFile64<'_, object::LittleEndian>) {
        // Go's describes neither saved frame pointers nor switches of stack; its frame pointers do.
        if file.section_by_name(".go.buildinfo").is_none()
            && let Some(section) = file.section_by_name(".debug_frame")
            && let Ok(packed) = section.compressed_data()
            && packed.uncompressed_size <= MAX_DEBUG_FRAME_BYTES
            && let Ok(bytes) = packed.decompress()
        {
            self.debug_frame = bytes.into_owned();
            let frames = DebugFrame::new(&self.debug_frame, LittleEndian);
            self.debug_frame_index = scan(&frames, &BaseAddresses::default());
        }
    }

    /// The file's bytes from `address` to the end of its segment.
    fn bytes_from(&self, elf: &[u8], address: u64) -> Option<Range<usize>> {
        let segment = self
            .segments
            .iter()
            .find(|s| address.wrapping_sub(s.address) < s.size)?;
        let start = (address - segment.address + segment.offset) as usize;
        let end = elf.len().min((segment.offset + segment.size) as usize);
        (start < end).then_some(start..end)
    }

    pub fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.is_executable)
    }

    /// The file offset of the page in which the code starts.
    pub fn text_offset(&self) -> u64 {
        self.code_segments()
            .next()
            .map_or(0, |segment| segment.offset & !(PAGE_BYTES - 1))
    }

    pub fn eh_frame<'a>(&'a self, elf: &'a [u8]) -> Option<Section<'a, EhFrame<Reader<'a>>>> {
        let location = self.eh_frame.as_ref()?;
        let frames = EhFrame::new(elf.get(location.bytes.clone())?, LittleEndian);
        Some(Section {
            frames,
            bases: location.bases.clone(),
            index: &location.index,
            elf,
        })
    }

    pub fn debug_frame(&self) -> Section<'_, DebugFrame<Reader<'_>>> {
        let frames = DebugFrame::new(&self.debug_frame, LittleEndian);
        Section {
            frames,
            bases: BaseAddresses::default(),
            index: &self.debug_frame_index,
            elf: &[],
        }
    }
}

impl<'a, S: UnwindSection<Reader<'a>>> Section<'a, S> {
    /// The FDEs that start within `addresses`, and the last one before, in order.
    pub fn around(&self, addresses: Range<u64>) -> impl Iterator<Item = Fde<'a>> {
        let first = self.count_up_to(addresses.start).saturating_sub(1);
        // More FDEs than addresses can only be damage.
        let most = addresses.end.saturating_sub(addresses.start) as usize + 1;
        (first..)
            .take(most)
            .map_while(|position| self.entry(position))
            .take_while(move |&(start, _)| start < addresses.end)
            .filter_map(|(_, offset)| {
                self.frames
                    .fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
                    .ok()
            })
    }

    fn linkers_table(&self, table: &Range<usize>) -> &'a [[u8; 8]] {
        self.elf
            .get(table.clone())
            .unwrap_or_default()
            .as_chunks()
            .0
    }

    fn entry(&self, position: usize) -> Option<(u64, usize)> {
        match self.index {
            Index::Scanned(entries) => entries.get(position).copied(),
            Index::Linkers {
                table,
                address,
                eh_frame,
            } => {
                let [start, fde] = addresses_of(self.linkers_table(table).get(position)?, *address);
                Some((start, fde.wrapping_sub(*eh_frame) as usize))
            }
        }
    }

    /// How many FDEs start at or before `limit`.
    fn count_up_to(&self, limit: u64) -> usize {
        match self.index {
            Index::Scanned(entries) => entries.partition_point(|&(start, _)| start <= limit),
            Index::Linkers { table, address, .. } => self
                .linkers_table(table)
                .partition_point(|entry| addresses_of(entry, *address)[0] <= limit),
        }
    }
}

fn addresses_of(entry: &[u8; 8], base: u64) -> [u64; 2] {
    bytemuck::cast::<_, [i32; 2]>(*entry).map(|distance| base.wrapping_add_signed(distance.into()))
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(frames: &S, bases: &BaseAddresses) -> Index {
    let mut found = Vec::new();
    let mut entries = frames.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the FDEs of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && fde.initial_address() != 0
        {
            found.push((fde.initial_address(), fde.offset()));
        }
    }
    found.sort_unstable();
    Index::Scanned(found)
}
