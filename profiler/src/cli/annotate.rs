//! `profiler annotate`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use super::{
    input::{InputArgs, one_event},
    symbols::SymbolArgs,
};
use crate::{
    error::{Hint, failure},
    output::{self, Access},
    profile::{
        Profile,
        analysis::{
            Stacks, SymbolId,
            table::{Key, Order, Table, find_functions},
        },
    },
    terminal::{note, warn},
    view::{
        annotate::{Annotator, Detail},
        text,
    },
};

/// The most functions that one name is taken to mean.
const MOST_MATCHES: usize = 10;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The function to show [default: the hottest ones]
    #[arg(short, long, value_name = "FUNCTION")]
    symbol: Option<String>,

    /// Show instructions, with their source lines between them
    #[arg(long)]
    asm: bool,

    /// How many of the hottest functions to show
    #[arg(long, value_name = "N", default_value_t = 5, conflicts_with = "symbol", value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,

    /// Lines to show around each that has samples; four times as many instructions
    #[arg(long, value_name = "LINES", default_value_t = 5)]
    context: usize,

    /// Accepted for perf's sake: the output is always text
    #[arg(long, hide = true)]
    stdio: bool,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args, Debug)]
#[command(about = None, long_about = None)]
pub struct SourceArgs {
    /// Look here first for source files, by the end of their path (repeatable)
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn dirs(&self) -> Result<Vec<PathBuf>> {
        for dir in &self.source_dir {
            let opened =
                fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()));
            opened.hint("give --source-dir the directory that holds the sources")?;
        }
        Ok(self.source_dir.clone())
    }

    pub fn annotator(&self, symbols: &SymbolArgs) -> Result<Annotator> {
        Ok(Annotator::new(symbols.sources()?, self.dirs()?))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut annotator = args.source.annotator(&args.input.reading.symbols)?;
    let profile = args.input.load()?;
    let event = one_event(&profile);
    let stacks = Stacks::new(&profile, event);
    let symbols = match &args.symbol {
        Some(name) => functions_named(&profile, &stacks, name)?,
        None => hottest(&profile, &stacks, args.top as usize),
    };
    let mut warned = Vec::new();
    let mut listings = Vec::new();
    for symbol in symbols {
        let detail = match args.asm {
            true => Detail::Instructions,
            false => Detail::best_for(&profile, &stacks, symbol),
        };
        let listing = annotator.listing(&profile, &stacks, symbol, detail, args.context);
        for warning in &listing.warnings {
            if !warned.contains(warning) {
                warn(warning);
                warned.push(warning.clone());
            }
        }
        if !listing.rows.is_empty() {
            if !args.asm && detail == Detail::Instructions {
                let name = &stacks.symbol(symbol).name;
                note(format!(
                    "{name} has no line numbers (build it with -g), so here are its instructions"
                ));
            }
            listings.push(listing);
        }
    }
    if listings.is_empty() {
        return Err(failure(
            "there are neither source lines nor instructions to show",
            "record a program that was built with -g, and keep that build",
        ));
    }
    output::write(Path::new("-"), Access::Shared, |out| {
        text::report::write_event_heading(&profile, &profile.events[event], &stacks.total, out)?;
        let mut listings = listings.iter();
        Ok(listings.try_for_each(|listing| text::listing::write(listing, &stacks.total, out))?)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn hottest(profile: &Profile, stacks: &Stacks, count: usize) -> Vec<SymbolId> {
    let rows = Table::new(profile, stacks, &[Key::Symbol], Order::Own).rows;
    rows.iter()
        .take(count)
        .map(|row| row.symbol(stacks))
        .collect()
}

/// The functions that the user means by `name`. It is an error if there are none.
pub fn functions_named(profile: &Profile, stacks: &Stacks, name: &str) -> Result<Vec<SymbolId>> {
    let mut found = find_functions(profile, stacks, name);
    if found.is_empty() {
        let names = hottest(profile, stacks, 10_000)
            .into_iter()
            .map(|id| &stacks.symbol(id).name);
        let alike = names.filter(|known| known.len().abs_diff(name.len()) <= 2);
        let closest = alike
            .map(|known| (strsim::damerau_levenshtein(known, name), known))
            .min();
        let hint = match closest {
            Some((..=2, known)) => format!("did you mean {known}?"),
            _ => "`profiler report --sort symbol` lists the functions".to_owned(),
        };
        return Err(failure(
            format!("no sample has a function called {name}"),
            hint,
        ));
    }
    if found.len() > MOST_MATCHES {
        note(format!(
            "{} functions match {name}; showing the {MOST_MATCHES} heaviest",
            found.len()
        ));
        found.truncate(MOST_MATCHES);
    }
    Ok(found)
}
