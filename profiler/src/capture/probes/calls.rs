//! Calls to user functions.
