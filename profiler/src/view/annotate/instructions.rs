//! A function's instructions.

use super::{Listing, SourceFiles, Subject};
use crate::symbols::Sources;

pub(super) struct Binaries;

impl Binaries {
    pub(super) fn new(_: Sources) -> Self {
        Self
    }
}

pub(super) fn list(_: Subject<'_>, _: &mut Binaries, _: &mut SourceFiles, listing: &mut Listing) {
    listing.warn("instructions cannot be shown yet".into());
}
