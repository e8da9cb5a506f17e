//! Source lines and instructions with their share of the samples.

mod files;

pub use files::SourceFiles;
