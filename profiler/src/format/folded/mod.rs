//! Folded stacks: a line for each stack, `root;...;leaf WEIGHT`.

mod read;
mod write;

pub use read::read;
pub use write::{Weight, write};

const KERNEL_MARK: &str = "_[k]";
