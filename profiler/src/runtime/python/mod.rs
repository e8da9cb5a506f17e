//! CPython. The kernel side walks its frames; this tells it how, and reads what it sends.

mod build;
mod function;
mod interleave;
mod offsets;
mod processes;
pub mod sources;
mod tidy;

pub use build::Build;
pub use function::Function;
pub use interleave::{Call, interleave};
pub use processes::{interpreter_of, likely_processes};
pub use tidy::tidy;
