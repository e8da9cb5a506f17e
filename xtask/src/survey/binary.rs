//! What the judge needs of an ELF file. It shares no code with the profiler, and reads no unwind rule.

use std::{collections::HashMap, fs, ops::Range};

use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SymbolFlags, elf::STT_GNU_IFUNC,
};

#[derive(Default)]
pub struct Binary {
    pub bytes: Vec<u8>,
    /// The offsets of each segment in the file, and its address.
    pub segments: Vec<(Range<u64>, u64)>,
    /// The addresses of the functions that `.eh_frame_hdr` lists, in order.
    pub functions: Vec<Range<u64>>,
    /// The symbol whose address the loader puts at each address.
    pub imports: HashMap<u64, String>,
    /// The address of each version of a symbol; `None` if the loader chooses one.
    pub exports: HashMap<String, Vec<Option<u64>>>,
}

impl Binary {
    pub fn open(path: &str) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let file = object::File::parse(&bytes[..]).ok()?;
        let mut binary = Self::default();
        for segment in file.segments() {
            let (start, size) = segment.file_range();
            binary
                .segments
                .push((start..start + size, segment.address()));
        }
        for symbol in file
            .dynamic_symbols()
            .filter(|symbol| !symbol.is_undefined())
        {
            let is_chosen = matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info & 15 == STT_GNU_IFUNC);
            let versions = binary.exports.entry(symbol.name().ok()?.into());
            versions
                .or_default()
                .push((!is_chosen).then(|| symbol.address()));
        }
        let symbols = file.dynamic_symbol_table();
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let symbol = symbols.as_ref()?.symbol_by_index(index).ok()?;
                binary.imports.insert(address, symbol.name().ok()?.into());
            }
        }
        let index = file.section_by_name(".eh_frame_hdr");
        let index = index.map(|section| section.address());
        binary.bytes = bytes;
        binary.functions = index.and_then(|at| binary.indexed(at)).unwrap_or_default();
        Some(binary)
    }

    /// Linkers write the index as pairs of 32-bit distances from its start, to a function and to
    /// its entry. The entry's third and fourth words are the function's place and size.
    fn indexed(&self, index: u64) -> Option<Vec<Range<u64>>> {
        let word = |at| Some(i32::from_le_bytes(*self.at(at).first_chunk()?));
        let relative = |base: u64, at| Some(base.wrapping_add_signed(word(at)?.into()));
        self.at(index)
            .starts_with(&[1, 0x1b, 3, 0x3b])
            .then_some(())?;
        let function = |position: i32| {
            let pair = index + 12 + 8 * position as u64;
            let (start, entry) = (relative(index, pair)?, relative(index, pair + 4)?);
            (relative(entry + 8, entry + 8)? == start)
                .then_some(start..relative(start, entry + 12)?)
        };
        Some((0..word(index + 8)?).filter_map(function).collect())
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let mut segments = self.segments.iter();
        let (offsets, address) = segments.find(|(offsets, _)| offsets.contains(&offset))?;
        Some(address + offset - offsets.start)
    }

    /// The bytes from `address` to the end of its segment.
    pub fn at(&self, address: u64) -> &[u8] {
        let found = self.segments.iter().find_map(|(offsets, start)| {
            let offset = offsets.start.checked_add(address.checked_sub(*start)?)?;
            let bytes = self.bytes.get(offset as usize..offsets.end as usize);
            bytes.filter(|bytes| !bytes.is_empty())
        });
        found.unwrap_or_default()
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let after = self.functions.partition_point(|f| f.start <= address);
        let function = self.functions[..after].last()?;
        function.contains(&address).then(|| function.clone())
    }
}
