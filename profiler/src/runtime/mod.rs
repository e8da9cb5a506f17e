//! What is particular to each language runtime.
