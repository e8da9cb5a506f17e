//! What the kernel side and userspace share: the records that cross between them, and the unwind
//! step that both run.
//!
//! This crate is an implementation detail of the `profiler` binary, with no stable interface.

#![no_std]

/// Lets aya move these types in and out of maps.
macro_rules! map_types {
    ($($name:ty),*) => {$(
        #[cfg(feature = "user")]
        // SAFETY: aya asks for what `bytemuck::Pod` has already checked.
        unsafe impl aya::Pod for $name where $name: bytemuck::Pod {}
    )*};
}

pub mod arch;
pub mod blocked;
pub mod calls;
pub mod control;
pub mod counts;
pub mod frame;
pub mod heap;
pub mod layout;
pub mod python;
pub mod records;
pub mod rule;
pub mod step;
pub mod trace;
