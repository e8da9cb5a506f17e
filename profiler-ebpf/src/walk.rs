//! Walking the current thread's user stack.

use bytemuck::Contiguous;
use profiler_common::{
    arch::{
        PAGE_BYTES, PT_REGS_BYTES, RED_ZONE_BYTES,
        register::{IP, SP},
    },
    frame::{CodeId, Frame, MAX_USER_FRAMES, NO_CODE, mix},
    layout::Member,
    records::{KEPT_PAGES, Word},
    rule::Rule,
    step::{Bookmark, End, Memory},
};

use crate::{
    bpf::{Flow, element, fresh, opaque, repeat},
    kernel::{Typed, read_into, read_user, read_user_into},
    mappings,
    maps::{PAGES, SETTINGS, value},
    slot::{Slot, Tailed},
    table, task, uprobes,
};

/// The part of the stack that was read last. One read serves every frame in the same page.
#[repr(C)]
pub struct Window {
    pub page: Tailed<Word, u64, { PAGE_BYTES as usize / 8 }>,
    start: u64,
    length: u64,
    /// Above the main thread's first frame are only its arguments and environment.
    first_sp: u64,
    /// Where a copy for userspace, which borrows `page`, ends.
    pub copy_end: u64,
    /// The digest of `page`, and of each page that userspace keeps for this slot.
    pub digest: u64,
    pub sent_pages: [u64; KEPT_PAGES],
}

/// The last frame of generated code that the walk came to. Its frame pointer may be none.
#[repr(C)]
pub struct Doubt {
    cursor: Bookmark,
    /// [`NO_CODE`] if there was no such frame.
    code: CodeId,
    frames: u32,
}

/// Sets the slot to walk `task`. Fails if the thread has no user side: it is the kernel's own, or
/// its program is gone in `exit` or `execve`.
#[inline(always)]
pub fn begin(slot: &mut Slot, task: Typed) -> bool {
    // `execve` sets `start_code` at its very end. Until then the registers are the old program's.
    let mm = task.follow(Member::TaskMm);
    let Some(mm) = mm.filter(|mm| mm.get::<u64>(Member::MmStartCode) != 0) else {
        return false;
    };
    let cursor = &mut slot.resume.cursor;
    read_into(
        &mut bytemuck::bytes_of_mut(&mut cursor.registers)[..PT_REGS_BYTES],
        task::registers(task) as u64,
    );
    // Workers such as io_uring's share a process's memory, but never leave the kernel.
    if cursor.registers.get(IP) == 0 && cursor.registers.get(SP) == 0 {
        return false;
    }
    cursor.first_sp = mm.get(Member::MmStartStack);
    slot.window.first_sp = cursor.first_sp;
    cursor.begin();
    mappings::enter(slot, task, mm);
    slot.uprobe_page = uprobes::page(mm);
    (slot.window.length, slot.has_failed) = (0, 0);

    let head = &mut slot.user_stack.head;
    (head.id, head.frames, head.end) = (slot.epoch, 0, End::TooDeep as u32);
    true
}

/// Fills `slot.user_stack`, with the hash of its frames as its id. Fails as [`begin`] does.
#[inline(always)]
pub fn user_stack(slot: &mut Slot) -> bool {
    let task = task::current_typed();
    if !begin(slot, task) {
        return false;
    }
    uprobes::undo_trap(slot, task);
    slot.doubt.code = NO_CODE;
    // The tables and the step are for 64-bit code, so of any other only the leaf is taken.
    let depth = if slot.resume.cursor.registers.is_64_bit() {
        MAX_USER_FRAMES as u32
    } else {
        1
    };
    {
        let slot = &mut *slot;
        repeat(depth, move |_| match next_frame(slot) {
            Ok(()) => plain_frames(slot),
            Err(end) => {
                slot.user_stack.head.end = end as u32;
                Flow::Break
            }
        });
    }
    if !slot.resume.cursor.registers.is_64_bit() {
        slot.user_stack.head.end = End::Not64Bit as u32;
    } else if slot.doubt.code != NO_CODE {
        ask_for_search(slot);
    }
    // In the last moments of `execve`, the old program's registers point into the new one's memory.
    Frame(slot.user_stack.tail[0]).code() != NO_CODE
        || slot.user_stack.head.frames == 0
        || !slot.resume.cursor.registers.is_in_exec()
}

/// If the walk went astray after generated code, userspace looks for that code's caller. Where it
/// has given that up, it loads a table for the code, which otherwise has none.
#[inline(never)]
fn ask_for_search(slot: &mut Slot) {
    if End::from_integer(slot.user_stack.head.end).is_some_and(End::is_astray)
        && uses_tables(slot)
        && value(&PAGES, &Frame::new(slot.doubt.code, 0).page()).is_none()
    {
        slot.resume.cursor.go_back_to(&slot.doubt.cursor);
        let head = &mut slot.user_stack.head;
        (head.frames, head.end) = (slot.doubt.frames, End::Unfinished as u32);
    }
}

#[inline(always)]
fn next_frame(slot: &mut Slot) -> Result<(), End> {
    uprobes::see_through(slot);
    let address = slot.resume.cursor.address();
    if slot.mappings.current.contains(address) || mappings::select(slot, address) {
        let frame = slot.mappings.current.frame(address);
        if slot.mappings.current.has_table == 0 {
            slot.rule = Rule::GENERATED;
            slot.doubt = Doubt {
                cursor: slot.resume.cursor.bookmark(),
                code: frame.code(),
                frames: slot.user_stack.head.frames,
            };
        } else if !uses_tables(slot) {
            slot.rule = Rule::NO_DATA;
        } else {
            slot.rule = *table::rule(frame).ok_or(End::Unfinished)?;
        }
        push(slot, frame, slot.resume.cursor.registers.get(SP));
    } else if slot.has_failed != 0 {
        return Err(End::RingFull);
    } else if slot.resume.cursor.is_interrupted() {
        // A call through a bad pointer: its caller is what a crash's reader wants to know.
        slot.rule = Rule::AT_ENTRY;
        push(
            slot,
            Frame::new(NO_CODE, address),
            slot.resume.cursor.registers.get(SP),
        );
    } else {
        return Err(slot.resume.cursor.end_outside_code());
    }
    slot.resume.cursor.step(&slot.rule, &mut slot.window)
}

/// Takes the frames that need nothing new: no mapping, rule or page of stack. Deep stacks consist
/// of them, and this spares each a turn of `bpf_loop`.
#[inline(always)]
fn plain_frames(slot: &mut Slot) -> Flow {
    const AT_ONCE: u64 = 8;
    let frames = slot.user_stack.head.frames as usize;
    if frames + AT_ONCE as usize >= MAX_USER_FRAMES {
        return if frames < MAX_USER_FRAMES {
            Flow::Continue
        } else {
            Flow::Break
        };
    }
    for _ in 0..opaque(AT_ONCE) {
        let (cursor, mapping) = (&mut slot.resume.cursor, &slot.mappings.current);
        let (frame, sp) = (mapping.frame(cursor.address()), cursor.registers.get(SP));
        if !mapping.contains(cursor.address())
            || !table::cached_rule(frame).is_some_and(|rule| {
                cursor.step_plainly(rule, |address| slot.window.held_word(address))
            })
        {
            break;
        }
        push(slot, frame, sp);
    }
    Flow::Continue
}

#[inline(always)]
fn uses_tables(slot: &Slot) -> bool {
    fresh(&SETTINGS.frame_pointers_only) == 0 && slot.resume.cursor.registers.is_64_bit()
}

#[inline(always)]
fn push(slot: &mut Slot, frame: Frame, sp: u64) {
    let stack = &mut slot.user_stack;
    slot.python.note_native_frame(stack.head.frames, sp);
    *element(&mut stack.tail, stack.head.frames.into()) = frame.0;
    stack.head.frames += 1;
    stack.head.id = mix(stack.head.id, frame.0);
}

impl Memory for Window {
    #[inline(always)]
    fn stack_word(&mut self, address: u64) -> Option<u64> {
        if address & 7 != 0
            || (address.wrapping_sub(self.start) >= self.length && !self.move_to(address))
        {
            return None;
        }
        Some(*element(&mut self.page.tail, address / 8))
    }

    #[inline(always)]
    fn code_word(&mut self, address: u64) -> u64 {
        read_user(address)
    }
}

impl Window {
    #[inline(always)]
    fn held_word(&mut self, address: u64) -> Option<u64> {
        let is_held = address & 7 == 0 && address.wrapping_sub(self.start) < self.length;
        is_held.then(|| *element(&mut self.page.tail, address / 8))
    }

    /// Reads from just below `address`, where saved registers are, to the end of its page or stack.
    #[inline(never)]
    fn move_to(&mut self, address: u64) -> bool {
        let within = (address % PAGE_BYTES).saturating_sub(RED_ZONE_BYTES);
        let within = opaque(within) % PAGE_BYTES;
        self.start = address - address % PAGE_BYTES + within;
        let mut length = PAGE_BYTES - within;
        if self.first_sp > address {
            length = length.min(self.first_sp - self.start);
        }
        let length = opaque(length);
        let page = bytemuck::bytes_of_mut(&mut self.page.tail);
        let is_read = length <= PAGE_BYTES
            && (page.get_mut(within as usize..(within + length) as usize))
                .is_some_and(|bytes| read_user_into(bytes, self.start));
        self.length = if is_read { length } else { 0 };
        is_read
    }
}
