//! The frames of CPython interpreters.
