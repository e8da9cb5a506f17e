//! The few `bpf(2)` commands that aya does not offer. The structures are those of `union bpf_attr`.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
};

use bytemuck::{Pod, Zeroable};
use profiler_common::control::Cookie;

const OBJ_GET_INFO_BY_FD: i32 = 15;
const MAP_LOOKUP_AND_DELETE_BATCH: i32 = 25;
const LINK_CREATE: i32 = 28;

/// # Safety
/// `attributes` must be what `command` expects, with every address in it valid for the call.
unsafe fn bpf<T>(command: i32, attributes: &mut T) -> io::Result<RawFd> {
    // SAFETY: passed on to the caller.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attributes, size_of::<T>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as RawFd),
    }
}

/// Runs `program` on each overflow of `event`, until the link is closed.
pub fn link_perf_event(
    program: BorrowedFd<'_>,
    event: RawFd,
    cookie: Cookie,
) -> io::Result<OwnedFd> {
    const BPF_PERF_EVENT: u32 = 41;
    #[repr(C)]
    struct Link {
        program: RawFd,
        target: RawFd,
        attach_type: u32,
        flags: u32,
        cookie: u64,
    }
    let program = program.as_raw_fd();
    let mut link = Link {
        program,
        target: event,
        attach_type: BPF_PERF_EVENT,
        flags: 0,
        cookie: cookie.0,
    };
    // SAFETY: the structure holds no address, and the command gives a descriptor of our own.
    unsafe { bpf(LINK_CREATE, &mut link).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// Empties a hash map, a thousand entries to a call.
///
/// # Safety
/// `K` and `V` must have the sizes of the map's key and value, and the map must not be per-CPU.
pub unsafe fn take_all<K: Pod, V: Pod>(
    map: BorrowedFd<'_>,
    mut each: impl FnMut(K, V),
) -> io::Result<()> {
    const ENTRIES: usize = 1024;
    #[repr(C)]
    struct Batch {
        from: *const u32,
        reached: *mut u32,
        keys: *mut u8,
        values: *mut u8,
        count: u32,
        map: RawFd,
    }
    let (mut keys, mut values) = (vec![K::zeroed(); ENTRIES], vec![V::zeroed(); ENTRIES]);
    let mut from = 0;
    loop {
        let mut reached = 0;
        let mut batch = Batch {
            from: &raw const from,
            reached: &raw mut reached,
            keys: keys.as_mut_ptr().cast(),
            values: values.as_mut_ptr().cast(),
            count: ENTRIES as u32,
            map: map.as_raw_fd(),
        };
        // SAFETY: both buffers hold `count` entries, and a hash map's position is one `u32`.
        let is_last = match unsafe { bpf(MAP_LOOKUP_AND_DELETE_BATCH, &mut batch) } {
            Ok(_) => false,
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(error),
        };
        keys.iter()
            .zip(&values)
            .take(batch.count as usize)
            .for_each(|(&key, &value)| each(key, value));
        if is_last {
            return Ok(());
        }
        from = reached;
    }
}

/// How often the kernel did not run `program` because its CPU was already in BPF.
pub fn skipped_runs(program: BorrowedFd<'_>) -> io::Result<u64> {
    /// The position of `recursion_misses` in `struct bpf_prog_info`, in words.
    const RECURSION_MISSES: usize = 26;
    #[repr(C)]
    struct Request {
        program: RawFd,
        bytes: u32,
        info: *mut u64,
    }
    let mut info = <[u64; RECURSION_MISSES + 1]>::zeroed();
    let mut request = Request {
        program: program.as_raw_fd(),
        bytes: size_of_val(&info) as u32,
        info: info.as_mut_ptr(),
    };
    // SAFETY: `info` is as long as declared, and its zeros ask for nothing to be written elsewhere.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }?;
    Ok(info[RECURSION_MISSES])
}
