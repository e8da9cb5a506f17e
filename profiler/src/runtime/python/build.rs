//! Recognising an interpreter by its file.

use std::{os::unix::fs::MetadataExt, path::Path};

use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, SegmentFlags, elf::PF_X,
    read::elf::ElfFile64,
};
use profiler_common::{
    arch::PAGE_BYTES,
    python::{Offsets, Segment, segment_key},
    records::FileIdentity,
};

use super::offsets;
use crate::{process::MappedFile, shield::shielded};

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// Positions at the start of `_Py_DebugOffsets` that no version moves.
const PUBLISHED_VERSION: usize = 8;
const PUBLISHED_FREE_THREADED: usize = 16;
/// In `PY_VERSION_HEX`. Structures still change in alphas and betas.
const RELEASE_CANDIDATE: u8 = 0xc0;

/// A file that holds CPython.
pub enum Build {
    /// Its executable segments, each with its key.
    Known(Vec<(u64, Segment)>),
    /// With a note that says so.
    Unknown(String),
}

impl Build {
    pub fn of(file: &MappedFile) -> Option<Self> {
        let metadata = &file.status;
        let identity = FileIdentity {
            inode: file.inode,
            size: metadata.size(),
            modified_seconds: metadata.mtime() as u64,
            modified_nanoseconds: metadata.mtime_nsec() as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        shielded(|| Ok(Self::read(file.bytes(), &file.path, &identity))).ok()?
    }

    fn read(bytes: &[u8], path: &Path, identity: &FileIdentity) -> Option<Self> {
        let elf = Elf::parse(bytes).ok()?;
        let unknown = |version: &str| {
            Self::Unknown(format!(
                "{} is {version}, so its stacks have only native frames: Python functions are \
                 named for CPython 3.11 to 3.14",
                path.display()
            ))
        };
        // `_PyRuntime` has had this section to itself since 3.10.
        let Some(runtime) = elf.section_by_name(".PyRuntime") else {
            let is_old = is_named_python(path) && symbol(&elf, "PyEval_EvalCode").is_some();
            return is_old.then(|| unknown("an older Python"));
        };
        let data = runtime.data().ok()?;
        let Some(version) = version(&elf, data) else {
            return Some(unknown("an older Python"));
        };
        let Some(offsets) = offsets_for(version, data) else {
            let [major, minor, _, level] = version.to_be_bytes();
            let early = if level < RELEASE_CANDIDATE {
                "a preview of "
            } else {
                ""
            };
            return Some(unknown(&format!("{early}Python {major}.{minor}")));
        };
        let code = elf.segments().filter(|segment| matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0));
        let segments = code.map(|segment| {
            let [offset, address] =
                [segment.file_range().0, segment.address()].map(|at| at & !(PAGE_BYTES - 1));
            let runtime_distance = runtime.address().wrapping_sub(address);
            (
                segment_key(identity, offset),
                Segment {
                    runtime_distance,
                    offsets,
                },
            )
        });
        // A real file has one or two, and a false one must not crowd out the others.
        Some(Self::Known(segments.take(4).collect()))
    }
}

/// Whether this is what an interpreter's program or library is usually called.
pub(super) fn is_named_python(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"python") || name.starts_with(b"libpython")
}

fn symbol(elf: &Elf<'_>, name: &str) -> Option<u64> {
    let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
    let found =
        symbols.find(|symbol| symbol.is_definition() && symbol.name_bytes() == Ok(name.as_bytes()));
    Some(found?.address())
}

/// `PY_VERSION_HEX`. A program that exports nothing and is stripped has it only from 3.13 on.
fn version(elf: &Elf<'_>, runtime: &[u8]) -> Option<u32> {
    let Some(address) = symbol(elf, "Py_Version") else {
        return number_at(runtime, PUBLISHED_VERSION).filter(|version| version >> 24 == 3);
    };
    let mut segments = elf.segments();
    number_at(
        segments.find_map(|segment| segment.data_range(address, 8).ok()?)?,
        0,
    )
}

fn offsets_for(version: u32, runtime: &[u8]) -> Option<Offsets> {
    let published = |position| number_at(runtime, position).filter(|&offset| offset < 1 << 24);
    match version.to_be_bytes() {
        [.., level] if level < RELEASE_CANDIDATE => None,
        [3, 11, ..] => Some(offsets::PYTHON_3_11),
        [3, 12, ..] => Some(offsets::PYTHON_3_12),
        [3, 13, ..] => offsets::python_3_13(published),
        // Without the GIL, a string's `interned` takes a whole byte.
        [3, 14, ..] if published(PUBLISHED_FREE_THREADED)? == 1 => Some(Offsets {
            string_kind_bit: 8,
            ..offsets::python_3_14(published)?
        }),
        [3, 14, ..] => offsets::python_3_14(published),
        _ => None,
    }
}

fn number_at(bytes: &[u8], position: usize) -> Option<u32> {
    u64::from_le_bytes(*bytes.get(position..)?.first_chunk()?)
        .try_into()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finished_releases_of_known_versions_have_offsets() {
        let has_offsets = |version| offsets_for(version, &[0; 1024]).is_some();
        assert_eq!(
            [0x030b_02f0, 0x030c_00c1, 0x030d_07f0, 0x030e_00f0].map(has_offsets),
            [true; 4]
        );
        assert_eq!(
            [0x030a_0cf0, 0x030e_00b4, 0x030f_00f0, 0x040b_00f0].map(has_offsets),
            [false; 4]
        );
    }

    #[test]
    fn published_offsets_that_are_cut_short_or_absurd_are_refused() {
        assert_eq!(offsets_for(0x030d_00f0, &[0; 100]), None);
        assert_eq!(offsets_for(0x030d_00f0, &[0xff; 1024]), None);
    }
}
