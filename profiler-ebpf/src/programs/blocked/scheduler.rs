//! What the scheduler knows of a task.

use profiler_common::{blocked::state, control::filter, layout::Member};

use super::account::WAIT_SETTINGS;
use crate::{
    bpf::fresh,
    kernel::{get, read},
    maps::SETTINGS,
    target,
    task::Task,
};

// From `include/linux/sched.h`.
const TASK_RUNNING: u32 = 0;
const TASK_UNINTERRUPTIBLE: u32 = 2;
const TASK_DEAD: u32 = 0x80;
const TASK_NOLOAD: u32 = 0x400;
const TASK_NEW: u32 = 0x800;
const PF_KTHREAD: u32 = 0x0020_0000;

/// Reads the member of the structure at `$address` whose offset is `$offset`.
macro_rules! member {
    ($address:expr, $offset:ident) => {
        read($address.wrapping_add(fresh(&WAIT_SETTINGS.offsets.$offset).into()))
    };
}

#[inline(always)]
fn run_state(task: Task) -> u32 {
    member!(task.0, task_state)
}

/// Its last switch is under way or over.
#[inline(always)]
pub fn is_dead(task: Task) -> bool {
    run_state(task) & TASK_DEAD != 0
}

#[inline(always)]
pub fn is_unborn(task: Task) -> bool {
    run_state(task) & TASK_NEW != 0
}

/// Why a task that was not preempted is off its CPU.
#[inline(always)]
pub fn reason(task: Task) -> u32 {
    let run_state = run_state(task);
    let bit = fresh(&WAIT_SETTINGS.offsets.task_in_iowait);
    if run_state == TASK_RUNNING {
        state::RUNNABLE
    } else if read::<u8>(task.0 + u64::from(bit / 8)) >> (bit % 8) & 1 == 1 {
        state::IO_WAIT
    } else if fresh(&SETTINGS.filter) == filter::EVERYTHING
        && run_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) != TASK_UNINTERRUPTIBLE
        && flags(task) & PF_KTHREAD != 0
    {
        state::IDLE
    } else {
        state::SLEEPING
    }
}

#[inline(always)]
fn flags(task: Task) -> u32 {
    member!(task.0, task_flags)
}

#[inline(always)]
pub fn comm(task: Task) -> [u8; 16] {
    member!(task.0, task_comm)
}

/// By where it runs, or last ran.
#[inline(always)]
pub fn is_on_watched_cpu(task: Task) -> bool {
    !target::has_some_cpus() || target::is_watched(member!(task.0, task_cpu))
}

#[inline(always)]
pub fn is_on_cpu(task: Task) -> bool {
    // It is an `int` or a `u8`, by version.
    let on_cpu: u8 = member!(task.0, task_on_cpu);
    on_cpu != 0
}

/// Whether its cgroup, or one above, has used up its quota.
#[inline(always)]
pub fn is_throttled(task: Task) -> bool {
    let count = || -> u32 {
        let queue: u64 = member!(task.0, task_queue);
        member!(queue, queue_throttles)
    };
    fresh(&WAIT_SETTINGS.offsets.queue_throttles) != 0 && count() != 0
}

/// All its time on CPUs, up to the last tick or switch.
#[inline(always)]
pub fn runtime_ns(task: Task) -> u64 {
    member!(task.0, task_runtime)
}

/// How often it has left a CPU.
#[inline(always)]
pub fn switches(task: Task) -> u64 {
    get::<u64>(task.0, Member::TaskSleeps) + get::<u64>(task.0, Member::TaskPreemptions)
}

/// The `struct kernfs_node` of a cgroup in the v2 hierarchy.
#[derive(Clone, Copy)]
pub struct Cgroup(u64);

impl Cgroup {
    const MAX_DEPTH: usize = 32;

    #[inline(always)]
    pub fn of(task: Task) -> Self {
        let set: u64 = member!(task.0, task_cgroups);
        let cgroup: u64 = member!(set, set_cgroup);
        Self(member!(cgroup, cgroup_node))
    }

    #[inline(always)]
    pub fn id(self) -> u64 {
        member!(self.0, node_id)
    }

    #[inline(never)]
    pub fn is_within(mut self, ancestor: u64) -> bool {
        for _ in 0..Self::MAX_DEPTH {
            if self.0 == 0 {
                break;
            }
            if self.id() == ancestor {
                return true;
            }
            self.0 = member!(self.0, node_parent);
        }
        false
    }
}
