//! Records of signals and system calls.
