//! Allocations, sampled by bytes and followed until they are freed.
//!
//! The stack is taken on the way into the allocator, and counted once that has succeeded.

use aya_ebpf::{
    bindings::{BPF_ANY, BPF_F_NO_PREALLOC},
    helpers::generated::bpf_get_prandom_u32,
    macros::{map, uprobe, uretprobe},
    maps::{HashMap, PerCpuArray},
    programs::{ProbeContext, RetProbeContext},
};
use profiler_common::{
    calls::point::action,
    counts::Loss,
    heap::{Allocation, Block, HeapCounts, HeapSettings, Request, event, signature, weigh},
};

use super::calls::point::{self, Hit, registers, thread_number};
use crate::{
    bpf::{self, fresh},
    kernel::read_user,
    maps::{count_losses, value},
    sample::{self, Stacks},
    slot::Claim,
    task::Ids,
    uprobes,
};

#[unsafe(no_mangle)]
static HEAP_SETTINGS: HeapSettings = bytemuck::zeroed();
static NEW_REQUEST: Request = bytemuck::zeroed();

/// By thread, for those that are in the allocator.
#[map]
static HEAP_REQUESTS: HashMap<u32, Request> = HashMap::with_max_entries(1, 0);
#[map]
static HEAP_BLOCKS: HashMap<Block, Allocation> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static HEAP_COUNTS: PerCpuArray<HeapCounts> = PerCpuArray::with_max_entries(1, 0);

/// A point's function is a [`signature`].
#[uprobe]
pub fn on_heap_point(context: ProbeContext) -> u32 {
    if let Some(ids) = point::watched(&context)
        && let Some(hit) = Hit::find(&context)
    {
        if hit.has(action::ENTER) {
            enter(&context, ids, &hit);
        }
        if hit.has(action::LEAVE) {
            leave(ids, hit.slot, registers(&context).rax);
        }
    }
    0
}

#[uretprobe]
pub fn on_heap_return(context: RetProbeContext) -> u32 {
    let context = ProbeContext { regs: context.regs };
    if let Some(ids) = point::watched(&context) {
        leave(ids, registers(&context).rsp - 8, registers(&context).rax);
    }
    0
}

#[inline(always)]
fn enter(context: &ProbeContext, ids: Ids, hit: &Hit) {
    let from = registers(context);
    let (first, second, third) = (fresh(&from.rdi), fresh(&from.rsi), fresh(&from.rdx));
    let (old, size, result_at) = match hit.point.function {
        signature::MALLOC => (0, first, 0),
        signature::CALLOC => (0, first.wrapping_mul(second), 0),
        signature::REALLOC => (first, second, 0),
        signature::REALLOCARRAY => (first, second.wrapping_mul(third), 0),
        signature::MEMALIGN => (0, second, 0),
        signature::POSIX_MEMALIGN => (0, third, first),
        _ => (first, 0, 0),
    };
    // Now, since another thread may be given the address before this call returns.
    forget(ids, old);
    if hit.point.function == signature::FREE {
        tick(|counts| &mut counts.frees);
        return;
    }
    let thread = thread_number();
    if value(&HEAP_REQUESTS, &thread).is_some_and(|outer| encloses(outer, hit.slot)) {
        return;
    }
    // By reference, since the whole chain of calls shares 512 bytes of stack.
    let new: &Request = &NEW_REQUEST;
    let _ = HEAP_REQUESTS.insert(thread, new, BPF_ANY.into());
    let Some(request) = value(&HEAP_REQUESTS, &thread) else {
        count_losses(Loss::MapFull, 1);
        return;
    };
    (request.slot, request.result_at) = (hit.slot, result_at);
    request.word = if hit.has(action::HIJACK) {
        0
    } else {
        read_user(hit.slot)
    };
    // SAFETY: the helper takes nothing and cannot fail.
    let random = || unsafe { bpf_get_prandom_u32() };
    let event = fresh(&HEAP_SETTINGS.first_event);
    if let Some((bytes, count)) = weigh(size, fresh(&HEAP_SETTINGS.interval), random)
        && let Some(mut slot) = Claim::take()
        && sample::describe(context, &mut slot, ids, event, Stacks::User)
    {
        let allocation = &mut request.allocation;
        allocation.key = slot.sample.head.key;
        (allocation.bytes, allocation.count) = (bytes, count);
    }
}

/// Whether a call is part of `outer`, as `malloc` may be of `realloc`. A call whose end was not seen,
/// such as an `operator new` that threw, has left its request behind, but not its word.
#[inline(always)]
fn encloses(outer: &Request, slot: u64) -> bool {
    let expected = match outer.word {
        0 => uprobes::current_page(),
        word => word,
    };
    slot <= outer.slot && read_user::<u64>(outer.slot) == expected
}

#[inline(always)]
fn leave(ids: Ids, slot: u64, returned: u64) {
    let thread = thread_number();
    let Some(request) = value(&HEAP_REQUESTS, &thread).filter(|request| request.slot <= slot)
    else {
        return;
    };
    let address = match request.result_at {
        0 => returned,
        result_at if returned as u32 == 0 => read_user(result_at),
        _ => 0,
    };
    if request.slot == slot && address != 0 {
        tick(|counts| &mut counts.allocations);
        if request.allocation.count != 0 {
            keep(ids.pid, address, &request.allocation);
        }
    }
    let _ = HEAP_REQUESTS.remove(thread);
}

#[inline(never)]
fn keep(pid: u32, address: u64, allocation: &Allocation) {
    let Some(mut slot) = Claim::take() else {
        return;
    };
    slot.sample.head.key = allocation.key;
    sample::keep(&mut slot, allocation.bytes);
    slot.sample.head.key.event += event::ALLOCATIONS;
    sample::keep(&mut slot, allocation.count);
    let pid = pid.into();
    if (HEAP_BLOCKS.insert(Block { pid, address }, allocation, BPF_ANY.into())).is_err() {
        tick(|counts| &mut counts.unfollowed);
    }
}

#[inline(always)]
fn forget(ids: Ids, address: u64) {
    let pid = ids.pid.into();
    let block = Block { pid, address };
    // Most blocks were not sampled, and a look-up takes no lock.
    if address != 0 && value(&HEAP_BLOCKS, &block).is_some() {
        let _ = HEAP_BLOCKS.remove(block);
    }
}

#[inline(always)]
fn tick(counter: impl FnOnce(&mut HeapCounts) -> &mut u64) {
    if let Some(counts) = HEAP_COUNTS.get_ptr_mut(0) {
        // SAFETY: an array's entries live as long as the program.
        bpf::add(counter(unsafe { &mut *counts }), 1);
    }
}
