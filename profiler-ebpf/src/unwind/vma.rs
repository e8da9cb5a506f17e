//! Finding an address in a process's own tree of mappings.
//!
//! Reading the tree at the moment of the sample leaves nothing to go stale over exec, `dlclose` or
//! pid reuse. `bpf_find_vma` would do the same, but works only once per interrupt.
//!
//! No lock is held, so another thread can change the tree under us. Callers check that what they
//! found belongs to the process and holds the address.

use profiler_common::{
    bounded::{Flow, element, opaque},
    layout::Member,
};

use crate::{
    kernel::{get, has, offset, read_into},
    slot::{Search, Slot, turns},
};

const MAX_DEPTH: u32 = 32;

#[inline(never)]
pub fn find(slot: &mut Slot, mm: u64, address: u64) {
    let search = &mut slot.search;
    (search.address, search.vma, search.last) = (address, 0, u64::MAX);
    search.next = get(mm, Member::MmTreeRoot);
    // RHEL 9.3 and 9.4 have maple trees, but not yet for mappings.
    if !has(Member::VmaTreeNode) {
        turns!(next_maple_node, slot, MAX_DEPTH, |_| descend_maple_tree(
            &mut slot.search
        ));
    } else {
        turns!(next_node, slot, MAX_DEPTH, |_| descend_red_black_tree(
            &mut slot.search
        ));
    }
}

/// Since Linux 6.1; see `include/linux/maple_tree.h`. A node is a parent pointer, then pivots, then
/// one more slot than pivots. Slot N covers addresses up to pivot N, inclusive. A pointer to a node
/// has the node's type in bits 3 to 6.
#[inline(always)]
fn descend_maple_tree(search: &mut Search) -> Flow {
    const LEAF: u64 = 1;
    const RANGE: u64 = 2;
    const RANGE_WITH_GAPS: u64 = 3;

    let node_type = search.next >> 3 & 15;
    let first_slot = match node_type {
        LEAF | RANGE => offset(Member::MapleRangeSlots) / 8,
        RANGE_WITH_GAPS => offset(Member::MapleGapRangeSlots) / 8,
        _ => return Flow::Break,
    };
    if !read_into(
        bytemuck::bytes_of_mut(&mut search.node),
        search.next & !0xff,
    ) {
        return Flow::Break;
    }
    // Counted without branches, each of which would be another path for the verifier. User
    // addresses are below 2^63, so a difference's sign bit compares them.
    let (mut below, mut is_below) = (0, 1);
    for pivot in 1..16 {
        let value = search.node[pivot as usize];
        is_below &=
            (value.wrapping_sub(search.address) & !value & pivot_exists(pivot, first_slot)) >> 63;
        below += opaque(is_below);
    }
    if below + 1 < first_slot {
        search.last = *element(&mut search.node, below + 1);
    }
    search.next = *element(&mut search.node, first_slot + below);
    if node_type != LEAF {
        return Flow::Continue;
    }
    search.vma = search.next;
    Flow::Break
}

/// Negative if the node's word `pivot` is a pivot.
#[inline(always)]
fn pivot_exists(pivot: u64, first_slot: u64) -> u64 {
    pivot.wrapping_sub(first_slot)
}

/// Before Linux 6.1.
#[inline(always)]
fn descend_red_black_tree(search: &mut Search) -> Flow {
    if search.next == 0 {
        return Flow::Break;
    }
    let vma = search.next - offset(Member::VmaTreeNode);
    let (start, end): (u64, u64) = (get(vma, Member::VmaStart), get(vma, Member::VmaEnd));
    if search.address < start {
        (search.last, search.next) = (start - 1, get(search.next, Member::RedBlackLeft));
    } else if search.address >= end {
        search.next = get(search.next, Member::RedBlackRight);
    } else {
        (search.vma, search.last) = (vma, end - 1);
        return Flow::Break;
    }
    Flow::Continue
}
