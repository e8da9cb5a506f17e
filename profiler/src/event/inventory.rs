//! What this machine has, for `profiler list`.
