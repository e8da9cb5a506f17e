//! Records of CPython interpreters.
