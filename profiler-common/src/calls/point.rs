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
    /// The call whose return address is on top of the stack is over.
    pub const LEAVE: u32 = 1 << 4;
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
    /// How far the return address lies above the stack pointer.
    pub depth: u32,
}

/// Offsets in the kernel's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PointSettings {
    pub dispatched_probe: u32,
    pub probe_offset: u32,
}

map_types!(PointKey, Point);
