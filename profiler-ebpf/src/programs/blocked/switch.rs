//! Following threads on and off their CPUs.
//!
//! A thread outside the target costs the filter and a few array reads.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use profiler_common::blocked::{Mark, Thread, state, want};

use super::{
    account::{self, Stretch, WAIT_SETTINGS, wants},
    cause, scheduler, stranger,
};
use crate::{
    arch::syscall,
    bpf::{self, fresh},
    sample::{self, Stacks},
    slot::Claim,
    target,
    task::{Ids, Task, current_ids},
};

/// `sched_switch(preempt, prev, next)`, which runs as `prev`.
#[raw_tracepoint]
pub fn on_switch(context: RawTracePointContext) -> i32 {
    let (previous, next) = (Task(context.arg(1)), Task(context.arg(2)));
    let known = account::find(previous);
    let is_known = known.is_some();
    if let Some(thread) = known {
        catch_up(previous, thread);
    }
    match target::current_except_us() {
        // The idle task has no id, nor has anybody outside our pid namespace.
        Some(ids) if ids.tid != 0 && !scheduler::is_dead(previous) => leave(&context, ids),
        _ => {
            if is_known && let Some(thread) = account::find(previous) {
                retire(previous, thread);
            }
        }
    }
    if let Some(thread) = account::find(next) {
        let now = Mark::new(bpf::now_ns(), true);
        let before = Mark(bpf::swap(&mut thread.mark, now.0));
        arrive(next, thread, before, now, wants(want::RIVALS));
    }
    0
}

/// Ends the wait of a thread that is on a CPU, if we did not see it come. Some kernels run no
/// tracepoint for a switch from certain tasks, and the whole wait would then pass for running.
#[inline(always)]
pub fn catch_up(task: Task, thread: &mut Thread) {
    let before = Mark(fresh(&thread.mark));
    if before.is_running() {
        return;
    }
    let ran_ns = scheduler::runtime_ns(task).saturating_sub(fresh(&thread.runtime_ns));
    let then = before.of_missed_arrival(bpf::now_ns(), ran_ns);
    // A sweep can find a thread that is just leaving, and has not run since.
    if ran_ns != 0 && bpf::replace(&mut thread.mark, before.0, then.0) {
        // Who had the CPU is unknown, but not that its cgroup was throttled.
        arrive(task, thread, before, then, fresh(&thread.is_throttled) != 0);
    }
}

/// `sched_wakeup(task)`. From here on it waits for a CPU.
#[raw_tracepoint]
pub fn on_wakeup(context: RawTracePointContext) -> i32 {
    if let Some(thread) = account::find(Task(context.arg(0)))
        && thread.woken_ns == 0
        && thread.key.detail != state::RUNNABLE
    {
        thread.woken_ns = bpf::now_ns();
        note_throttling(Task(context.arg(0)), thread);
    }
    0
}

/// `sched_wakeup_new(task)`. A thread's first wait is for its first turn.
#[raw_tracepoint]
pub fn on_first_wakeup(context: RawTracePointContext) -> i32 {
    follow_from_now(Task(context.arg(0)), false);
    0
}

/// `sched_process_exec(task)`, by which a launched command joins the target.
#[raw_tracepoint]
pub fn on_exec_for_wall(context: RawTracePointContext) -> i32 {
    follow_from_now(Task(context.arg(0)), true);
    0
}

#[inline(always)]
fn follow_from_now(task: Task, is_running: bool) {
    if let Some(ids) = stranger::in_target(task)
        && let Some(mut slot) = Claim::take()
        && stranger::identify(&mut slot, task, ids, state::RUNNABLE)
    {
        let mark = Mark::new(bpf::now_ns(), is_running);
        if let Some(thread) = account::follow(task, &slot.sample.head.key, mark)
            && !is_running
        {
            thread.parent = current_ids().tid;
        }
    }
}

#[inline(always)]
fn note_throttling(task: Task, thread: &mut Thread) {
    if wants(want::RIVALS) {
        thread.is_throttled = scheduler::is_throttled(task).into();
    }
}

#[inline(always)]
fn leave(context: &RawTracePointContext, ids: Ids) {
    let task = Task(context.arg(1));
    let Some(mut slot) = Claim::take() else {
        return account::forget(task);
    };
    let is_preempted = context.arg::<u64>(0) as u8 != 0;
    let reason = if is_preempted {
        state::RUNNABLE
    } else {
        scheduler::reason(task)
    };
    let stacks = match reason {
        state::IDLE => Stacks::Neither,
        _ if wants(want::NO_STACKS) => Stacks::Neither,
        _ if wants(want::ONLY_LOCKS) && !cause::awaits_lock(task) => Stacks::Neither,
        _ => Stacks::Both,
    };
    let event = fresh(&WAIT_SETTINGS.event);
    if !sample::describe(context, &mut slot, ids, event, stacks) {
        account::strip(&mut slot.sample.head.key, reason);
    }
    let key = &mut slot.sample.head.key;
    key.detail = reason;
    let first_mark = || Mark::new(bpf::now_ns(), true);
    if let Some(thread) = account::find(task).or_else(|| account::follow(task, key, first_mark())) {
        (thread.key, thread.woken_ns) = (*key, 0);
        thread.runtime_ns = scheduler::runtime_ns(task);
        note_throttling(task, thread);
        stop_running(thread);
    }
}

#[inline(always)]
fn stop_running(thread: &mut Thread) {
    // A sweep reads the rest once it sees the mark, so that is written last.
    let now_ns = bpf::now_ns();
    thread.left_ns = now_ns;
    let before = Mark(bpf::swap(&mut thread.mark, Mark::new(now_ns, false).0));
    bpf::add(&mut thread.ran_ns, now_ns.saturating_sub(before.time_ns()));
}

/// The thread's mark has been moved from `before` to `now`.
#[inline(never)]
fn arrive(task: Task, thread: &mut Thread, before: Mark, now: Mark, has_rival: bool) {
    let to_ns = now.time_ns();
    let Some(mut slot) = Claim::take() else {
        thread.began_ns = to_ns;
        return;
    };
    if !before.is_running() {
        let stretch = Stretch {
            from_ns: before.time_ns(),
            to_ns,
            left_ns: thread.left_ns,
            woken_ns: thread.woken_ns,
            waker: if thread.woken_ns != 0 {
                thread.waker
            } else {
                0
            },
            rival: if has_rival {
                cause::rival(&mut slot, thread)
            } else {
                0
            },
        };
        slot.sample.head.key = thread.key;
        match wants(want::TURNS) {
            true => account::send_turn(&mut slot, thread, &stretch, false),
            false => account::count_wait(&mut slot, &stretch),
        }
    }
    (thread.began_ns, thread.waker, thread.parent) = (to_ns, 0, 0);
    if !scheduler::is_on_watched_cpu(task) {
        slot.sample.head.key = thread.key;
        account::count_running(&mut slot, thread);
        account::forget(task);
    }
}

/// The thread has ended, or has left the target.
#[inline(never)]
fn retire(task: Task, thread: &mut Thread) {
    stop_running(thread);
    if let Some(mut slot) = Claim::take() {
        slot.sample.head.key = thread.key;
        slot.sample.head.key.comm = scheduler::comm(task);
        if wants(want::TURNS) {
            account::strip(&mut slot.sample.head.key, state::RUNNABLE);
            let ends_process = syscall::number(task.user_registers()) == syscall::EXIT_GROUP;
            account::send_turn(
                &mut slot,
                thread,
                &Stretch::empty(thread.left_ns),
                ends_process,
            );
        }
        account::count_running(&mut slot, thread);
    }
    account::forget(task);
}
