//! Telling userspace of an interpreter that starts, so that it is known by the first sample.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use profiler_common::{
    frame::mix,
    layout::Member,
    records::{Header, Kind, Word},
};

use crate::{
    bpf::fresh,
    kernel::{get, read},
    maps::{CONTROL, entry},
    ring::{self, Urgency},
    target,
    task::Task,
};

/// `sched_process_exec`.
#[raw_tracepoint]
pub fn on_exec_of_python(_context: RawTracePointContext) -> i32 {
    let file: u64 = get(get(Task::current().0, Member::TaskMm), Member::MmExecutable);
    let name: [u8; 8] = read(get(get(file, Member::FileDentry), Member::DentryName));
    if u64::from_le_bytes(name) << 16 == u64::from_le_bytes(*b"\0\0python")
        && let Some(ids) = target::current()
        && let Some(control) = entry(&CONTROL, 0)
    {
        let record = Word {
            header: Header {
                kind: Kind::PythonStart as u32,
                slot: 0,
            },
            value: ids.pid.into(),
        };
        let inode: u64 = get(file, Member::FileInode);
        let program = mix(
            mix(inode, get(inode, Member::InodeNumber)),
            get(inode, Member::InodeSeconds),
        );
        ring::once(mix(program, fresh(&control.epoch)), || {
            ring::send(&record, Urgency::Now)
        });
    }
    0
}
