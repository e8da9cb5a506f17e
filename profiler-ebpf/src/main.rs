//! The kernel side. Each entry point in `programs` filters, then calls the shared routine in
//! `sample`. `cargo xtask ebpf` builds it.
//!
//! Working state lives in a scratch slot and not on the BPF stack. The verifier does not track
//! what a map holds, so its work does not grow with the depth of a walk.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch, core_intrinsics)]
#![expect(
    internal_features,
    reason = "the BPF target has atomics only as intrinsics"
)]

mod bpf;
mod code;
mod copy;
mod kernel;
mod mappings;
mod maps;
mod programs;
mod python;
mod ring;
mod sample;
mod slot;
mod table;
mod target;
mod task;
mod uprobes;
mod vma;
mod walk;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// Never runs: the verifier refuses a program that can reach it.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
