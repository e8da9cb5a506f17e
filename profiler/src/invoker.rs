//! The user who ran us through sudo.

use std::env;

use nix::unistd::{Gid, Uid};

#[derive(Clone, Copy, Debug)]
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
}

impl Invoker {
    /// The ordinary user behind this process, if it is root through sudo.
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok();
        let invoker = Self {
            uid: id("SUDO_UID")?.into(),
            gid: id("SUDO_GID")?.into(),
        };
        (Uid::effective().is_root() && !invoker.uid.is_root()).then_some(invoker)
    }
}
