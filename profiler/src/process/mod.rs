//! What profiled processes run, and where: files by identity, roots, containers.

mod code;
mod root;

pub use code::{Code, MappedFile};
pub use root::Root;
