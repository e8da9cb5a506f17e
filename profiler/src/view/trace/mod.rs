//! The lines and summaries of `trace`.
