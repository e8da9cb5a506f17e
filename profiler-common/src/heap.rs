//! Records of allocations.
