//! Growth of resident memory: pages as they are first touched, and ranges as they go back.

use bytemuck::{Pod, Zeroable};

/// One small page in so many bytes is a sample, and no small page is larger. Its address decides,
/// so a page that comes back is one again.
pub const BYTES_PER_SAMPLE: u64 = 64 << 10;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct GrowthSettings {
    pub event: u32,
    /// Where an `mm_struct` counts its anonymous pages.
    pub anonymous_pages: u32,
}

/// The payload of a sample.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Change {
    /// One of [`change`].
    pub kind: u64,
    /// The id of the address space.
    pub space: u64,
    pub address: u64,
    pub length: u64,
    pub new_address: u64,
    pub new_length: u64,
    /// The kernel's own count afterwards.
    pub resident_pages: u64,
}

pub mod change {
    /// A small page or a huge one.
    pub const TOUCHED: u64 = 0;
    pub const RELEASED: u64 = 1;
    pub const MOVED: u64 = 2;
    /// The heap now ends at the address.
    pub const BREAK: u64 = 3;
}
