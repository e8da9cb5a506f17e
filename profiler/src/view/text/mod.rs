//! Tables and trees as plain text.
