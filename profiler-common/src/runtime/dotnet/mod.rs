//! The frames that .NET's JIT compiler has made. Precompiled code is in files, and has tables.
//!
//! An address leads through the map of code ranges to its heap, and through that heap's map to the
//! start of its method. Before that stands a pointer to its header, which has its unwind data.

#[cfg(feature = "aarch64")]
mod aarch64;
mod dynamic;
mod method;
#[cfg(not(feature = "aarch64"))]
mod x86_64;

use bytemuck::{Pod, Zeroable};
pub use dynamic::{is_dynamic, name_hash};
pub use machine::Prologue;
pub(super) use machine::step;
pub use method::{HEADER_METHOD, check_of};

#[cfg(feature = "aarch64")]
use self::aarch64 as machine;
#[cfg(not(feature = "aarch64"))]
use self::x86_64 as machine;

use super::scratch::Work;

type Clr = Work<Walker>;

pub mod form {
    /// The start of a method's code, and an offset in it. The check is [`super::check_of`] it, and
    /// the upper half of the position is its [`super::name_hash`].
    pub const METHOD: u8 = 1;
    pub const STUB: u8 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Walker {
    /// `ExecutionManager::g_codeRangeMap`
    pub ranges: u64,
    /// `DynamicMethodDesc::m_pszMethodName`
    pub name_offset: u64,

    /// The last heap: its range, what its map counts from, and that map.
    start: u64,
    length: u64,
    map_base: u64,
    map: u64,
    address: u64,
    /// Where a search is, and what it has in hand.
    cursor: u64,
    held: u64,
    found: u64,
    prologue: Prologue,
}
