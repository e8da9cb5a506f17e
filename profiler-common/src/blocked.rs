//! Off-CPU and wall time: what is known of each thread between its context switches.

use bytemuck::{Pod, Zeroable};

use crate::counts::SampleKey;

/// The values of [`SampleKey::detail`].
pub mod state {
    /// A timer's sample, whose weight is still its period.
    pub const TICK: u32 = 0;
    /// A thread's time on a CPU, without stacks. Userspace shares it out among the ticks.
    pub const RAN: u32 = 1;
    pub const RUNNING: u32 = 2;
    pub const SLEEPING: u32 = 3;
    pub const IO_WAIT: u32 = 4;
    pub const RUNNABLE: u32 = 5;
    /// Waits below `--min-block`, without stacks.
    pub const BRIEF: u32 = 6;
    /// A kernel thread that waits for work. This is never counted.
    pub const IDLE: u32 = 7;
}

/// Read-only once loaded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WaitSettings {
    pub min_block_ns: u64,
    pub event: u32,
    /// 1 to measure the time on a CPU too.
    pub is_wall: u32,
    pub offsets: Offsets,
}

/// In bytes, from the running kernel's BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub task_state: u32,
    pub task_flags: u32,
    pub task_comm: u32,
    pub task_on_cpu: u32,
    pub task_cpu: u32,
    /// In bits.
    pub task_in_iowait: u32,
    pub task_cgroups: u32,
    pub set_cgroup: u32,
    pub cgroup_node: u32,
    pub node_id: u32,
    pub node_parent: u32,
    pub padding: u32,
}

/// Why all threads are being visited. Each visit also takes on the threads that are not known yet.
pub mod purpose {
    pub const DISCOVER: u32 = 0;
    /// Counts the time so far of whatever each thread is doing.
    pub const SETTLE: u32 = 1;
    /// Likewise, even for a wait that could yet outgrow `--min-block`.
    pub const FINISH: u32 = 2;
}

/// What userspace sets before each visit to all threads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Sweep {
    /// A thread that is found counts from this moment.
    pub from_ns: u64,
    /// The id of the target's cgroup, if it is one.
    pub cgroup: u64,
    pub number: u32,
    pub purpose: u32,
}

/// A thread of the target.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    /// Of its current or last wait.
    pub key: SampleKey,
    /// A [`Mark`]. Whoever moves it, atomically, counts the time that it moved over.
    pub mark: u64,
    pub left_ns: u64,
    /// 0 until it is woken.
    pub woken_ns: u64,
    /// Time on a CPU that has not been counted yet.
    pub ran_ns: u64,
}

/// Up to when a thread's time is accounted for, and whether it has been on a CPU since.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark(pub u64);

impl Mark {
    #[inline(always)]
    pub const fn new(time_ns: u64, is_running: bool) -> Self {
        Self(time_ns << 1 | is_running as u64)
    }

    #[inline(always)]
    pub const fn time_ns(self) -> u64 {
        self.0 >> 1
    }

    #[inline(always)]
    pub const fn is_running(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Parts the time from `from_ns` to `to_ns` into that before a wake-up and that after it.
#[inline(always)]
pub fn part_at_wakeup(from_ns: u64, to_ns: u64, woken_ns: u64) -> (u64, u64) {
    let whole = to_ns.saturating_sub(from_ns);
    let after = match woken_ns {
        0 => 0,
        _ => to_ns.saturating_sub(woken_ns).min(whole),
    };
    (whole - after, after)
}

map_types!(Sweep, Thread);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wakeup_parts_only_the_stretch_that_it_falls_in() {
        assert_eq!(part_at_wakeup(10, 30, 0), (20, 0));
        assert_eq!(part_at_wakeup(10, 30, 25), (15, 5));
        assert_eq!(part_at_wakeup(10, 30, 5), (0, 20));
        assert_eq!(part_at_wakeup(10, 30, 35), (20, 0));
        assert_eq!(part_at_wakeup(30, 10, 20), (0, 0));
    }
}
