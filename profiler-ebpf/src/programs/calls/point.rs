//! Learning which probed instruction was hit.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, pt_regs},
    macros::map,
    maps::HashMap,
    programs::ProbeContext,
};
use profiler_common::{
    calls::point::{Point, PointKey, PointSettings, REHEARSAL},
    layout::Member,
};

use crate::{
    bpf::{self, fresh},
    kernel::{get, read},
    maps::{CONTROL, entry, value},
    target,
    task::{Ids, Task, current_ids},
};

#[unsafe(no_mangle)]
static POINT_SETTINGS: PointSettings = bytemuck::zeroed();

#[map]
static POINTS: HashMap<PointKey, Point> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

pub struct Hit {
    pub point: Point,
    /// Where the return address is.
    pub slot: u64,
}

/// The current thread's ids, if its hits count now. The cookie's parameter numbers the object.
#[inline(always)]
pub fn watched(context: &ProbeContext) -> Option<Ids> {
    if bpf::cookie(context).parameter() == REHEARSAL {
        return Some(current_ids());
    }
    target::current_except_us().filter(|_| is_running())
}

#[inline(always)]
pub fn is_running() -> bool {
    entry(&CONTROL, 0).is_some_and(|control| fresh(&control.is_running) != 0)
}

/// Unlike the id in [`Ids`], it is unique even outside our pid namespace.
#[inline(always)]
pub fn thread_number() -> u32 {
    aya_ebpf::helpers::bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
pub fn registers(context: &ProbeContext) -> &pt_regs {
    // SAFETY: the context of a uprobe's program is the thread's registers.
    unsafe { &*context.regs }
}

impl Hit {
    /// All of an object's probes share a cookie, since each attachment takes the kernel tens of
    /// milliseconds to undo. But while it runs one, it points `utask->vaddr` at its description.
    #[inline(always)]
    pub fn find(context: &ProbeContext) -> Option<Self> {
        let member = |address: u64, offset: &u32| read::<u64>(address + u64::from(fresh(offset)));
        let dispatch = get(
            get(Task::current().0, Member::TaskUprobes),
            Member::UprobeAddress,
        );
        let probe = member(dispatch, &POINT_SETTINGS.dispatched_probe);
        let key = PointKey {
            object: bpf::cookie(context).parameter().into(),
            offset: member(probe, &POINT_SETTINGS.probe_offset),
        };
        let point = *value(&POINTS, &key)?;
        let slot = registers(context).rsp + u64::from(point.depth);
        Some(Self { point, slot })
    }

    #[inline(always)]
    pub fn has(&self, action: u32) -> bool {
        self.point.actions & action != 0
    }
}
