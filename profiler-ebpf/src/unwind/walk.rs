//! Walking the current thread's user stack.

use bytemuck::Contiguous;
use profiler_common::{
    arch::{registers::PT_REGS_BYTES, rule::Rule, step::Cursor},
    bounded::{Flow, element, opaque, repeat},
    frame::{End, Frame, MAX_USER_FRAMES, NO_CODE, mix},
    layout::Member,
    records::Mapping,
    runtime::Origin,
    walk::{Walk, next_frame},
};

use super::{mappings, table, uprobes, vma};
use crate::{
    bpf::{self, fresh},
    kernel::{Typed, read_into},
    maps::SETTINGS,
    runtime::{self, generated},
    slot::{Doubt, Slot},
    task,
};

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
    if cursor.registers.ip() == 0 && cursor.registers.sp() == 0 {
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
    runtime::begin(slot);
    true
}

/// Fills `slot.user_stack`, with the hash of its frames as its id. Fails as [`begin`] does.
/// An old kernel leaves the whole walk to userspace.
#[inline(always)]
pub fn user_stack<const LEAN: bool>(slot: &mut Slot) -> bool {
    let task = task::current_typed();
    if !begin(slot, task) {
        return false;
    }
    // In the last moments of `execve`, the old program's registers point into the new one's memory.
    if slot.resume.cursor.registers.is_in_exec() && !is_leaf_mapped(slot) {
        return false;
    }
    uprobes::undo_trap(slot, task);
    if bpf::IS_BASIC {
        slot.user_stack.head.end = match slot.resume.cursor.registers.is_64_bit() {
            true => End::Unfinished as u32,
            false => End::Not64Bit as u32,
        };
        return true;
    }
    slot.doubt.code = NO_CODE;
    // The tables and the step are for 64-bit code, so of any other only the leaf is taken.
    let depth = if slot.resume.cursor.registers.is_64_bit() {
        MAX_USER_FRAMES as u32
    } else {
        1
    };
    {
        let slot = &mut *slot;
        repeat(depth, move |_| {
            uprobes::see_through(slot);
            match next_frame(&mut Walking::<LEAN>(slot)) {
                Ok(()) => plain_frames(slot),
                Err(end) => {
                    slot.user_stack.head.end = end as u32;
                    Flow::Break
                }
            }
        });
    }
    if !slot.resume.cursor.registers.is_64_bit() {
        slot.user_stack.head.end = End::Not64Bit as u32;
    } else if slot.resume.wants_root != 0 && slot.user_stack.head.end == End::TooDeep as u32 {
        slot.user_stack.head.end = End::Unfinished as u32;
    } else if slot.doubt.code != NO_CODE {
        ask_for_search(slot);
    }
    true
}

#[inline(always)]
fn is_leaf_mapped(slot: &mut Slot) -> bool {
    vma::find(slot, slot.mappings.mm, slot.resume.cursor.address());
    slot.search.vma != 0
}

/// If the walk went astray after generated code, userspace looks for that code's caller. Where it
/// has given that up, it loads a table for the code, which otherwise has none.
#[inline(never)]
fn ask_for_search(slot: &mut Slot) {
    if End::from_integer(slot.user_stack.head.end).is_some_and(End::is_astray)
        && uses_tables(slot)
        && !table::has_page(Frame::new(slot.doubt.code, 0))
    {
        slot.resume.cursor.go_back_to(&slot.doubt.cursor);
        slot.runtime.stack.head.stack.frames = slot.doubt.runtime_frames;
        let head = &mut slot.user_stack.head;
        (head.frames, head.end) = (slot.doubt.frames, End::Unfinished as u32);
    }
}

struct Walking<'a, const LEAN: bool>(&'a mut Slot);

impl<const LEAN: bool> Walk for Walking<'_, LEAN> {
    #[inline(always)]
    fn cursor(&self) -> &Cursor {
        &self.0.resume.cursor
    }

    #[inline(always)]
    fn rule(&mut self) -> &mut Rule {
        &mut self.0.rule
    }

    #[inline(always)]
    fn mapping(&mut self, address: u64) -> Result<Option<&Mapping>, End> {
        if self.0.mappings.current.contains(address) || mappings::select(self.0, address) {
            Ok(Some(&self.0.mappings.current))
        } else if self.0.has_failed != 0 {
            Err(End::RingFull)
        } else {
            Ok(None)
        }
    }

    #[inline(always)]
    fn look_up(&mut self, frame: Frame) -> Result<(), End> {
        self.0.rule = match uses_tables(self.0) {
            true => table::rule(frame).ok_or(End::Unfinished)?,
            false => Rule::NO_DATA,
        };
        Ok(())
    }

    #[inline(always)]
    fn meet_generated(&mut self) -> Result<bool, End> {
        Ok(generated::has_walker(self.0).ok_or(End::Unfinished)?
            && generated::may_own::<LEAN>(self.0))
    }

    #[inline(always)]
    fn doubt(&mut self, frame: Frame) {
        self.0.doubt = Doubt {
            cursor: self.0.resume.cursor.bookmark(),
            code: frame.code(),
            frames: self.0.user_stack.head.frames,
            runtime_frames: self.0.runtime.stack.head.stack.frames,
        };
    }

    #[inline(always)]
    fn push(&mut self, frame: Frame) {
        push(self.0, frame, self.0.resume.cursor.place());
    }

    #[inline(always)]
    fn step_in_runtime(&mut self, origin: Origin) -> Option<Result<(), End>> {
        generated::step::<LEAN>(self.0, origin)
    }

    #[inline(always)]
    fn step_by_rule(&mut self) -> Result<(), End> {
        self.0.resume.cursor.step(&self.0.rule, &mut self.0.window)
    }
}

/// Takes the frames that need nothing new: no mapping, rule or page of stack. Deep stacks consist
/// of them, and this spares each a turn of `bpf_loop`. Inlined, it would add to the stack that a
/// runtime's step runs on.
#[inline(never)]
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
    let Some(mut cache) = table::Cache::of(slot.mappings.current.first.code()) else {
        return Flow::Continue;
    };
    for _ in 0..opaque(AT_ONCE) {
        let (cursor, mapping) = (&mut slot.resume.cursor, &slot.mappings.current);
        let (frame, sp) = (mapping.frame(cursor.address()), cursor.place());
        if !mapping.contains(cursor.address())
            || !cache.rule(frame).is_some_and(|rule| {
                cursor.step_plainly(rule, |address| slot.window.held_word(address))
            })
        {
            break;
        }
        push(slot, frame, sp);
    }
    Flow::Continue
}

/// A runtime's walker needs them even if only frame pointers are asked for.
#[inline(always)]
fn uses_tables(slot: &mut Slot) -> bool {
    slot.resume.cursor.registers.is_64_bit()
        && (fresh(&SETTINGS.frame_pointers_only) == 0 || generated::has_walker(slot) == Some(true))
}

#[inline(always)]
fn push(slot: &mut Slot, frame: Frame, sp: u64) {
    let stack = &mut slot.user_stack;
    *element(&mut slot.stack_pointers.tail, stack.head.frames.into()) = sp as u32;
    *element(&mut stack.tail, stack.head.frames.into()) = frame.0;
    stack.head.frames += 1;
    stack.head.id = mix(stack.head.id, frame.0);
}
