//! What profiled processes run, and where: files by identity, roots, containers.

mod cgroup;
mod code;
mod files;
mod mapped;
mod root;
pub mod spelling;
pub mod stall;
mod vdso;
mod witness;

pub use cgroup::{Cgroup, Cgroups};
pub use code::{Code, Farewell, Loan};
pub use files::{Files, Sighting};
pub use mapped::MappedFile;
pub use root::Root;
pub use witness::Witness;
