//! The executable mappings of the process being walked, as far as the walk has needed them.

use profiler_common::{
    arch::{PAGE_BYTES, PT_REGS_BYTES},
    frame::mix,
    layout::Member,
    records::{Kind, Mapping, MappingRecord, Word},
};

use crate::{
    bpf::{Flow, element, fresh, repeat},
    code,
    kernel::{Typed, get, has},
    ring::{self, Urgency},
    slot::Slot,
    vma,
};

const REMEMBERED: usize = 8;
/// A copied stack comes with all of a process's code if it has no more mappings than this. They
/// then serve every copy until they change. Otherwise it comes with those that it points into.
const FEW_MAPPINGS: u32 = 128;
/// A stack that points into more pages than this gets all mappings after all, up to the next limit.
const MAX_WANTED: usize = 1024;
const MAX_MAPPINGS_SENT: u32 = 2048;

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
    pub wanted: Wanted,
}

/// The words of a copied stack that may be addresses, one for each page.
#[repr(C)]
pub struct Wanted {
    /// 1 while they are being gathered.
    is_open: u64,
    count: u64,
    /// Differs for each copy, so that `seen` needs no clearing.
    salt: u64,
    seen: [u64; 256],
    addresses: [u64; MAX_WANTED],
}

impl Wanted {
    #[inline(always)]
    pub fn add(&mut self, address: u64) {
        /// The default of `vm.mmap_min_addr`, and the end of user memory with five-level paging.
        const LOWEST: u64 = 1 << 16;
        const END: u64 = 1 << 56;
        if address.wrapping_sub(LOWEST) >= END {
            return;
        }
        let page = address / PAGE_BYTES;
        let seen = element(&mut self.seen, page ^ page >> 8);
        if *seen == page ^ self.salt {
            return;
        }
        *seen = page ^ self.salt;
        if self.count < MAX_WANTED as u64 {
            *element(&mut self.addresses, self.count) = address;
        }
        self.count += 1;
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open != 0 && self.count <= MAX_WANTED as u64
    }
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

/// Starts on the mappings of a copied stack, with those that the registers point into.
#[inline(never)]
pub fn begin_copy(slot: &mut Slot) {
    let mappings = &mut slot.mappings;
    let wanted = &mut mappings.wanted;
    (wanted.is_open, wanted.count) = (0, 0);
    if mappings.sent_version == mappings.version
        || get::<u32>(mappings.mm, Member::MmMappings) <= FEW_MAPPINGS
    {
        return;
    }
    (wanted.is_open, wanted.salt) = (1, mix(wanted.salt, mappings.version));
    wanted.add(slot.resume.cursor.address());
    repeat((PT_REGS_BYTES / 8) as u32, move |register| {
        let value = slot.resume.cursor.registers.get(register as u8);
        slot.mappings.wanted.add(value);
        Flow::Continue
    });
}

/// Sends the executable mappings that the copy needs, so that userspace reads it against those of
/// its own moment.
#[inline(always)]
pub fn send_for_copy(slot: &mut Slot) -> bool {
    let mappings = &mut slot.mappings;
    if mappings.sent_version == mappings.version {
        return true;
    }
    let overflows = mappings.wanted.count > MAX_WANTED as u64;
    if overflows && get::<u32>(mappings.mm, Member::MmMappings) <= MAX_MAPPINGS_SENT {
        mappings.wanted.is_open = 0;
    }
    (mappings.sent_version, mappings.current.length) = (0, 0);
    let start = Word {
        value: mappings.wanted.is_open & u64::from(overflows),
        header: slot.header(Kind::Mappings),
    };
    if !ring::send(&start, Urgency::Later) {
        return false;
    }
    (slot.position, slot.has_failed) = (0, 0);
    {
        let slot = &mut *slot;
        // The gaps between mappings count too.
        repeat(2 * MAX_MAPPINGS_SENT + 1, move |turn| send_next(slot, turn));
    }
    if slot.has_failed != 0 {
        return false;
    }
    if slot.mappings.wanted.is_open == 0 {
        slot.mappings.sent_version = slot.mappings.version;
    }
    true
}

/// Both ways share one loop, so that the verifier checks `identify` once.
#[inline(always)]
fn send_next(slot: &mut Slot, turn: u32) -> Flow {
    let (wanted, turn) = (&mut slot.mappings.wanted, u64::from(turn));
    if wanted.is_open != 0 {
        if turn >= wanted.count.min(MAX_WANTED as u64) {
            return Flow::Break;
        }
        slot.position = *element(&mut wanted.addresses, turn);
    }
    let address = fresh(&slot.position);
    if slot.mappings.current.contains(address) {
        return Flow::Continue;
    }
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
    let has_more = slot.position > address || slot.mappings.wanted.is_open != 0;
    if has_more && slot.has_failed == 0 {
        Flow::Continue
    } else {
        Flow::Break
    }
}
