//! Call frame information, reduced to the rules that the kernel side follows.

#[cfg(test)]
mod agreement;
mod arch;
mod cfi;
mod finish;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod page;
#[cfg(test)]
mod properties;
mod search;
mod tables;
mod x86_64;

pub use cfi::CallFrames;
pub use finish::{CopiedStack, finish};
pub use tables::{Source, Tables};
