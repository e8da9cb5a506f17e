//! Growth of resident memory, from page faults and from the calls that give memory back.

use aya_ebpf::{
    macros::{map, perf_event, raw_tracepoint},
    maps::Array,
    programs::{PerfEventContext, RawTracePointContext},
};
use profiler_common::{
    frame::mix,
    growth::{BYTES_PER_SAMPLE, Change, GrowthSettings, change},
    layout::Member,
    trace::syscall::is_error,
};

use crate::{
    arch::{
        context::overflow,
        syscall::{self, BRK, MADVISE, MMAP, MREMAP, MUNMAP},
    },
    bpf::{self, fresh},
    kernel::{get, page_bytes, read},
    maps::entry,
    sample::{self, Stacks},
    slot::{Claim, Slot},
    target,
    task::{self, Task},
    unwind::vma,
};

#[unsafe(no_mangle)]
static GROWTH_SETTINGS: GrowthSettings = bytemuck::zeroed();

const SPACES: u32 = 1024;
/// For recent address spaces: the id, and the count of pages at the last fault.
#[map]
static LAST_COUNTS: Array<[u64; 2]> = Array::with_max_entries(SPACES, 0);

const VM_WRITE: u64 = 2;
const VM_SHARED: u64 = 8;

/// A minor fault, once it has been handled.
#[perf_event]
pub fn on_fault(context: PerfEventContext) -> u32 {
    let Some(ids) = target::current_except_us() else {
        return 0;
    };
    let (address, in_huge) = (overflow(&context).addr, page_bytes() / 8);
    let mm: u64 = get(Task::current().0, Member::TaskMm);
    let (space, pages) = (task::current_space(), resident_pages(mm));
    let Some(last) = entry(&LAST_COUNTS, space as u32 % SPACES) else {
        return 0;
    };
    // Only the kernel's count tells a huge page. It lags by a few small ones.
    let is_huge = last[0] == space && pages.wrapping_sub(last[1]).abs_diff(in_huge) < in_huge / 4;
    *last = [space, pages];
    let is_chosen = mix(mix(0, space), address & !(page_bytes() - 1))
        < u64::MAX / BYTES_PER_SAMPLE * page_bytes();
    if !is_huge && !is_chosen {
        return 0;
    }
    let Some(mut slot) = Claim::take() else {
        return 0;
    };
    let length = if is_huge {
        in_huge * page_bytes()
    } else {
        page_bytes()
    };
    let touched = sample::payload::<Change>(&mut slot);
    (touched.kind, touched.address, touched.length) =
        (change::TOUCHED, address & !(length - 1), length);
    vma::find(&mut slot, mm, address);
    // A private mapping of a file gets anonymous pages as it is written.
    let is_anonymous =
        get::<u64>(slot.search.vma, Member::VmaFlags) & (VM_WRITE | VM_SHARED) == VM_WRITE;
    let event = fresh(&GROWTH_SETTINGS.event);
    if is_anonymous && sample::describe(&context, &mut slot, ids, event, Stacks::User) {
        send(&mut slot);
    }
    0
}

/// `sys_exit(registers, result)`.
#[raw_tracepoint]
pub fn on_memory_call(context: RawTracePointContext) -> i32 {
    const MAP_FIXED: u64 = 0x10;
    const MAP_POPULATE: u64 = 0x8000;
    /// `MADV_DONTNEED`, `MADV_FREE`, `MADV_PAGEOUT` and `MADV_DONTNEED_LOCKED`.
    const RELEASING: u64 = 1 << 4 | 1 << 8 | 1 << 21 | 1 << 24;
    let Some(ids) = target::current_except_us() else {
        return 0;
    };
    let (number, result) = (syscall::number(context.arg(0)), context.arg::<u64>(1));
    if !matches!(number, MMAP | MUNMAP | BRK | MREMAP | MADVISE) || is_error(result as i64) {
        return 0;
    }
    let [address, length, third, fourth, ..] = syscall::arguments(context.arg(0), false);
    let (kind, address) = match number {
        MUNMAP => (change::RELEASED, address),
        // Nothing was there, unless it is fixed. But populating it changes the count.
        MMAP if fourth & (MAP_FIXED | MAP_POPULATE) != 0 => (change::RELEASED, result),
        MADVISE if third < 64 && RELEASING >> third & 1 == 1 => (change::RELEASED, address),
        MREMAP => (change::MOVED, address),
        BRK => (change::BREAK, result),
        _ => return 0,
    };
    let event = fresh(&GROWTH_SETTINGS.event);
    if let Some(mut slot) = Claim::take()
        && sample::describe(&context, &mut slot, ids, event, Stacks::Neither)
    {
        let range = sample::payload::<Change>(&mut slot);
        (range.kind, range.address, range.length) = (kind, address, length);
        (range.new_address, range.new_length) = (result, third);
        send(&mut slot);
    }
    0
}

#[inline(always)]
fn resident_pages(mm: u64) -> u64 {
    read::<i64>(mm + u64::from(fresh(&GROWTH_SETTINGS.anonymous_pages))).max(0) as u64
}

#[inline(always)]
fn send(slot: &mut Slot) {
    let mm: u64 = get(Task::current().0, Member::TaskMm);
    let change = sample::payload::<Change>(slot);
    (change.space, change.resident_pages) = (task::current_space(), resident_pages(mm));
    if let Some(last) = entry(&LAST_COUNTS, change.space as u32 % SPACES) {
        *last = [change.space, change.resident_pages];
    }
    sample::send(slot, 0, bpf::now_ns(), size_of::<Change>() as u64);
}
