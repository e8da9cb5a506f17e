//! The sources of samples.

pub mod blocked;
pub mod calls;
mod carriers;
mod counter;
mod fentry;
pub mod heap;
mod live;
mod occurrence;
mod of_event;
pub mod signals;
pub mod syscalls;
pub(super) mod uprobes;

pub use live::LiveOutput;
pub use occurrence::OccurrenceProbe;
pub use of_event::{Pace, of_event};
