//! One step of a walk: from a function's registers to its caller's.

use bytemuck::{Pod, Zeroable};

use super::{
    instructions,
    registers::{
        Registers,
        register::{AX, BP, BX, IP, NONE, R14, SP},
        signal_frame,
    },
    rule::{LOST, Rule, UNCHANGED, kind},
};
use crate::{
    arch::{
        LARGEST_FRAME,
        go::{self, switch},
    },
    frame::End,
    memory::Memory,
};

/// How the walk came to the current frame.
mod arrival {
    /// The sample stopped the thread here, so every register is known.
    pub const SAMPLE: u32 = 0;
    pub const SIGNAL: u32 = 1;
    pub const RULE: u32 = 2;
    pub const FRAME_POINTER: u32 = 3;
}

/// The state of a walk.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cursor {
    pub registers: Registers,
    /// The stack pointer that the process started with.
    pub first_sp: u64,
    pub(in crate::arch) arrival: u32,
    /// 1 if the instruction pointer is just past the instruction under way, else 0.
    pub(in crate::arch) is_past: u16,
    /// 1 once a signal frame has been crossed.
    pub(in crate::arch) has_left_handler: u16,
}

/// The registers that steps change.
pub(in crate::arch) const CHANGING: [u8; 4] = [IP, SP, BP, BX];

impl Cursor {
    /// Starts a walk from the registers that have been put in place.
    #[inline(always)]
    pub fn begin(&mut self) {
        (self.arrival, self.has_left_handler) = (arrival::SAMPLE, 0);
        self.is_past = self.registers.is_in_system_call().into();
    }

    /// An address within the instruction under way. A return address will not do: after a call
    /// that never returns, it belongs to the next function.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.registers.get(IP).wrapping_sub(self.is_past.into())
    }

    /// A word that may be a return address. Here none is signed.
    #[inline(always)]
    pub fn unsigned(&self, word: u64) -> u64 {
        word
    }

    /// Whether the frame was stopped at an arbitrary instruction, and not in a call.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.arrival <= arrival::SIGNAL
    }

    /// Whether this is the leaf, where every register is known.
    #[inline(always)]
    pub fn is_sampled(&self) -> bool {
        self.arrival == arrival::SAMPLE
    }

    /// Moves to a caller that a runtime's walker has found.
    #[inline(always)]
    pub fn return_to(&mut self, return_address: u64, sp: u64, bp: u64) -> Result<(), End> {
        if return_address == 0 {
            return Err(End::UnreadableStack);
        }
        self.registers.set(BP, bp);
        self.arrive(arrival::RULE, return_address, sp)
    }

    /// Moves to the caller.
    #[inline(always)]
    pub fn step(&mut self, rule: &Rule, memory: &mut impl Memory) -> Result<(), End> {
        match rule.kind {
            kind::CLONE if self.arrival == arrival::SAMPLE && self.registers.get(AX) == 0 => {
                Err(End::Whole)
            }
            kind::OFFSET | kind::INDIRECT | kind::PLT | kind::CLONE => {
                self.follow_rule(rule, memory)
            }
            kind::GOROUTINE if rule.extra != switch::TO_C_WITH_RECORD => {
                self.return_to_goroutine(rule.extra == switch::TO_C, memory)
            }
            kind::NO_DATA | kind::GENERATED | kind::GOROUTINE => {
                if rule.kind == kind::GOROUTINE && !self.is_interrupted() {
                    self.find_goroutines_record(memory);
                }
                self.guess(rule.kind == kind::GENERATED, memory)
            }
            kind::SIGNAL => self.leave_signal_frame(memory),
            kind::OUTERMOST => Err(End::Whole),
            _ => Err(End::UnsupportedRule),
        }
    }

    /// Does what [`Self::step`] does, if the rule is of the commonest kind, `held_word` has all that
    /// it reads, and the walk goes on. Otherwise it changes nothing.
    #[inline(always)]
    pub fn step_plainly(
        &mut self,
        rule: &Rule,
        mut held_word: impl FnMut(u64) -> Option<u64>,
    ) -> bool {
        if rule.kind != kind::OFFSET || rule.return_register != NONE || rule.saved_from_bp != 0 {
            return false;
        }
        let base = match rule.base {
            SP => self.registers.get(SP),
            BP => self.registers.get(BP),
            _ => return false,
        };
        let cfa = base.wrapping_add_signed(rule.offset.into());
        let Some(return_address @ 1..) = held_word(cfa.wrapping_sub(8)) else {
            return false;
        };
        let mut saved = |register, offset: i16| match offset {
            UNCHANGED => Some(self.registers.get(register)),
            LOST => None,
            _ => held_word(cfa.wrapping_add_signed(offset.into())),
        };
        let Some(bp) = saved(BP, rule.saved_bp) else {
            return false;
        };
        let Some(bx) = saved(BX, rule.saved_bx) else {
            return false;
        };
        self.registers.set(BP, bp);
        self.registers.set(BX, bx);
        self.arrive(arrival::RULE, return_address, cfa).is_ok()
    }

    #[inline(always)]
    fn register(&self, register: u8) -> Result<u64, End> {
        const TRACKED: u32 = 1 << SP | 1 << BP | 1 << BX;
        // r12 to r15, which a callee may have saved and changed.
        const SAVED_ELSEWHERE: u32 = 0b1111;
        // Assembly that keeps its CFA in any other register over a call, as OpenSSL's does, knows
        // that the callee leaves it alone.
        let known = match (self.arrival, self.has_left_handler) {
            (arrival::SAMPLE, _) => !0,
            (_, 0) => !SAVED_ELSEWHERE,
            _ => TRACKED,
        };
        if known >> (register & 31) & 1 == 1 {
            Ok(self.registers.get(register))
        } else {
            Err(End::UnsupportedRule)
        }
    }

    #[inline(always)]
    fn follow_rule(&mut self, rule: &Rule, memory: &mut impl Memory) -> Result<(), End> {
        let mut cfa = self
            .register(rule.base)?
            .wrapping_add_signed(rule.offset.into());
        if rule.kind == kind::INDIRECT {
            if rule.index != NONE {
                cfa = cfa.wrapping_add(self.register(rule.index)? << 3);
            }
            cfa = read(memory, cfa)?.wrapping_add_signed(rule.extra.into());
        } else if rule.kind == kind::PLT && self.registers.get(IP) & 15 >= rule.extra as u64 {
            cfa = cfa.wrapping_add(8);
        }
        let return_address = match rule.return_register {
            NONE => read(memory, cfa.wrapping_sub(8))?,
            register => self.register(register)?,
        };
        let saves = if rule.saved_from_bp == 0 {
            cfa
        } else {
            self.registers.get(BP)
        };
        self.restore(BX, saves, rule.saved_bx, memory);
        self.restore(BP, saves, rule.saved_bp, memory);
        self.arrive(arrival::RULE, return_address, cfa)
    }

    /// A lost register becomes 0, and ends the walk only if a later rule needs it.
    #[inline(always)]
    fn restore(&mut self, register: u8, saves: u64, offset: i16, memory: &mut impl Memory) {
        let value = match offset {
            UNCHANGED => return,
            LOST => None,
            _ => memory.stack_word(saves.wrapping_add_signed(offset.into())),
        };
        self.registers.set(register, value.unwrap_or(0));
    }

    /// Moves to code that has lent this code its frame.
    #[inline(always)]
    pub fn return_to_lender(&mut self, address: u64) -> Result<(), End> {
        self.return_to(address, self.registers.sp(), self.registers.get(BP))
    }

    /// What tells this frame from its caller's.
    #[inline(always)]
    pub fn place(&self) -> u64 {
        self.registers.sp()
    }

    /// Moves to the caller whose return address is at `slot`.
    #[inline(always)]
    pub fn return_through(&mut self, slot: u64, memory: &mut impl Memory) -> Result<(), End> {
        self.arrive(arrival::RULE, read(memory, slot)?, slot.wrapping_add(8))
    }

    /// Follows the frame pointer, unless the code shows that it has none.
    #[inline(always)]
    fn guess(&mut self, is_generated: bool, memory: &mut impl Memory) -> Result<(), End> {
        let (ip, sp, bp) = (
            self.registers.get(IP),
            self.registers.get(SP),
            self.registers.get(BP),
        );
        // The dynamic loader's entry has no unwind data, but nothing else runs with so empty a stack.
        if sp.abs_diff(self.first_sp) <= 16 {
            return Err(End::Whole);
        }
        let depth = match self.is_interrupted() {
            true => instructions::frameless_depth(ip, sp, memory),
            false if is_generated => instructions::trampoline_depth(memory.code_word(ip)),
            false => None,
        };
        if let Some(depth) = depth {
            return self.return_through(sp.wrapping_add(depth), memory);
        }
        if bp == 0 && self.arrival == arrival::FRAME_POINTER {
            return Err(End::Whole);
        }
        let caller_bp = memory.stack_word(bp).ok_or(End::NoUnwindData)?;
        let return_address = memory
            .stack_word(bp.wrapping_add(8))
            .ok_or(End::NoUnwindData)?;
        // A frame elsewhere is a switch of stacks, as Go makes, or not a frame at all.
        let is_plausible = if bp.wrapping_sub(sp) < LARGEST_FRAME {
            return_address != 0 || self.arrival == arrival::FRAME_POINTER
        } else {
            follows_direct_call(return_address, memory)
        };
        if !is_plausible {
            return Err(End::NoUnwindData);
        }
        self.registers.set(BP, caller_bp);
        self.arrive(arrival::FRAME_POINTER, return_address, bp.wrapping_add(16))
    }

    /// A callback can move the goroutine's stack, and C then holds a frame pointer into the old one.
    #[inline(always)]
    fn find_goroutines_record(&mut self, memory: &mut impl Memory) {
        let sp = self.registers.get(SP);
        let goroutine = memory.stack_or_zero(sp.wrapping_add(8));
        let record = go::caller_of_c(goroutine, memory.stack_or_zero(sp), memory);
        if follows_direct_call(memory.code_word(record.wrapping_add(8)), memory) {
            self.registers.set(BP, record);
        }
    }

    /// By Go's runtime/asm_amd64.s, before 1.21.
    #[inline(always)]
    fn return_to_goroutine(
        &mut self,
        is_from_c: bool,
        memory: &mut impl Memory,
    ) -> Result<(), End> {
        if self.is_interrupted() {
            return Err(End::UnsupportedRule);
        }
        let sp = self.registers.get(SP);
        let slot = match is_from_c {
            true => go::caller_of_c(
                read(memory, sp.wrapping_add(48))?,
                read(memory, sp.wrapping_add(40))?,
                memory,
            ),
            false => go::caller_of_system_stack(self.registers.get(R14), memory),
        };
        match follows_direct_call(read(memory, slot)?, memory) {
            true => self.return_through(slot, memory),
            false => Err(End::NoUnwindData),
        }
    }

    #[inline(always)]
    fn leave_signal_frame(&mut self, memory: &mut impl Memory) -> Result<(), End> {
        let frame = self.registers.get(SP);
        self.restore(BP, frame, signal_frame::BP as i16, memory);
        self.restore(BX, frame, signal_frame::BX as i16, memory);
        self.registers
            .set(SP, read(memory, frame.wrapping_add(signal_frame::SP))?);
        self.registers
            .set(IP, read(memory, frame.wrapping_add(signal_frame::IP))?);
        (self.arrival, self.is_past, self.has_left_handler) = (arrival::SIGNAL, 0, 1);
        Ok(())
    }

    #[inline(always)]
    fn arrive(&mut self, arrival: u32, return_address: u64, sp: u64) -> Result<(), End> {
        self.registers.set(IP, return_address);
        self.registers.set(SP, sp);
        (self.arrival, self.is_past) = (arrival, 1);
        // Coroutine libraries end their stacks with a null return address.
        if return_address == 0 {
            Err(End::Whole)
        } else {
            Ok(())
        }
    }

    /// Why the walk ends when its address is not in executable memory.
    #[inline(always)]
    pub fn end_outside_code(&self) -> End {
        if self.arrival == arrival::FRAME_POINTER {
            End::NoUnwindData
        } else {
            End::NotCode
        }
    }
}

#[inline(always)]
fn read(memory: &mut impl Memory, address: u64) -> Result<u64, End> {
    memory.stack_word(address).ok_or(End::UnreadableStack)
}

#[inline(always)]
fn follows_direct_call(return_address: u64, memory: &mut impl Memory) -> bool {
    instructions::ends_in_direct_call(memory.code_word(return_address.wrapping_sub(8)))
}
