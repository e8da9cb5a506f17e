//! x86-64: its registers, its signal frame, and what its instructions tell about a frame.

use bytemuck::{Pod, Zeroable};

use crate::step::Memory;

/// Positions in the kernel's `struct pt_regs`, by which rules name registers.
pub mod register {
    pub const R14: u8 = 1;
    pub const BP: u8 = 4;
    pub const BX: u8 = 5;
    pub const AX: u8 = 10;
    pub const CX: u8 = 11;
    /// `orig_ax`: negative unless the thread entered the kernel by a system call.
    pub const SYSCALL: u8 = 15;
    pub const IP: u8 = 16;
    pub const CS: u8 = 17;
    pub const SP: u8 = 19;
    pub const NONE: u8 = 31;

    /// Indexed by DWARF register number (System V AMD64 ABI, figure 3.36).
    pub const FROM_DWARF: [u8; 16] = [AX, 12, CX, BX, 13, 14, BP, SP, 9, 8, 7, 6, 3, 2, 1, 0];
}

pub const PT_REGS_BYTES: usize = 21 * 8;
pub const PAGE_BYTES: u64 = 4096;
/// A function may keep data this far below its stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
const USER_64_BIT_CS: u64 = 0x33;

/// Where a signal frame keeps registers, from the stack pointer on return from the handler:
/// `struct ucontext` has its `struct sigcontext` at byte 40.
pub mod signal_frame {
    /// The alternate stack's start.
    pub const ALTERNATE_STACK: u64 = 16;
    pub const BP: u64 = 40 + 10 * 8;
    pub const BX: u64 = 40 + 11 * 8;
    pub const SP: u64 = 40 + 15 * 8;
    pub const IP: u64 = 40 + 16 * 8;
}

/// `struct pt_regs`, padded so that a mask bounds an index.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers(pub [u64; 32]);

impl Registers {
    #[inline(always)]
    pub fn get(&self, register: u8) -> u64 {
        self.0[usize::from(register & 31)]
    }

    #[inline(always)]
    pub fn set(&mut self, register: u8, value: u64) {
        self.0[usize::from(register & 31)] = value;
    }

    #[inline(always)]
    pub fn is_64_bit(&self) -> bool {
        self.get(register::CS) & 0xffff == USER_64_BIT_CS
    }

    /// Whether the thread last entered the kernel for `execve` or `execveat`.
    #[inline(always)]
    pub fn is_in_exec(&self) -> bool {
        matches!(self.get(register::SYSCALL), 59 | 322)
    }

    /// The `syscall` instruction leaves the address after itself in `rcx`, but so does `call rcx`.
    /// The call's number alone stays in place when the kernel starts a program or a signal handler.
    #[inline(always)]
    pub fn is_in_system_call(&self) -> bool {
        (self.get(register::CX) == self.get(register::IP))
            & (self.get(register::SYSCALL) as i64 >= 0)
    }
}

/// For code without unwind data that was stopped where its frame pointer is still, or again, its
/// caller's: how far above the stack pointer the return address lies.
///
/// Following the frame pointer there would skip the caller, and leave no sign of it.
#[inline(always)]
pub(crate) fn frameless_depth(ip: u64, sp: u64, memory: &mut impl Memory) -> Option<u64> {
    /// The longest function that is taken for a frameless leaf on the evidence of its call alone.
    const LEAF_BYTES: u64 = 4096;

    let (depth, is_certain) = match (memory.code_word(ip) as u32).to_le_bytes() {
        // `mov rbp, rsp` after the push; `add rsp, 8` at the end of `_init`.
        [0x48, 0x89, 0xe5, _] | [0x48, 0x8b, 0xec, _] | [0x48, 0x83, 0xc4, 0x08] => (8, true),
        // `push rbp`; `ret`; `endbr64`; a PLT stub's `jmp`; `sub rsp, 8` at the start of `_init`.
        [0x55 | 0xc3, ..]
        | [0xf3, 0x0f, 0x1e, 0xfa]
        | [0xff, 0x25, ..]
        | [0x48, 0x83, 0xec, 0x08] => (0, true),
        _ => (0, false),
    };
    let return_address = memory.stack_word(sp.wrapping_add(depth))?;
    let before = memory.code_word(return_address.wrapping_sub(8));
    if is_certain {
        return ends_in_call(before).then_some(depth);
    }
    if !ends_in_direct_call(before) {
        return None;
    }
    let callee = return_address.wrapping_add((before as i64 >> 32) as u64);
    (ip.wrapping_sub(callee) < LEAF_BYTES && !starts_a_frame(memory.code_word(callee))).then_some(0)
}

/// `code` is what follows a call: `add rsp, DEPTH; ret`, as in the stubs of `python -X perf`.
#[inline(always)]
pub(crate) fn trampoline_depth(code: u64) -> Option<u64> {
    (code & 0xff_80ff_ffff == 0xc3_00c4_8348).then_some(code >> 24 & 0x7f)
}

/// `code` is the eight bytes before an address.
#[inline(always)]
pub fn ends_in_direct_call(code: u64) -> bool {
    (code >> 24) as u8 == 0xe8
}

#[inline(always)]
pub fn ends_in_call(code: u64) -> bool {
    // Opcode FF with 2 in the ModRM byte's middle bits, in each length that it can have.
    let indirect = |length: u32| (code >> (64 - 8 * length)) & 0x38ff == 0x10ff;
    ends_in_direct_call(code) | indirect(2) | indirect(3) | indirect(4) | indirect(6) | indirect(7)
}

/// `push rbp`, perhaps after `endbr64`.
#[inline(always)]
fn starts_a_frame(code: u64) -> bool {
    (code as u8 == 0x55) | (code & 0xff_ffff_ffff == 0x55_fa1e_0ff3)
}
