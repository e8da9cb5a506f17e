//! Any tracepoint.
