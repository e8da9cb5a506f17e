//! Uprobes and kernel functions as events.
