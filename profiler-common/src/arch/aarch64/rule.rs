//! How to find the caller's registers, from one address.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::registers::register;
pub use crate::arch::kind;

/// In place of a saved register's offset: the caller's value is the current one.
pub const UNCHANGED: i32 = i32::MIN;
/// In place of a saved register's offset: the caller's value is somewhere that we do not follow.
pub const LOST: i32 = i32::MIN + 1;

pub type Extra = u8;

#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Rule {
    pub kind: u8,
    pub base: u8,
    /// Holds the return address, unless that is saved.
    pub return_register: u8,
    pub extra: Extra,
    pub offset: i32,
    /// Where the caller's `x29` and the return address are, from the CFA. GCC puts them at the far
    /// end of a frame.
    pub saved_fp: i32,
    pub saved_link: i32,
}

impl Rule {
    pub const NO_DATA: Self = Self::of_kind(kind::NO_DATA);
    pub const GENERATED: Self = Self::of_kind(kind::GENERATED);
    /// Holds at any function's first instruction.
    pub const AT_ENTRY: Self = Self::of_kind(kind::OFFSET);

    /// For a Go function that has taken `depth` bytes of stack. It saves `x29` just below those.
    pub fn of_go_frame(depth: i32) -> Option<Self> {
        let saved_link = depth.checked_neg()?;
        Some(Self {
            offset: depth,
            saved_fp: saved_link.checked_sub(8)?,
            saved_link,
            ..Self::AT_ENTRY
        })
    }

    /// For `cgocallback`, which can be on another stack while its frame is `depth` deep. Its caller
    /// keeps no frame record, so only following `x29` would not do. Each overrides the one before.
    pub fn of_go_callback(
        whole: Range<u32>,
        framed: Range<u32>,
        depth: i32,
    ) -> Option<[(Range<u32>, Self); 3]> {
        let usual = Self::of_go_frame(depth)?;
        let at_edge = Self {
            saved_fp: UNCHANGED,
            ..usual
        };
        let within = Self {
            base: register::FP,
            offset: depth.checked_add(8)?,
            ..usual
        };
        // Two instructions set the frame pointer, and one follows its return.
        let chained = framed.start.saturating_add(8)..framed.end.saturating_sub(4);
        Some([
            (whole, Self::AT_ENTRY),
            (framed, at_edge),
            (chained, within),
        ])
    }

    /// For the function that Go makes a goroutine call when it preempts it.
    pub fn when_preempted(self) -> Self {
        Self {
            kind: kind::PREEMPTED,
            ..self
        }
    }

    pub const fn of_kind(kind: u8) -> Self {
        Self {
            kind,
            base: register::SP,
            return_register: register::LINK,
            extra: 0,
            offset: 0,
            saved_fp: UNCHANGED,
            saved_link: UNCHANGED,
        }
    }

    /// Whether the two are saved side by side, as the record that a frame pointer points to.
    #[inline(always)]
    pub fn has_record(&self) -> bool {
        self.saved_fp > LOST && self.saved_link == self.saved_fp.wrapping_add(8)
    }
}

const _: () = assert!(size_of::<Rule>() == 16);
map_types!(Rule);
