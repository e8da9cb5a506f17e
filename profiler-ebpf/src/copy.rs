//! Handing an unfinished walk to userspace, with a copy of the rest of the stack.

use profiler_common::{
    arch::{PAGE_BYTES, RED_ZONE_BYTES, register::SP, signal_frame},
    frame::mix,
    layout::Member,
    records::{Kind, MAX_COPY_BYTES, Word},
};

use crate::{
    bpf::{Flow, element, opaque, repeat},
    kernel::{get, read_user_into},
    mappings,
    ring::{self, Urgency},
    slot::Slot,
    uprobes, vma,
    walk::Window,
};

const VM_READ: u64 = 1;
const FAR_FROM_FIRST_STACK: u64 = 1 << 30;
const FIRST_FRAMES_BYTES: u64 = 8 << 10;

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
    let sp = slot.resume.cursor.registers.get(SP);
    slot.resume.header = slot.header(Kind::Resume);
    if !ring::has_room_for(0) || !ring::send(&slot.resume, Urgency::Later) {
        return false;
    }
    mappings::begin_copy(slot);
    slot.has_failed = 0;
    let alternate: u64 = get(slot.mappings.task, Member::TaskSignalStack);
    let alternate_end =
        alternate.wrapping_add(get(slot.mappings.task, Member::TaskSignalStackSize));
    let is_in_handler = sp >= alternate && sp < alternate_end;
    send_from(
        slot,
        sp,
        if is_in_handler {
            alternate_end
        } else {
            u64::MAX
        },
        memory,
    );
    if is_in_handler {
        find_interrupted_sp(slot, alternate, alternate_end, memory);
    } else {
        // A stack on the heap, as OCaml's, leads back to the first one.
        let (key, first_sp) = (&slot.sample.head.key, slot.resume.cursor.first_sp);
        let is_away = key.pid == key.tid && first_sp.wrapping_sub(sp) > FAR_FROM_FIRST_STACK;
        slot.position = if is_away {
            first_sp - FIRST_FRAMES_BYTES
        } else {
            0
        };
    }
    if slot.position != 0 {
        send_from(slot, slot.position, u64::MAX, memory);
    }
    uprobes::send_return_addresses(slot);
    slot.has_failed == 0 && mappings::send_for_copy(slot)
}

/// Sends the stack from `sp` to `limit`, or to its top.
#[inline(never)]
fn send_from(slot: &mut Slot, sp: u64, limit: u64, memory: impl UserMemory) {
    // In a fault that grows the stack or overflows it, `sp` is in the gap or the guard below.
    slot.search.last = sp.wrapping_sub(1);
    {
        let slot = &mut *slot;
        repeat(3, move |_| {
            let address = slot.search.last.wrapping_add(1);
            vma::find(&mut slot.search, slot.mappings.mm, address);
            match get::<u64>(slot.search.vma, Member::VmaFlags) & VM_READ {
                0 => Flow::Continue,
                _ => Flow::Break,
            }
        });
    }
    if slot.search.vma == 0 {
        return;
    }
    let start = sp.wrapping_sub(RED_ZONE_BYTES) & !7;
    let mut end = slot.search.last.wrapping_add(1).min(limit);
    // Above the main thread's first frame are only its arguments and environment.
    let first_sp = slot.resume.cursor.first_sp;
    if first_sp >= sp && first_sp < end {
        end = first_sp;
    }
    let bytes = end.wrapping_sub(start).min(MAX_COPY_BYTES);
    (slot.position, slot.window.copy_end) = (start, start + bytes);
    repeat((MAX_COPY_BYTES / PAGE_BYTES) as u32 + 1, move |_| {
        send_page(slot, memory)
    });
}

/// Leaves in `slot.position` where the ordinary stack was when a handler took over on the alternate
/// one, or 0. The signal frame lies below the saved vector registers, and names that stack.
#[inline(always)]
fn find_interrupted_sp(
    slot: &mut Slot,
    alternate: u64,
    alternate_end: u64,
    memory: impl UserMemory,
) {
    const LARGEST_SIGNAL_FRAME_WORDS: u32 = 2048;
    slot.position = 0;
    repeat(LARGEST_SIGNAL_FRAME_WORDS, move |words| {
        let address = (alternate_end & !7) - 8 * (u64::from(words) + 3);
        let mut stack = [0_u64; 3];
        memory.read_into(bytemuck::bytes_of_mut(&mut stack), address);
        if stack[0] != alternate || stack[2] != alternate_end - alternate {
            return Flow::Continue;
        }
        let saved_sp = address - signal_frame::ALTERNATE_STACK + signal_frame::SP;
        memory.read_into(bytemuck::bytes_of_mut(&mut slot.position), saved_sp);
        Flow::Break
    });
}

/// A page at a time, since one that was never touched cannot be read and holds nothing.
#[inline(always)]
fn send_page(slot: &mut Slot, memory: impl UserMemory) -> Flow {
    let start = slot.position;
    let end = ((start | (PAGE_BYTES - 1)) + 1).min(slot.window.copy_end);
    let length = opaque(end.wrapping_sub(start) & !7);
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
    if !memory.read_into(bytes, start) {
        return Flow::Continue;
    }
    if !send_unless_known(&mut slot.window, length) {
        slot.has_failed = 1;
        return Flow::Break;
    }
    note_addresses(slot, length);
    Flow::Continue
}

#[inline(never)]
fn note_addresses(slot: &mut Slot, length: u64) {
    if slot.mappings.wanted.is_open() {
        repeat(length as u32 / 8, move |index| {
            let word = *element(&mut slot.window.page.tail, index.into());
            slot.mappings.wanted.add(word);
            Flow::Continue
        });
    }
}

/// Most of a large stack stays as it is from one sample to the next, and would soon fill the ring.
#[inline(never)]
fn send_unless_known(window: &mut Window, length: u64) -> bool {
    let send = |window: &Window, length| {
        ring::has_room_for(length) && ring::send_tailed(&window.page, length / 8, Urgency::Later)
    };
    if length != PAGE_BYTES {
        return send(window, length);
    }
    let (digest, place) = (digest(window), window.page.head.value / PAGE_BYTES);
    let is_known = *element(&mut window.sent_pages, place) == digest;
    let is_sent = send(window, if is_known { 0 } else { length });
    if is_sent {
        *element(&mut window.sent_pages, place) = digest;
    }
    is_sent
}

#[inline(always)]
fn digest(window: &mut Window) -> u64 {
    const WORDS_A_TURN: usize = 32;
    window.digest = window.page.head.value;
    {
        let window = &mut *window;
        repeat(
            (PAGE_BYTES as usize / 8 / WORDS_A_TURN) as u32,
            move |turn| {
                let turns: &mut [[[u64; 2]; WORDS_A_TURN / 2]; 16] =
                    bytemuck::cast_mut(&mut window.page.tail);
                for pair in element(turns, turn.into()) {
                    // The first round does not wait for the pair before, so the two overlap.
                    window.digest = mix(window.digest, mix(0, pair[0]).wrapping_add(pair[1]));
                }
                Flow::Continue
            },
        );
    }
    window.digest
}
