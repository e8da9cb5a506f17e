//! Records of time spent off the CPU.
