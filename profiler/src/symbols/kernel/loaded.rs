//! Where modules and BPF programs begin and end, which kallsyms does not say.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use object::{
    Endianness,
    elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID},
    read::elf::NoteIterator,
};

/// Trampolines have no published size, and fit in a page.
const TRAMPOLINE: u64 = 4096;
/// The verifier's `BPF_MAX_SUBPROGS`, with room for the main function and an exception handler.
const MOST_FUNCTIONS: usize = 258;

#[derive(PartialEq, Eq)]
struct Module {
    addresses: Range<u64>,
    build_id: String,
}

#[derive(PartialEq, Eq)]
pub struct Loaded {
    modules: BTreeMap<String, Module>,
    /// Each BPF function's size and its program's id, by address. `None` without CAP_SYS_ADMIN.
    bpf: Option<BTreeMap<u64, (u32, u32)>>,
}

impl Loaded {
    pub fn now() -> Self {
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        Self {
            modules: modules.lines().filter_map(module).collect(),
            bpf: bpf_functions(),
        }
    }

    pub fn is_current(&self) -> bool {
        self.bpf.is_some() && *self == Self::now()
    }

    /// What offsets count from, if `address` can be part of `owner`'s symbol at `start`.
    pub fn base(&self, owner: &str, start: u64, address: u64) -> Option<u64> {
        if let Some(Module { addresses, .. }) = self.modules.get(owner) {
            return addresses.contains(&address).then_some(addresses.start);
        }
        let function = self
            .bpf
            .as_ref()
            .and_then(|functions| functions.get(&start));
        let size = function.map_or(TRAMPOLINE, |&(size, _)| size.into());
        (!owner.is_empty() && address - start < size).then_some(start)
    }

    pub fn build_id(&self, owner: &str) -> &str {
        self.modules
            .get(owner)
            .map_or("", |module| &module.build_id)
    }
}

/// Reads `NAME SIZE USERS DEPENDENTS STATE ADDRESS`.
fn module(line: &str) -> Option<(String, Module)> {
    let [name, size, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let start = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
    let module = Module {
        addresses: start..start.checked_add(size.parse().ok()?)?,
        build_id: build_id(&format!("/sys/module/{name}/notes/.note.gnu.build-id")),
    };
    Some((name.to_owned(), module))
}

/// The build id in a file of ELF notes, or nothing.
pub fn build_id(path: &str) -> String {
    let (bytes, endian) = (fs::read(path).unwrap_or_default(), Endianness::default());
    let notes = NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, &bytes)
        .into_iter()
        .flatten();
    let mut notes = notes.map_while(Result::ok);
    let note =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID);
    note.map(|note| hex::encode(note.desc()))
        .unwrap_or_default()
}

fn bpf_functions() -> Option<BTreeMap<u64, (u32, u32)>> {
    let mut programs = aya::programs::loaded_programs().peekable();
    programs.peek()?.as_ref().ok()?;
    let mut functions = BTreeMap::new();
    // Any later error is a program that went away meanwhile.
    for program in programs.take(1 << 16).flatten() {
        let Ok(fd) = program.fd() else { continue };
        functions.extend(
            jitted_functions(fd.as_fd()).map(|(address, size)| (address, (size, program.id()))),
        );
    }
    Some(functions)
}

/// The start of `struct bpf_prog_info`, as far as the fields that aya does not offer.
#[repr(C)]
struct ProgramInfo {
    earlier_fields: [u64; 13],
    nr_jited_ksyms: u32,
    nr_jited_func_lens: u32,
    jited_ksyms: *mut u64,
    jited_func_lens: *mut u32,
}

#[repr(C)]
struct InfoRequest {
    fd: i32,
    info_len: u32,
    info: *mut ProgramInfo,
}

fn jitted_functions(program: BorrowedFd) -> impl Iterator<Item = (u64, u32)> + use<> {
    const BPF_OBJ_GET_INFO_BY_FD: libc::c_long = 15;
    let (mut addresses, mut sizes) = ([0; MOST_FUNCTIONS], [0; MOST_FUNCTIONS]);
    let mut info = ProgramInfo {
        earlier_fields: [0; 13],
        nr_jited_ksyms: MOST_FUNCTIONS as u32,
        nr_jited_func_lens: MOST_FUNCTIONS as u32,
        jited_ksyms: addresses.as_mut_ptr(),
        jited_func_lens: sizes.as_mut_ptr(),
    };
    let mut request = InfoRequest {
        fd: program.as_raw_fd(),
        info_len: size_of::<ProgramInfo>() as u32,
        info: &raw mut info,
    };
    // SAFETY: the kernel writes only within the lengths given, to memory that outlives the call.
    // If it fails, the arrays stay zero.
    unsafe {
        libc::syscall(
            libc::SYS_bpf,
            BPF_OBJ_GET_INFO_BY_FD,
            &raw mut request,
            size_of::<InfoRequest>(),
        )
    };
    addresses
        .into_iter()
        .zip(sizes)
        .take_while(|&(address, _)| address != 0)
}
