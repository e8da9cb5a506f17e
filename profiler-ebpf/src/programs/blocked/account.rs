//! The threads being followed, and turning their time into samples.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::map,
    maps::{Array, HashMap},
};
use profiler_common::{
    blocked::{Mark, Thread, WaitSettings, part_at_wakeup, state},
    counts::{Loss, SampleKey},
    frame::NO_STACK,
};

use crate::{
    bpf::{self, fresh},
    maps::{count_losses, entry, value},
    sample,
    slot::Slot,
    task::Task,
};

#[unsafe(no_mangle)]
pub static WAIT_SETTINGS: WaitSettings = bytemuck::zeroed();

/// By the address of the task, which a tracepoint has without reading anything.
#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, 0);

const BUCKET_BITS: u32 = 12;

/// How many of those tasks each bucket has. Asking here first spares most outsiders a lookup.
#[map]
static THREAD_BUCKETS: Array<u64> = Array::with_max_entries(1 << BUCKET_BITS, 0);

#[inline(always)]
fn bucket(task: Task) -> Option<&'static mut u64> {
    let hash = task.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    entry(&THREAD_BUCKETS, (hash >> (64 - BUCKET_BITS)) as u32)
}

#[inline(always)]
pub fn find(task: Task) -> Option<&'static mut Thread> {
    if fresh(bucket(task)?) == 0 {
        return None;
    }
    value(&THREADS, &task.0)
}

/// Begins to follow a thread, unless another CPU just has. A full map is a counted loss.
#[inline(always)]
pub fn follow(task: Task, key: &SampleKey, mark: Mark) -> Option<&'static mut Thread> {
    insert(task, key, mark);
    let thread = find(task);
    if thread.is_none() {
        count_losses(Loss::MapFull, 1);
    }
    thread
}

/// In a frame of its own, since a walk needs most of the stack.
#[inline(never)]
fn insert(task: Task, key: &SampleKey, mark: Mark) {
    let thread = Thread {
        key: *key,
        mark: mark.0,
        left_ns: mark.time_ns(),
        woken_ns: 0,
        ran_ns: 0,
    };
    let Some(bucket) = bucket(task) else {
        return;
    };
    bpf::add(bucket, 1);
    if THREADS.insert(task.0, thread, BPF_NOEXIST.into()).is_err() {
        bpf::add(bucket, 1_u64.wrapping_neg());
    }
}

#[inline(always)]
pub fn forget(task: Task) {
    if THREADS.remove(task.0).is_ok()
        && let Some(bucket) = bucket(task)
    {
        bpf::add(bucket, 1_u64.wrapping_neg());
    }
}

/// A part of one wait.
pub struct Stretch {
    pub from_ns: u64,
    pub to_ns: u64,
    /// When the whole wait began.
    pub left_ns: u64,
    pub woken_ns: u64,
}

impl Stretch {
    #[inline(always)]
    pub fn is_brief(&self) -> bool {
        self.to_ns.saturating_sub(self.left_ns) < fresh(&WAIT_SETTINGS.min_block_ns)
    }
}

/// Counts `stretch` for the key that is in the slot.
#[inline(always)]
pub fn count_wait(slot: &mut Slot, stretch: &Stretch) {
    let (mut before, mut after) = part_at_wakeup(stretch.from_ns, stretch.to_ns, stretch.woken_ns);
    let key = &mut slot.sample.head.key;
    if key.detail == state::IDLE {
        before = 0;
    }
    if stretch.is_brief() {
        strip(key, state::BRIEF);
        (before, after) = (before + after, 0);
    }
    keep(slot, before);
    slot.sample.head.key.detail = state::RUNNABLE;
    keep(slot, after);
}

/// Counts the thread's time on a CPU since the last call, for the key that is in the slot.
#[inline(always)]
pub fn count_running(slot: &mut Slot, thread: &mut Thread) {
    if fresh(&WAIT_SETTINGS.is_wall) != 0 {
        strip(&mut slot.sample.head.key, state::RAN);
        keep(slot, bpf::swap(&mut thread.ran_ns, 0));
    }
}

#[inline(always)]
pub fn strip(key: &mut SampleKey, state: u32) {
    (key.user_stack, key.kernel_stack, key.detail) = (NO_STACK, NO_STACK, state);
}

#[inline(never)]
fn keep(slot: &mut Slot, time_ns: u64) {
    if time_ns != 0 {
        sample::keep(slot, time_ns);
    }
}
