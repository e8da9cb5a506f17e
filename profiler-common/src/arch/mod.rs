//! What depends on the processor. Each has a folder with the same file names.

#[cfg(feature = "aarch64")]
mod aarch64;
mod common;
pub mod go;
pub mod kind;
#[cfg(not(feature = "aarch64"))]
mod x86_64;

#[cfg(feature = "aarch64")]
pub use aarch64::*;
pub use common::Bookmark;
#[cfg(not(feature = "aarch64"))]
pub use x86_64::*;

/// Memory is read and sent in pieces of this size. The kernel's pages may be larger.
pub const SMALL_PAGE_BYTES: u64 = 4096;
/// A function may keep data this far below its stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
/// No function's frame is taken to be larger than this when following a frame pointer.
pub const LARGEST_FRAME: u64 = 8 << 20;
