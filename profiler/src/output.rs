//! Files that we write.
