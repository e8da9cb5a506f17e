//! The entry points. Userspace loads only those that a capture needs.

mod blocked;
mod calls;
mod counter;
mod heap;
mod lineage;
mod probe;
mod python;
mod signals;
mod syscalls;
mod tracepoint;
