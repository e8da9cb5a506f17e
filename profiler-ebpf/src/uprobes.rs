//! Seeing through uprobes, ours or anybody's.
//!
//! A return probe replaces a return address with that of a trampoline, and a probed instruction
//! runs from a copy. Both are in one page that the kernel adds to the process.

use profiler_common::{
    arch::{
        PAGE_BYTES,
        register::{AX, BP, BX, CX, IP, SP},
    },
    layout::Member,
    records::{Kind, Word},
};

use crate::{
    bpf::{Flow, repeat},
    kernel::{Typed, get, has, read_user},
    ring::{self, Urgency},
    slot::{Slot, Tailed},
    task,
};

/// `MAX_URETPROBE_DEPTH`.
const MAX_RETURNS: u32 = 64;
/// `UPROBE_XOL_SLOT_BYTES`. The trampoline takes the place of the first copy.
const COPY_BYTES: u64 = 128;
/// An offset in the trampoline.
const AFTER_SYSTEM_CALL: u64 = 13;

/// The address of that page, or 0.
#[inline(always)]
pub fn page(mm: Typed) -> u64 {
    if !has(Member::MmUprobeArea) {
        return 0;
    }
    let area = mm.follow(Member::MmUprobeArea);
    area.map_or(0, |area| area.get(Member::UprobeAreaAddress))
}

#[inline(always)]
pub fn current_page() -> u64 {
    task::current_typed().follow(Member::TaskMm).map_or(0, page)
}

/// Moves a thread that has just trapped on a probe back to the probed instruction.
///
/// Until the kernel has found the probe, the thread is one byte on, as if a `push` or `ret` had run.
#[inline(always)]
pub fn undo_trap(slot: &mut Slot, task: Typed) {
    if has(Member::TaskUprobes) && task.follow(Member::TaskUprobes).is_some() {
        step_back(slot);
    }
}

#[inline(never)]
fn step_back(slot: &mut Slot) {
    const INT3: u8 = 0xcc;
    /// Linkers pad up to a function's start with the same byte.
    const FUNCTION_ALIGNMENT: u64 = 16;

    let registers = &mut slot.resume.cursor.registers;
    let ip = registers.get(IP);
    let [before, at]: [u8; 2] = read_user(ip - 1);
    if before != INT3 || at == INT3 || ip.is_multiple_of(FUNCTION_ALIGNMENT) {
        return;
    }
    let top: u64 = read_user(registers.get(SP));
    let is_on_top = |register| registers.get(register) == top;
    if !(is_on_top(BP) || is_on_top(BX) || is_on_top(AX) || is_on_top(CX)) {
        registers.set(IP, ip - 1);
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
    let state: u64 = get(slot.mappings.task, Member::TaskUprobes);
    let registers = &mut slot.resume.cursor.registers;
    let offset = registers.get(IP) - slot.uprobe_page;
    if offset >= COPY_BYTES {
        // Once the copy has run, the stack is as the next instruction finds it.
        let original: u64 = get(state, Member::UprobeAddress);
        registers.set(IP, original + offset % COPY_BYTES);
        return;
    }
    slot.position = get(state, Member::UprobeReturns);
    repeat(MAX_RETURNS, move |_| {
        let (pending, registers) = (slot.position, &mut slot.resume.cursor.registers);
        let (offset, sp) = (registers.get(IP) - slot.uprobe_page, registers.get(SP));
        let caller_sp = get::<u64>(pending, Member::ReturnSlot) + 8;
        // They are listed innermost first. Any below the stack pointer have been left by `longjmp`.
        if pending != 0 && caller_sp < sp {
            slot.position = get(pending, Member::ReturnNext);
            return Flow::Continue;
        }
        // Otherwise the kernel is just adding or removing ours, and another's would skip a frame.
        let own_sp = sp + pushed_by_trampoline(offset);
        if pending != 0 && caller_sp <= own_sp {
            registers.set(IP, get(pending, Member::ReturnAddress));
            registers.set(SP, caller_sp);
        } else if offset >= AFTER_SYSTEM_CALL {
            registers.set(IP, read_user(own_sp - 8));
            registers.set(SP, own_sp);
        }
        Flow::Break
    });
}

/// From Linux 6.11 the trampoline pushes three registers, makes a system call that puts the true
/// address in the place of the first, pops the others and returns (`uretprobe_trampoline_entry`).
#[inline(always)]
fn pushed_by_trampoline(offset: u64) -> u64 {
    match offset {
        0 => 0,
        1 | 16 => 8,
        2 | 15 => 16,
        _ => 24,
    }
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
        slot.mappings.wanted.add(address);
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
