//! Uprobes and kernel functions as events.

use aya_ebpf::{
    EbpfContext,
    macros::{fentry, kprobe, uprobe},
    programs::{FEntryContext, ProbeContext},
};

use super::tracepoint::{due, stacks};
use crate::{
    bpf,
    sample::{self, Stacks},
};

#[uprobe]
pub fn on_uprobe(context: ProbeContext) -> u32 {
    entered(&context, Stacks::User);
    0
}

#[kprobe]
pub fn on_kprobe(context: ProbeContext) -> u32 {
    entered(&context, Stacks::Both);
    0
}

#[fentry]
pub fn on_fentry(context: FEntryContext) -> u32 {
    entered(&context, Stacks::Both);
    0
}

#[inline(always)]
fn entered(context: &impl EbpfContext, all: Stacks) {
    let event = bpf::cookie(context).event();
    if let Some((ids, watch)) = due(event) {
        sample::take(context, ids, event, watch.period, stacks(watch, all));
    }
}
