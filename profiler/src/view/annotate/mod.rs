//! Source lines and instructions with their share of the samples.
