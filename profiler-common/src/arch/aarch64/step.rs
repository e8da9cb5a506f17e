//! One step of a walk: from a function's registers to its caller's.

use bytemuck::{Pod, Zeroable};

use super::{
    instructions::{self, ends_in_call, ends_in_direct_call},
    registers::{
        Registers,
        register::{FP, IP, LINK, SP, X0},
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
    /// The link register is known here too, and nowhere else.
    pub const SIGNAL: u32 = 1;
    pub const RULE: u32 = 2;
    /// A frame's record can lie anywhere in it, so the stack pointer is only known to be no lower.
    pub const ADRIFT: u32 = 3;
}

/// The state of a walk.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cursor {
    pub registers: Registers,
    /// The stack pointer that the process started with.
    pub first_sp: u64,
    /// The bits of a return address that are no signature.
    address_mask: u64,
    pub(in crate::arch) arrival: u32,
    /// 1 if the instruction pointer is just past the instruction under way, else 0.
    pub(in crate::arch) is_past: u16,
    /// 1 once a signal frame has been crossed.
    pub(in crate::arch) has_left_handler: u16,
}

/// The registers that steps change.
pub(in crate::arch) const CHANGING: [u8; 4] = [IP, SP, FP, LINK];

impl Cursor {
    /// Starts a walk from the registers, and the first stack pointer, that have been put in place.
    #[inline(always)]
    pub fn begin(&mut self) {
        /// The least that a kernel can be built with.
        const ADDRESS_BITS: u32 = 36;
        (self.arrival, self.has_left_handler) = (arrival::SAMPLE, 0);
        self.is_past = self.registers.is_in_system_call().into();
        // The first stack is at the top of the address space, and signatures take the bits above.
        let mut mask = self.first_sp | self.registers.sp() | ((1 << ADDRESS_BITS) - 1);
        for shift in [1, 2, 4, 8] {
            mask |= mask >> shift;
        }
        self.address_mask = mask;
    }

    /// An address within the instruction under way. A return address will not do: after a call
    /// that never returns, it belongs to the next function.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.registers.get(IP).wrapping_sub(self.is_past.into())
    }

    /// What tells this frame from its caller's. A call leaves the stack pointer alone, so a function
    /// that was stopped before it made a frame has the same one.
    #[inline(always)]
    pub fn place(&self) -> u64 {
        (self.registers.sp()).wrapping_sub(8 * u64::from(self.is_interrupted()))
    }

    /// A word that may be a return address, without its signature.
    #[inline(always)]
    pub fn unsigned(&self, word: u64) -> u64 {
        word & self.address_mask
    }

    /// It means something only if [`Self::is_interrupted`].
    #[inline(always)]
    pub fn link(&self) -> u64 {
        self.unsigned(self.registers.get(LINK))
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
    pub fn return_to(&mut self, return_address: u64, sp: u64, fp: u64) -> Result<(), End> {
        if return_address == 0 {
            return Err(End::UnreadableStack);
        }
        self.registers.set(FP, fp);
        self.arrive(arrival::RULE, return_address, sp)
    }

    /// Moves to code that has lent this code its frame, and perhaps some padding below that.
    #[inline(always)]
    pub fn return_to_lender(&mut self, address: u64) -> Result<(), End> {
        self.arrive(arrival::ADRIFT, address, self.registers.sp())
    }

    /// Moves to the caller whose return address is at `slot`, somewhere in the current frame.
    #[inline(always)]
    pub fn return_through(&mut self, slot: u64, memory: &mut impl Memory) -> Result<(), End> {
        self.arrive(arrival::ADRIFT, read(memory, slot)?, slot.wrapping_add(8))
    }

    /// Moves to the caller of code that has no frame record, or has one.
    #[inline(always)]
    pub fn leave(&mut self, is_frameless: bool, memory: &mut impl Memory) -> Result<(), End> {
        if is_frameless {
            return self.arrive(arrival::ADRIFT, self.link(), self.registers.sp());
        }
        let fp = self.registers.get(FP);
        self.registers
            .set(FP, memory.stack_word(fp).ok_or(End::NoUnwindData)?);
        self.return_through(fp.wrapping_add(8), memory)
    }

    /// Moves to the caller.
    #[inline(always)]
    pub fn step(&mut self, rule: &Rule, memory: &mut impl Memory) -> Result<(), End> {
        match rule.kind {
            kind::CLONE if self.arrival == arrival::SAMPLE && self.registers.get(X0) == 0 => {
                Err(End::Whole)
            }
            kind::OFFSET | kind::CLONE | kind::PREEMPTED => {
                self.follow_rule(rule, memory)?;
                if rule.kind == kind::PREEMPTED {
                    let sp = self.registers.sp();
                    self.registers.set(LINK, read(memory, sp)?);
                    self.registers.set(SP, sp.wrapping_add(16));
                    (self.arrival, self.is_past, self.has_left_handler) = (arrival::SIGNAL, 0, 1);
                }
                Ok(())
            }
            kind::GOROUTINE if self.return_to_goroutine(rule.extra == switch::TO_C, memory) => {
                Ok(())
            }
            kind::GOROUTINE if self.registers.get(FP) == 0 => Err(End::NoUnwindData),
            kind::NO_DATA | kind::GENERATED | kind::GOROUTINE => {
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
        if rule.kind != kind::OFFSET
            || rule.base | 2 != SP
            || rule.saved_link <= LOST
            || self.arrival == arrival::ADRIFT
        {
            return false;
        }
        let cfa = (self.registers.get(rule.base)).wrapping_add_signed(rule.offset.into());
        let mut saved = |offset: i32| held_word(cfa.wrapping_add_signed(offset.into()));
        let Some(return_address @ 1..) = saved(rule.saved_link).map(|it| self.unsigned(it)) else {
            return false;
        };
        if rule.saved_fp != UNCHANGED {
            let Some(fp) = saved(rule.saved_fp).filter(|_| rule.saved_fp != LOST) else {
                return false;
            };
            self.registers.set(FP, fp);
        }
        self.arrive(arrival::RULE, return_address, cfa).is_ok()
    }

    #[inline(always)]
    fn register(&self, register: u8) -> Result<u64, End> {
        const TRACKED: u32 = 1 << SP | 1 << FP;
        // x0 to x15. Assembly that keeps its way back there over a call knows that the callee
        // leaves it alone.
        const SCRATCH: u32 = 0xffff;
        let known = match (self.arrival, self.has_left_handler) {
            (arrival::SAMPLE, _) => !0,
            (arrival::SIGNAL, _) => TRACKED | 1 << LINK,
            (_, 0) => TRACKED | SCRATCH,
            _ => TRACKED,
        };
        match known >> (register & 31) & 1 {
            1 => Ok(self.registers.get(register)),
            _ => Err(End::UnsupportedRule),
        }
    }

    #[inline(always)]
    fn follow_rule(&mut self, rule: &Rule, memory: &mut impl Memory) -> Result<(), End> {
        let mut cfa = (self.register(rule.base)?).wrapping_add_signed(rule.offset.into());
        let is_adrift = self.arrival == arrival::ADRIFT && rule.base == SP;
        if is_adrift && rule.has_record() {
            let by_record = self
                .registers
                .get(FP)
                .wrapping_sub(i64::from(rule.saved_fp) as u64);
            if by_record.wrapping_sub(cfa) < LARGEST_FRAME {
                cfa = by_record;
            }
        }
        let return_address = self.unsigned(match rule.saved_link {
            UNCHANGED => self.register(rule.return_register)?,
            offset => read(memory, cfa.wrapping_add_signed(offset.into()))?,
        });
        if is_adrift && !may_follow_call(return_address, memory) {
            return Err(End::NoUnwindData);
        }
        if rule.saved_fp != UNCHANGED {
            let saved = memory.stack_or_zero(cfa.wrapping_add_signed(rule.saved_fp.into()));
            // A lost one ends the walk only if a later rule needs it.
            self.registers
                .set(FP, if rule.saved_fp == LOST { 0 } else { saved });
        }
        self.arrive(arrival::RULE, return_address, cfa)
    }

    /// Follows the frame pointer, unless the code shows that it has none.
    #[inline(always)]
    fn guess(&mut self, is_generated: bool, memory: &mut impl Memory) -> Result<(), End> {
        /// How far a `bl` reaches.
        const REACH: u64 = 128 << 20;
        let (ip, sp, fp) = (
            self.registers.ip(),
            self.registers.sp(),
            self.registers.get(FP),
        );
        // The dynamic loader's entry has no unwind data, but nothing else runs with so empty a stack.
        if sp.abs_diff(self.first_sp) <= 16 {
            return Err(End::Whole);
        }
        let return_address = self.unsigned(memory.stack_or_zero(fp.wrapping_add(8)));
        if self.is_interrupted()
            && (instructions::is_at_edge(ip, memory.reader())
                || self.link() != return_address
                    && instructions::returns_to(self.link(), ip, memory.reader()))
        {
            return self.leave(true, memory);
        }
        if fp == 0 && self.arrival == arrival::ADRIFT {
            return Err(End::Whole);
        }
        let is_direct = ends_in_direct_call(memory.code_word(return_address.wrapping_sub(8)));
        // Go's record is just below its frame. One elsewhere is a switch of stacks, or none at all.
        let is_plausible = match fp.wrapping_sub(sp).wrapping_add(8) < LARGEST_FRAME {
            // No such call leads here, so this is the record of a caller, which would be skipped.
            true if is_generated && is_direct && return_address.abs_diff(ip) > REACH => false,
            true => return_address != 0 || self.arrival == arrival::ADRIFT,
            false => is_direct,
        };
        match is_plausible {
            true => self.leave(false, memory),
            false => Err(End::NoUnwindData),
        }
    }

    /// By Go's runtime/asm_arm64.s. Both functions have a frame of 16 bytes on the stack that they
    /// left. False if they have not left it yet, or have kept the frame pointer.
    #[inline(always)]
    fn return_to_goroutine(&mut self, is_from_c: bool, memory: &mut impl Memory) -> bool {
        // From Go 1.21, `systemstack` keeps it.
        if self.is_interrupted() || !is_from_c && self.registers.get(FP) != 0 {
            return false;
        }
        let sp = self.registers.sp();
        let frame = match is_from_c {
            true => go::caller_of_c(
                memory.stack_or_zero(sp),
                memory.stack_or_zero(sp.wrapping_add(8)),
                memory,
            ),
            false => go::caller_of_system_stack(self.registers.pinned(), memory),
        };
        let return_address = memory.stack_or_zero(frame);
        let fp = memory.stack_or_zero(frame.wrapping_sub(8));
        ends_in_direct_call(memory.code_word(return_address.wrapping_sub(8)))
            && self
                .return_to(return_address, frame.wrapping_add(16), fp)
                .is_ok()
    }

    #[inline(always)]
    fn leave_signal_frame(&mut self, memory: &mut impl Memory) -> Result<(), End> {
        let frame = self.registers.sp();
        let mut saved = |offset| read(memory, frame.wrapping_add(offset));
        self.registers.set(FP, saved(signal_frame::FP)?);
        self.registers.set(LINK, saved(signal_frame::LINK)?);
        self.registers.set(SP, saved(signal_frame::SP)?);
        self.registers.set(IP, saved(signal_frame::IP)?);
        (self.arrival, self.is_past, self.has_left_handler) = (arrival::SIGNAL, 0, 1);
        Ok(())
    }

    #[inline(always)]
    fn arrive(&mut self, arrival: u32, return_address: u64, sp: u64) -> Result<(), End> {
        self.registers.set(IP, self.unsigned(return_address));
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
        match self.arrival {
            arrival::ADRIFT => End::NoUnwindData,
            _ => End::NotCode,
        }
    }
}

/// As far as the code can be read. A signal's handler returns to just after a `nop`.
#[inline(always)]
fn may_follow_call(address: u64, memory: &mut impl Memory) -> bool {
    const NOP: u64 = 0xd503_201f;
    let before = memory.code_word(address.wrapping_sub(8));
    address != 0 && ((before == 0) | ends_in_call(before) | (before >> 32 == NOP))
}

#[inline(always)]
fn read(memory: &mut impl Memory, address: u64) -> Result<u64, End> {
    memory.stack_word(address).ok_or(End::UnreadableStack)
}
