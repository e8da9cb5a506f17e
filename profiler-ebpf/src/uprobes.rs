//! Seeing through uprobes, ours or anybody's.
//!
//! A return probe replaces a return address with that of a trampoline, and a probed instruction
//! runs from a copy. Both are in one page that the kernel adds to the process.

use profiler_common::{
    arch::{
        PAGE_BYTES,
        register::{IP, SP},
    },
    layout::Member,
    records::{Kind, Word},
};

use crate::{
    bpf::{Flow, repeat},
    kernel::{get, has},
    ring::{self, Urgency},
    slot::{Slot, Tailed},
};

/// `MAX_URETPROBE_DEPTH`.
const MAX_RETURNS: u32 = 64;

/// The address of that page, or 0.
#[inline(always)]
pub fn page(mm: u64) -> u64 {
    if !has(Member::MmUprobeArea) {
        return 0;
    }
    match get(mm, Member::MmUprobeArea) {
        0 => 0,
        area => get(area, Member::UprobeAreaAddress),
    }
}

/// If the walk has come to that page, moves it to where the program really is.
#[inline(always)]
pub fn see_through(slot: &mut Slot) {
    if slot
        .resume
        .cursor
        .registers
        .get(IP)
        .wrapping_sub(slot.uprobe_page)
        < PAGE_BYTES
        && slot.uprobe_page != 0
    {
        restore_address(slot);
    }
}

#[inline(never)]
fn restore_address(slot: &mut Slot) {
    /// The trampoline is at the page's start, and pushes up to three registers.
    const TRAMPOLINE_BYTES: u64 = 128;

    let state: u64 = get(slot.mappings.task, Member::TaskUprobes);
    let registers = &mut slot.resume.cursor.registers;
    if registers.get(IP) - slot.uprobe_page >= TRAMPOLINE_BYTES {
        registers.set(IP, get(state, Member::UprobeAddress));
        return;
    }
    slot.position = get(state, Member::UprobeReturns);
    repeat(MAX_RETURNS, move |_| {
        let (pending, registers) = (slot.position, &mut slot.resume.cursor.registers);
        if pending == 0 {
            return Flow::Break;
        }
        // They are listed innermost first. Any below the stack pointer have been left by `longjmp`.
        let caller_sp = get::<u64>(pending, Member::ReturnSlot) + 8;
        if caller_sp < registers.get(SP) {
            slot.position = get(pending, Member::ReturnNext);
            return Flow::Continue;
        }
        registers.set(IP, get(pending, Member::ReturnAddress));
        registers.set(SP, caller_sp);
        Flow::Break
    });
}

/// Sends the true return addresses, to be written over a copied stack.
#[inline(always)]
pub fn send_return_addresses(slot: &mut Slot) {
    if slot.uprobe_page == 0 {
        return;
    }
    slot.position = get(
        get(slot.mappings.task, Member::TaskUprobes),
        Member::UprobeReturns,
    );
    repeat(MAX_RETURNS, move |_| {
        let pending = slot.position;
        if pending == 0 {
            return Flow::Break;
        }
        let head = Word {
            header: slot.header(Kind::StackBytes),
            value: get(pending, Member::ReturnSlot),
        };
        let address: u64 = get(pending, Member::ReturnAddress);
        if !ring::send(
            &Tailed {
                head,
                tail: [address],
            },
            Urgency::Later,
        ) {
            slot.has_failed = 1;
        }
        slot.position = get(pending, Member::ReturnNext);
        Flow::Continue
    });
}
