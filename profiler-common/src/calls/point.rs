//! Probed instructions.

use bytemuck::{Pod, Zeroable};

/// The object whose probes are hit by the profiler itself, to learn what they cost.
pub const REHEARSAL: u32 = u32::MAX;

/// What a point stands for.
pub mod action {
    /// A call has begun.
    pub const ENTER: u32 = 1;
    /// With [`ENTER`]: its end will be seen too.
    pub const FOLLOW: u32 = 1 << 1;
    /// With [`FOLLOW`]: by a return probe, so its return address will be replaced.
    pub const HIJACK: u32 = 1 << 2;
    /// With [`ENTER`]: the function also comes here by a jump of its own.
    pub const LOOP: u32 = 1 << 3;
    /// A call is as good as over if the point's condition holds.
    pub const LEAVE: u32 = 1 << 4;
    /// Likewise if it does not.
    pub const LEAVE_OTHERWISE: u32 = 1 << 5;
    /// The kernel single-steps the instruction.
    pub const STEPPED: u32 = 1 << 6;
    /// A call has just returned to here.
    pub const RETURNED: u32 = 1 << 7;
    /// With [`LEAVE`]: by a tail call, so the call is timed only if its return will be seen.
    pub const HANDS_OVER: u32 = 1 << 8;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PointKey {
    pub object: u64,
    pub offset: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Point {
    pub actions: u32,
    /// The function that is entered here, in its program's own numbering.
    pub function: u32,
    /// How far the return address of the call that begins lies above the stack pointer.
    pub depth: u32,
    pub condition: Condition,
    pub leaving: Leaving,
    pub leaving_otherwise: Leaving,
}

/// That of a conditional jump: one more than the low four bits of its opcode. 0 always holds.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Condition(pub u32);

/// How the call will end, in terms of the registers at the point.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Leaving {
    /// Where its return address is.
    pub slot: Value,
    pub result: Value,
}

/// A register plus a constant.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Value {
    /// A position in `struct pt_regs`, or one of the two constants below.
    pub register: u32,
    pub offset: i32,
}

/// Offsets in the kernel's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PointSettings {
    pub dispatched_probe: u32,
    pub probe_offset: u32,
    /// Of a task's `sas_ss_sp`, which its size follows.
    pub signal_stack: u32,
}

impl Value {
    pub const ZERO_REGISTER: u32 = 31;
    pub const UNKNOWN: Self = Self {
        register: 30,
        offset: 0,
    };

    #[inline(always)]
    pub fn get(self, read_register: impl FnOnce(u32) -> u64) -> Option<u64> {
        let base = match self.register {
            Self::ZERO_REGISTER => 0,
            register if register == Self::UNKNOWN.register => return None,
            register => read_register(register),
        };
        Some(base.wrapping_add_signed(self.offset.into()))
    }
}

impl Condition {
    /// Intel's manual, volume 1, appendix B.
    #[inline(always)]
    pub fn holds(self, flags: u64) -> bool {
        let Some(code) = self.0.checked_sub(1) else {
            return true;
        };
        let [carry, parity, zero, sign, overflow] =
            [flags, flags >> 2, flags >> 6, flags >> 7, flags >> 11];
        let test = match code >> 1 {
            0 => overflow,
            1 => carry,
            2 => zero,
            3 => carry | zero,
            4 => sign,
            5 => parity,
            6 => sign ^ overflow,
            _ => zero | (sign ^ overflow),
        };
        (test ^ u64::from(code)) & 1 == 1
    }
}

impl Point {
    /// How a call ends here, if one does with these flags.
    #[inline(always)]
    pub fn leaving(&self, flags: u64) -> Option<Leaving> {
        if self.condition.holds(flags) {
            (self.actions & action::LEAVE != 0).then_some(self.leaving)
        } else {
            (self.actions & action::LEAVE_OTHERWISE != 0).then_some(self.leaving_otherwise)
        }
    }
}

map_types!(PointKey, Point);

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn conditions_agree_with_the_comparison_that_set_the_flags() {
        let numbers = [0, 1, 3, -1, i64::MAX, i64::MIN];
        for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            let flags: u64;
            // SAFETY: it only compares, and pops what it has pushed.
            unsafe {
                core::arch::asm!("cmp {}, {}", "pushfq", "pop {}", in(reg) a, in(reg) b, out(reg) flags)
            };
            let (difference, overflows) = a.overflowing_sub(b);
            let truths = [
                overflows,
                (a as u64) < b as u64,
                a == b,
                a as u64 <= b as u64,
                difference < 0,
                (difference as u8).count_ones().is_multiple_of(2),
                a < b,
                a <= b,
            ];
            for (pair, truth) in (0..).zip(truths) {
                let found = [1, 2].map(|which| Condition(pair * 2 + which).holds(flags));
                assert_eq!(found, [truth, !truth], "{a} and {b}, condition {pair}");
            }
            assert!(Condition(0).holds(flags));
        }
    }
}
