//! Keeps the target bitmap true as tasks are born.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};

use crate::{
    bpf::fresh,
    maps::SETTINGS,
    target,
    task::{Task, current_ids},
};

/// `sched_process_fork(parent, child)`. Writing the bit of every new id also takes care of reuse.
#[raw_tracepoint]
pub fn on_fork(context: RawTracePointContext) -> i32 {
    let child = Task(context.arg(1)).ids();
    let inherits = fresh(&SETTINGS.inherits) != 0 && child.pid == child.tid;
    target::mark(child.tid, inherits && target::is_marked(current_ids().pid));
    0
}

/// `sched_process_exec`. Until now, the launched command was running our code.
#[raw_tracepoint]
pub fn on_exec(_context: RawTracePointContext) -> i32 {
    let pid = current_ids().pid;
    if pid == fresh(&SETTINGS.launched_pid) {
        target::mark(pid, true);
    }
    0
}
