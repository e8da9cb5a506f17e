//! The sources of samples.

pub mod blocked;
pub mod calls;
mod counter;
pub mod heap;
mod of_event;
pub mod signals;
pub mod syscalls;

pub use of_event::{Pace, of_event};
