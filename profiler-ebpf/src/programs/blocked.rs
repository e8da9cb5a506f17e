//! Time spent off the CPU.
