//! Describing a thread other than the current one.

use aya_ebpf::{bindings::task_struct, helpers::generated as helper, macros::map, maps::Array};
use profiler_common::{
    blocked::Sweep,
    control::filter,
    frame::{End, NO_STACK, StackId, mix},
    layout::Member,
    memory::Reader,
    records::Kind,
};

use super::{
    account::{self, WAIT_SETTINGS},
    scheduler::{self, Cgroup},
};
use crate::{
    bpf::fresh,
    kernel::{Typed, get},
    maps::{SETTINGS, entry},
    ring::{self, Urgency},
    runtime::chain,
    sample,
    slot::Slot,
    target,
    task::{Ids, Task},
    unwind::{copy, walk},
};

#[map]
pub static SWEEP: Array<Sweep> = Array::with_max_entries(1, 0);

/// An empty user stack that is marked as cut. It stays if the thread runs before it is copied. Its
/// id is the same in every epoch, since the files of a crowd of threads can end one.
pub const STAND_IN: StackId = 1;

/// A task in the form that helpers take.
pub type Held = *mut task_struct;

/// Reading it can sleep.
#[derive(Clone, Copy)]
struct ProcessOf(Held);

impl Reader for ProcessOf {
    #[inline(always)]
    fn read_into(self, bytes: &mut [u8], address: u64) -> bool {
        let (start, length) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
        // SAFETY: the helper writes only within `bytes`.
        unsafe { helper::bpf_copy_from_user_task(start, length, address as _, self.0, 0) == 0 }
    }
}

/// The task's ids, if it belongs to the target.
#[inline(always)]
pub fn in_target(task: Task) -> Option<Ids> {
    let ids = task.ids();
    let belongs = match fresh(&SETTINGS.filter) {
        filter::PROCESSES => target::is_marked(ids.pid),
        filter::THREADS => target::is_marked(ids.tid),
        filter::CGROUP => Cgroup::of(task).is_within(entry(&SWEEP, 0)?.cgroup),
        filter::USER => target::is_of_user(task, ids),
        _ => true,
    };
    let is_other = ids.tid != 0 && ids.pid != fresh(&SETTINGS.own_pid);
    (belongs && is_other && scheduler::is_on_watched_cpu(task)).then_some(ids)
}

/// Fills in the slot's key, without stacks. Fails if the ring is full.
#[inline(always)]
pub fn identify(slot: &mut Slot, task: Task, ids: Ids, state: u32) -> bool {
    let key = &mut slot.sample.head.key;
    (key.pid, key.tid, key.event) = (ids.pid, ids.tid, fresh(&WAIT_SETTINGS.event));
    (key.comm, key.cgroup) = (scheduler::comm(task), Cgroup::of(task).id());
    key.space = 0;
    account::strip(key, state);
    sample::announce_cgroup(slot)
}

/// Adds the kernel stack to the slot's key, and a stand-in for any user stack.
#[inline(always)]
pub fn add_stacks(slot: &mut Slot, task: Task, held: Held) -> bool {
    let frames = &mut slot.kernel_stack.tail;
    let (start, capacity) = (frames.as_mut_ptr().cast(), size_of_val(frames) as u32);
    // SAFETY: the helper writes only within `frames`.
    let bytes = unsafe { helper::bpf_get_task_stack(held, start, capacity, 0) };
    slot.kernel_stack.head.frames = (bytes / 8).max(0) as u32;
    if bytes > 0 && !sample::name_kernel_stack(slot) {
        return false;
    }
    if get::<u64>(task.0, Member::TaskMm) == 0 {
        return true;
    }
    let (header, id) = (slot.header(Kind::UserStack), STAND_IN);
    slot.sample.head.key.user_stack = id;
    let head = &mut slot.user_stack.head;
    (head.header, head.id, head.frames, head.end) = (header, id, 0, End::UnreadableStack as u32);
    ring::once(mix(slot.epoch, id), || ring::send(head, Urgency::Later))
}

/// Sends the user stack for userspace to walk, and gives its id. This can sleep.
#[inline(always)]
pub fn copy_user_stack(slot: &mut Slot, held: Held, ids: Ids) -> Option<StackId> {
    (slot.sample.head.key.pid, slot.sample.head.key.tid) = (ids.pid, ids.tid);
    if !walk::begin(slot, Typed(held.cast())) {
        return Some(NO_STACK);
    }
    slot.user_stack.head.header = slot.header(Kind::UserStack);
    slot.user_stack.head.end = End::Unfinished as u32;
    if !slot.resume.cursor.registers.is_64_bit() || !copy::send_rest(slot, ProcessOf(held)) {
        return None;
    }
    chain::add_frames::<false>(slot, ProcessOf(held));
    sample::send_unfinished(slot).then_some(slot.sample.head.key.user_stack)
}
