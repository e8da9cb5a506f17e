//! How to find the caller's registers, from one address.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::registers::register;
pub use crate::arch::kind;

/// In place of a saved register's offset: the caller's value is the current one.
pub const UNCHANGED: i16 = i16::MIN;
/// In place of a saved register's offset: the caller's value is somewhere that we do not follow.
pub const LOST: i16 = i16::MIN + 1;

pub type Extra = i16;

#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Rule {
    pub kind: u8,
    pub base: u8,
    pub index: u8,
    /// Holds the return address; [`register::NONE`] if that is just below the CFA.
    pub return_register: u8,
    pub offset: i32,
    pub extra: Extra,
    /// Where the caller's `rbp` and `rbx` are. Other callee-saved registers never give a CFA in
    /// compiled code, so they are not tracked.
    pub saved_bp: i16,
    pub saved_bx: i16,
    /// 1 if those two count from the frame pointer, 0 if from the CFA.
    pub saved_from_bp: u16,
}

impl Rule {
    pub const NO_DATA: Self = Self::of_kind(kind::NO_DATA);
    pub const GENERATED: Self = Self::of_kind(kind::GENERATED);
    /// Holds at any function's first instruction.
    pub const AT_ENTRY: Self = Self {
        offset: 8,
        ..Self::of_kind(kind::OFFSET)
    };

    /// For a Go function that has taken `depth` bytes of stack. Assembly may have another use for
    /// the frame pointer, once it is saved.
    pub fn of_go_frame(depth: i32) -> Option<Self> {
        Some(Self {
            offset: depth.checked_add(8)?,
            saved_bp: -16,
            ..Self::AT_ENTRY
        })
    }

    /// The frame pointer is enough to leave a callback here.
    pub fn of_go_callback(_: Range<u32>, _: Range<u32>, _: i32) -> Option<[(Range<u32>, Self); 0]> {
        None
    }

    /// The call that Go fakes to preempt a goroutine is like any other here.
    pub fn when_preempted(self) -> Self {
        self
    }

    pub const fn of_kind(kind: u8) -> Self {
        Self {
            kind,
            base: register::SP,
            index: register::NONE,
            return_register: register::NONE,
            offset: 0,
            extra: 0,
            saved_bp: UNCHANGED,
            saved_bx: UNCHANGED,
            saved_from_bp: 0,
        }
    }
}

const _: () = assert!(size_of::<Rule>() == 16);
map_types!(Rule);
