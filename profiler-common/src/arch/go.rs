//! Where a goroutine's stack pointer was when its thread moved to the system stack.

use crate::memory::Memory;

/// The `extra` of a rule of the kind `GOROUTINE`.
pub mod switch {
    use crate::arch::rule::Extra;

    pub const TO_SYSTEM_STACK: Extra = 0;
    pub const TO_C: Extra = 1;
    /// The same from Go 1.21 on x86-64, where it has a frame record.
    pub const TO_C_WITH_RECORD: Extra = 2;
}

/// `asmcgocall` keeps the goroutine and a depth below its `stack.hi`, or none and an address.
#[inline(always)]
pub fn caller_of_c(goroutine: u64, depth: u64, memory: &mut impl Memory) -> u64 {
    match goroutine {
        0 => depth,
        _ => (memory.code_word(goroutine.wrapping_add(8))).wrapping_sub(depth),
    }
}

/// `g.m.curg.sched.sp`, with the layout of Go 1.18 to 1.20 (runtime/runtime2.go).
#[inline(always)]
pub fn caller_of_system_stack(running: u64, memory: &mut impl Memory) -> u64 {
    let thread = memory.code_word(running.wrapping_add(0x30));
    let goroutine = memory.code_word(thread.wrapping_add(0xc0));
    memory.code_word(goroutine.wrapping_add(0x38))
}
