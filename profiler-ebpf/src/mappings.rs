//! The executable mappings of the process being walked, as far as the walk has needed them.

use profiler_common::{
    frame::mix,
    layout::Member,
    records::{Kind, Mapping, MappingRecord},
};

use crate::{
    bpf::{Flow, element, repeat},
    code,
    kernel::{Typed, has},
    ring::{self, Urgency},
    slot::Slot,
    vma,
};

const REMEMBERED: usize = 8;
/// Twice the default of `vm.max_map_count`, since gaps count too.
const MAX_TREE_ENTRIES: u32 = 1 << 17;

#[repr(C)]
pub struct Mappings {
    pub task: u64,
    pub mm: u64,
    /// Never reused, unlike a pid or the address of the `struct mm_struct`.
    pub mm_id: u64,
    /// Changes whenever what is remembered here may have.
    version: u64,
    /// The version that userspace has for this slot.
    sent_version: u64,
    pub current: Mapping,
    recent: [Mapping; REMEMBERED],
    next: u64,
}

/// Turns the slot to `task`'s address space.
#[inline(always)]
pub fn enter(slot: &mut Slot, task: Typed, mm: Typed) {
    let mappings = &mut slot.mappings;
    (mappings.task, mappings.mm, mappings.mm_id) =
        (task.0 as u64, mm.0 as u64, mm.get(Member::MmId));
    // Since Linux 6.4, every change to an address space is counted. Before, nothing is trusted
    // from one sample to the next.
    let changes = if has(Member::MmChanges) {
        mm.get::<u32>(Member::MmChanges).into()
    } else {
        mappings.version
    };
    let version = mix(
        mix(slot.epoch, mappings.mm_id),
        changes ^ slot.interpreters << 32,
    );
    if version != mappings.version {
        mappings.version = version;
        mappings.current.length = 0;
        for mapping in &mut mappings.recent {
            mapping.length = 0;
        }
    }
}

/// Makes the mapping that holds `address` the current one.
#[inline(never)]
pub fn select(slot: &mut Slot, address: u64) -> bool {
    let mappings = &mut slot.mappings;
    for index in 0..REMEMBERED {
        if mappings.recent[index].contains(address) {
            mappings.current = mappings.recent[index];
            return true;
        }
    }
    vma::find(&mut slot.search, mappings.mm, address);
    if !code::identify(slot, address) {
        return false;
    }
    let mappings = &mut slot.mappings;
    *element(&mut mappings.recent, mappings.next) = mappings.current;
    mappings.next += 1;
    true
}

/// Sends every executable mapping, so that userspace reads a copied stack against those of its
/// own moment.
#[inline(always)]
pub fn send_all(slot: &mut Slot) -> bool {
    if slot.mappings.sent_version == slot.mappings.version {
        return true;
    }
    slot.mappings.sent_version = 0;
    if !ring::send(&slot.header(Kind::Mappings), Urgency::Later) {
        return false;
    }
    (slot.position, slot.has_failed) = (0, 0);
    {
        let slot = &mut *slot;
        repeat(MAX_TREE_ENTRIES, move |_| send_next(slot));
    }
    if slot.has_failed != 0 {
        return false;
    }
    slot.mappings.sent_version = slot.mappings.version;
    true
}

#[inline(always)]
fn send_next(slot: &mut Slot) -> Flow {
    let address = slot.position;
    vma::find(&mut slot.search, slot.mappings.mm, address);
    slot.position = slot.search.last.wrapping_add(1);
    if slot.search.vma != 0 && code::identify(slot, address) {
        let mapping = slot.mappings.current;
        slot.position = mapping.start + mapping.length;
        if !ring::send(
            &MappingRecord {
                header: slot.header(Kind::Mapping),
                mapping,
            },
            Urgency::Later,
        ) {
            slot.has_failed = 1;
        }
    }
    if slot.position > address && slot.has_failed == 0 {
        Flow::Continue
    } else {
        Flow::Break
    }
}
