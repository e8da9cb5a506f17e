//! What profiled processes run, and where: files by identity, roots, containers.

mod cgroup;
mod code;
mod files;
mod root;
mod vdso;

pub use cgroup::{Cgroup, Cgroups};
pub use code::{Code, MappedFile};
pub use files::{Files, Sighting};
pub use root::Root;
