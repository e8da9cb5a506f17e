//! Records of function calls.
