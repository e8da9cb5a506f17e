//! Narrowing a profile to the samples that were asked for.
