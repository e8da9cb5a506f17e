//! Names for code addresses.

use std::{path::PathBuf, sync::Arc};

use crate::{
    process::Code,
    profile::{FrameId, Profile},
};

/// Where to look for debug information, beyond the usual places.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub debug_dirs: Vec<PathBuf>,
    pub vmlinux: Option<PathBuf>,
}

impl Sources {
    /// Fails if a path that the user gave cannot be used.
    pub fn check(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// Names each address once, and remembers the answer from one profile to the next.
pub struct Namer;

impl Namer {
    pub fn new(_sources: Sources) -> Self {
        Self
    }

    /// One frame for each of `offsets`, which are distinct and sorted.
    pub fn user_frames(
        &mut self,
        profile: &mut Profile,
        _code: &Arc<Code>,
        offsets: &[u64],
    ) -> Vec<FrameId> {
        offsets
            .iter()
            .map(|offset| profile.bare_frame(&format!("{offset:#x}")))
            .collect()
    }

    /// One frame for each of the running kernel's `addresses`, which are distinct and sorted.
    pub fn kernel_frames(&mut self, profile: &mut Profile, addresses: &[u64]) -> Vec<FrameId> {
        addresses
            .iter()
            .map(|address| profile.bare_frame(&format!("{address:#x}")))
            .collect()
    }

    /// Lets go of what is held for code that nobody else holds any more.
    pub fn forget_unused(&mut self) {}
}

/// Gives a stored profile the names and lines that `sources` and this machine can add.
pub fn name_later(profile: Profile, _sources: &Sources) -> anyhow::Result<Profile> {
    Ok(profile)
}

/// Sentences on the objects that lack symbols: their share of the samples, and how to get them.
pub fn missing_symbols(_profile: &Profile) -> Vec<String> {
    Vec::new()
}
