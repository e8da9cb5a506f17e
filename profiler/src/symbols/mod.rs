//! Names for code addresses. `docs/symbols.md` says where they come from.

mod binary;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod kernel;
mod later;
mod missing;
mod namer;
mod answer;
mod generated;
mod search;
mod shield;

pub use binary::{Binary, FunctionSymbol};
pub use later::name_later;
pub use missing::missing_symbols;
pub use namer::Namer;
pub use crate::runtime::Place;
pub use search::Sources;
pub use shield::shielded;
