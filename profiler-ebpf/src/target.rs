//! The target filter, which every event passes first.

use profiler_common::{control::filter, layout::Member};

use crate::{
    bpf::{self, fresh},
    kernel::get,
    maps::{CPUS, SETTINGS, TARGET_CGROUP, TARGETS, entry},
    task::{Ids, Task, current_ids},
};

/// The current thread's ids, if it belongs to the target.
#[inline(always)]
pub fn current() -> Option<Ids> {
    let ids = current_ids();
    let belongs = match fresh(&SETTINGS.filter) {
        filter::PROCESSES => is_marked(ids.pid),
        filter::THREADS => is_marked(ids.tid),
        filter::CGROUP => TARGET_CGROUP.current_task_under_cgroup(0) == Ok(true),
        filter::USER => is_of_user(Task::current(), ids),
        _ => true,
    };
    (belongs && is_watched(bpf::cpu())).then_some(ids)
}

/// Like [`current`], for events that our own output would cause again, without end.
#[inline(always)]
pub fn current_except_us() -> Option<Ids> {
    current().filter(|ids| ids.pid != fresh(&SETTINGS.own_pid))
}

#[inline(always)]
pub fn has_some_cpus() -> bool {
    fresh(&SETTINGS.some_cpus_only) != 0
}

#[inline(always)]
pub fn is_watched(cpu: u32) -> bool {
    !has_some_cpus() || entry(&CPUS, cpu).is_some_and(|cpu| cpu.is_watched != 0)
}

/// The idle task is root's too, but is nobody's work.
#[inline(always)]
pub fn is_of_user(task: Task, ids: Ids) -> bool {
    let user: u32 = get(get(task.0, Member::TaskCred), Member::CredUid);
    user == fresh(&SETTINGS.user) && ids.tid != 0
}

#[inline(always)]
pub fn is_marked(id: u32) -> bool {
    entry(&TARGETS, id / 64).is_some_and(|word| fresh(word) >> (id % 64) & 1 == 1)
}

#[inline(always)]
pub fn mark(id: u32, is_target: bool) {
    if let Some(word) = entry(&TARGETS, id / 64) {
        bpf::set_bits(word, 1 << (id % 64), is_target);
    }
}
