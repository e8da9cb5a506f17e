//! The counts of `stat`.
