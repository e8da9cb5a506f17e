//! Source lines and instructions with their share of the samples.

mod files;
mod instructions;
mod listing;
mod source;

use std::path::PathBuf;

pub use files::SourceFiles;
use instructions::Binaries;
pub use listing::{Kind, Listing, Row};

use super::text::words::{counted, margin};
use crate::{
    profile::{
        Profile,
        analysis::{Stacks, SymbolId, butterfly::Butterfly},
    },
    symbols::Sources,
    terminal::printable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Source,
    /// With their source lines between them.
    Instructions,
}

impl Detail {
    /// Source, if the profile knows the function's lines.
    pub fn best_for(profile: &Profile, stacks: &Stacks, symbol: SymbolId) -> Self {
        let mut sites = stacks.sites_of(symbol);
        match sites.any(|site| site.source(profile).is_some()) {
            true => Self::Source,
            false => Self::Instructions,
        }
    }
}

/// Keeps the files that it has opened.
pub struct Annotator {
    files: SourceFiles,
    binaries: Binaries,
}

/// The function to list, and how many rows to show on either side of one that has samples.
#[derive(Clone, Copy)]
struct Subject<'a> {
    profile: &'a Profile,
    stacks: &'a Stacks,
    symbol: SymbolId,
    context: usize,
}

impl Annotator {
    pub fn new(sources: Sources, source_dirs: Vec<PathBuf>) -> Self {
        Self {
            files: SourceFiles::new(source_dirs),
            binaries: Binaries::new(sources),
        }
    }

    /// A listing with no rows says why in its warnings.
    pub fn listing(
        &mut self,
        profile: &Profile,
        stacks: &Stacks,
        symbol: SymbolId,
        detail: Detail,
        context: usize,
    ) -> Listing {
        let subject = Subject {
            profile,
            stacks,
            symbol,
            context,
        };
        let mut listing = Listing::new(title(stacks, symbol));
        match detail {
            Detail::Source => source::list(subject, &mut self.files, &mut listing),
            Detail::Instructions => {
                instructions::list(subject, &mut self.binaries, &mut self.files, &mut listing);
            }
        }
        listing
    }
}

fn title(stacks: &Stacks, id: SymbolId) -> String {
    let (symbol, total) = (stacks.symbol(id), &stacks.total);
    let Butterfly { own, children, .. } = Butterfly::new(stacks, id);
    let share = |weight| {
        let text = format!(
            "{:.2}% {}",
            total.percent(weight),
            margin(total.margin(weight))
        );
        text.trim_end().to_owned()
    };
    let place = if symbol.object.is_empty() { "" } else { " in " };
    let title = format!(
        "{}{place}{}: children {}, self {} ({})",
        symbol.name,
        symbol.object,
        share(children),
        share(own),
        counted(own.count, "sample")
    );
    printable(&title).into_owned()
}
