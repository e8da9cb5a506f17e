//! Which tests each guest runs. A name that starts with `!` takes tests out.

use super::{ONLY_IN_VM, kernel::Kernel};

/// Enough to take every BPF program past the verifier and see it work.
const QUICK: &[&str] = &[
    ONLY_IN_VM,
    "!::vm::lockdown",
    "!guests::",
    "!loads_with_each_walker",
    "deep_recursion_has_its_exact_depth",
    "a_huge_frame_is_crossed",
    "the_profiler_works_inside_a_pid_namespace",
    "system_calls_are_named_under_their_caller",
    "a_deadlock_shows_both_lock_sites",
    "python_threads_that_were_already_blocked",
    "a_summary_counts_by_program",
    "a_fatal_signal_is_one_line",
    "fields_are_decoded_and_recorded",
    "stacks_are_shown_and_recorded",
    "a_32_bit_call_does_not_take",
    "a_running_process_is_probed_and_its_twin",
    "each_of_the_family_is_counted_once",
];

/// Stacks, signals, system calls, probes and three runtimes.
const QUICK_IF_FOREIGN: &[&str] = &[
    "guests::vm::stacks::",
    "signal_frames_lead_to",
    "a_fatal_signal_is_one_line",
    "stacks_are_shown_and_recorded",
    "a_running_process_is_probed_and_its_twin",
    "::go_that_c_calls",
    "guests::vm::runtimes::python",
    "guests::vm::runtimes::node",
];

/// The others only read profiles, so no kernel makes a difference to them.
const ALL: &[&str] = &["::", "!formats::", "!page::", "!views::"];

/// What Linux 5.10 can do.
const BASIC: &[&str] = &[
    "guests::vm::stacks::",
    "kernel::old::",
    "trace::signals::",
    "trace::syscalls::",
    "unwinding::frames::",
];

/// What the small kernel that we build has no code for.
const LACKING: &[&str] = &[
    "!fentry_stands_in",
    "!a_module_loaded_later",
    "!::vm::lockdown",
];

pub fn of(kernel: &Kernel, is_quick: bool) -> Vec<&'static str> {
    let set = match is_quick {
        _ if kernel.series == "5.10" => BASIC,
        true if kernel.arch.is_foreign() => QUICK_IF_FOREIGN,
        true => QUICK,
        false => ALL,
    };
    [
        set,
        if kernel.series == "6.12-64k" {
            LACKING
        } else {
            &[]
        },
    ]
    .concat()
}
