//! Handing an unfinished walk to userspace, with a copy of the rest of the stack.

use profiler_common::{
    arch::{PAGE_BYTES, RED_ZONE_BYTES, register::SP},
    records::{Kind, MAX_COPY_BYTES, Word},
};

use crate::{
    bpf::{Flow, opaque, repeat},
    kernel::read_user_into,
    mappings,
    ring::{self, Urgency},
    slot::Slot,
    uprobes, vma,
};

/// The memory of the slot's process. A function would do, but the kernel refuses the BTF of one.
pub trait UserMemory: Copy {
    fn read_into(self, bytes: &mut [u8], address: u64) -> bool;
}

#[derive(Clone, Copy)]
pub struct CurrentProcess;

impl UserMemory for CurrentProcess {
    #[inline(always)]
    fn read_into(self, bytes: &mut [u8], address: u64) -> bool {
        read_user_into(bytes, address)
    }
}

/// Fails if the ring has no room.
#[inline(never)]
pub fn send_rest(slot: &mut Slot, memory: impl UserMemory) -> bool {
    let cursor = &slot.resume.cursor;
    let (sp, first_sp) = (cursor.registers.get(SP), cursor.first_sp);
    vma::find(&mut slot.search, slot.mappings.mm, sp);
    let start = sp.wrapping_sub(RED_ZONE_BYTES) & !7;
    let mut end = slot.search.last.wrapping_add(1);
    // Above the main thread's first frame are only its arguments and environment.
    if first_sp >= sp && first_sp < end {
        end = first_sp;
    }
    let bytes = end.wrapping_sub(start).min(MAX_COPY_BYTES);
    slot.resume.header = slot.header(Kind::Resume);
    if !ring::has_room_for(bytes)
        || !mappings::send_all(slot)
        || !ring::send(&slot.resume, Urgency::Later)
    {
        return false;
    }
    (slot.position, slot.has_failed) = (start, 0);
    slot.window.copy_end = start + bytes;
    {
        let slot = &mut *slot;
        repeat((MAX_COPY_BYTES / PAGE_BYTES) as u32 + 1, move |_| {
            send_page(slot, memory)
        });
    }
    uprobes::send_return_addresses(slot);
    slot.has_failed == 0
}

/// A page at a time, since one that was never touched cannot be read and holds nothing.
#[inline(always)]
fn send_page(slot: &mut Slot, memory: impl UserMemory) -> Flow {
    let start = slot.position;
    let end = ((start | (PAGE_BYTES - 1)) + 1).min(slot.window.copy_end);
    let length = opaque(end.wrapping_sub(start));
    if length == 0 || length > PAGE_BYTES {
        return Flow::Break;
    }
    slot.position = end;
    let header = slot.header(Kind::StackBytes);
    let record = &mut slot.window.page;
    record.head = Word {
        header,
        value: start,
    };
    let bytes = &mut bytemuck::bytes_of_mut(&mut record.tail)[..length as usize];
    if memory.read_into(bytes, start) && !ring::send_tailed(record, length / 8, Urgency::Later) {
        slot.has_failed = 1;
        return Flow::Break;
    }
    Flow::Continue
}
