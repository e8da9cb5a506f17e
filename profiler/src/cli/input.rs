//! The arguments that say which profile to read, and which part of it.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, IsTerminal},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use regex::Regex;

use super::symbols::SymbolArgs;
use crate::{
    error::{Usage, failure, hinted},
    format,
    profile::{EventId, Profile, filter::Filter, label},
    symbols,
    terminal::{grouped, note, warn},
};

const DEFAULT_INPUT: &str = "profile.pb.gz";

#[derive(clap::Args, Clone, Debug)]
pub struct InputArgs {
    /// A recording, another tool's profile, or a store; `-` is stdin [default: profile.pb.gz]
    #[arg(value_name = "INPUT", help_heading = "Input")]
    input_path: Option<PathBuf>,

    /// The same as INPUT
    #[arg(
        short = 'i',
        long = "input",
        value_name = "INPUT",
        conflicts_with = "input_path",
        help_heading = "Input"
    )]
    input_flag: Option<PathBuf>,

    #[command(flatten)]
    pub reading: ReadArgs,
}

impl InputArgs {
    fn path(&self) -> &Path {
        (self.input_path.as_deref().or(self.input_flag.as_deref()))
            .unwrap_or(Path::new(DEFAULT_INPUT))
    }

    /// What to call the input in a title.
    pub fn name(&self) -> String {
        name_of(self.path())
    }

    pub fn load(&self) -> Result<Profile> {
        self.reading.load(self.path())
    }

    /// Fails if writing `output` would replace the input.
    pub fn refuse_as_output(&self, output: &Path) -> Result<()> {
        let identity = |path| {
            fs::metadata(path)
                .ok()
                .filter(fs::Metadata::is_file)
                .map(|file| (file.dev(), file.ino()))
        };
        if identity(output).is_some_and(|output| Some(output) == identity(self.path())) {
            let what = format!("{} is both the input and the output", output.display());
            return Err(hinted(Usage(what), "give -o another name"));
        }
        Ok(())
    }
}

/// How to read an input, whichever it is.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct ReadArgs {
    #[command(flatten)]
    pub filter: FilterArgs,

    #[command(flatten)]
    pub symbols: SymbolArgs,
}

impl ReadArgs {
    /// The samples of `input` that pass the filters. It is an error if there are none.
    pub fn load(&self, input: &Path) -> Result<Profile> {
        let name = name_of(input);
        let sources = self.symbols.sources()?;
        let import = read_file(input).with_context(|| format!("cannot read {name}"))?;
        import
            .warnings
            .iter()
            .for_each(|warning| warn(format!("{name}: {warning}")));
        if import.profile.samples.is_empty() {
            return Err(failure(
                format!("{name} has no samples"),
                "record for longer or at a higher rate (-F); if the program mostly waits, record with --off-cpu",
            ));
        }
        narrow(
            symbols::name_later(import.profile, &sources)?,
            &self.filter.filter(),
            &name,
        )
    }
}

fn name_of(input: &Path) -> String {
    if input == Path::new("-") {
        "stdin".into()
    } else {
        input.display().to_string()
    }
}

fn read_file(path: &Path) -> Result<format::Import> {
    if path == Path::new("-") {
        if io::stdin().is_terminal() {
            return Err(failure(
                "it is a terminal",
                "pipe a profile in, or name a file",
            ));
        }
        return format::read(io::stdin().lock());
    }
    format::read(File::open(path).map_err(|error| {
        let hint = match error.kind() {
            ErrorKind::PermissionDenied => {
                "a recording is private to the user who made it: ask them for a copy, or use sudo"
            }
            _ if path == Path::new(DEFAULT_INPUT) => {
                "record one first (`sudo profiler --duration 10`), or name another file"
            }
            _ => "check the path",
        };
        hinted(error, hint)
    })?)
}

/// Applies `filter`, and explains if that leaves nothing.
fn narrow(mut profile: Profile, filter: &Filter, name: &str) -> Result<Profile> {
    if let Some(wanted) = &filter.event {
        let kept = filter.events(&profile);
        if !kept.contains(&true) {
            let names = listed(profile.events.iter().map(|(_, event)| event.name.as_str()));
            return Err(failure(
                format!("{name} has no event called {wanted}"),
                format!("it has {names}"),
            ));
        }
        profile.retain_events(&kept);
        if profile.samples.is_empty() {
            return Err(failure(
                format!("{name} has no samples of {wanted}"),
                "choose another event, or record for longer",
            ));
        }
    }
    let before = profile
        .samples
        .iter()
        .fold(0u64, |sum, sample| sum.saturating_add(sample.count));
    filter.apply(&mut profile);
    if profile.samples.is_empty() {
        return Err(failure(
            format!(
                "no samples of {name} pass the filters ({} without them)",
                grouped(before)
            ),
            "loosen them; `profiler report --sort comm` lists the commands that it has",
        ));
    }
    Ok(profile)
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 {
        shown
    } else {
        format!("{shown} and {more} more")
    }
}

/// The first event that has samples, with a note that names the others.
pub fn one_event(profile: &Profile) -> EventId {
    let mut sampled = vec![false; profile.events.len()];
    profile
        .samples
        .iter()
        .for_each(|sample| sampled[sample.event.index()] = true);
    let events: Vec<_> = profile
        .events
        .iter()
        .filter(|(id, _)| sampled[id.index()])
        .collect();
    if let [(_, first), others @ ..] = &events[..]
        && !others.is_empty()
    {
        let others = listed(others.iter().map(|(_, event)| event.name.as_str()));
        note(format!(
            "showing {}; --event chooses another: {others}",
            first.name
        ));
    }
    events.first().map_or(EventId::from_index(0), |&(id, _)| id)
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct FilterArgs {
    /// Only this event [default, where one is needed: the first]
    #[arg(long = "event", value_name = "NAME")]
    only_event: Option<String>,

    /// Only these processes
    #[arg(long = "pid", value_name = "PID,...", value_delimiter = ',')]
    only_pid: Vec<u32>,

    /// Only these threads
    #[arg(long = "tid", value_name = "TID,...", value_delimiter = ',')]
    only_tid: Vec<u32>,

    #[command(flatten)]
    stacks: StackFilterArgs,
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        Filter {
            event: self.only_event.clone(),
            pids: self.only_pid.clone(),
            tids: self.only_tid.clone(),
            ..self.stacks.filter()
        }
    }
}

/// The filters whose names a capture's own options leave free.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct StackFilterArgs {
    /// Only threads with these names
    #[arg(long = "comm", value_name = "NAME,...")]
    only_comm: Vec<String>,

    /// Only stacks in which a function matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,

    /// No stacks in which a function matches
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Regex>,

    /// Only samples with this label (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    only_label: Vec<(String, String)>,

    /// Only this container, by the start of its id (repeatable)
    #[arg(long = "container", value_name = "ID")]
    only_container: Vec<String>,

    /// Only this systemd unit (repeatable)
    #[arg(long = "unit", value_name = "NAME")]
    only_unit: Vec<String>,
}

impl StackFilterArgs {
    pub fn filter(&self) -> Filter {
        // A name may itself hold a comma, so the whole list counts as a name too.
        let comms = self
            .only_comm
            .iter()
            .flat_map(|list| list.split(',').chain([list.as_str()]));
        let mut filter = Filter {
            comms: comms.map(String::from).collect(),
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            ..Filter::default()
        };
        let containers = self
            .only_container
            .iter()
            .map(|id| (label::CONTAINER.to_owned(), id.clone()));
        let units = self
            .only_unit
            .iter()
            .flat_map(|name| [name.clone(), format!("{name}.service")]);
        let units = units.map(|name| (label::UNIT.to_owned(), name));
        for (key, value) in self
            .only_label
            .iter()
            .cloned()
            .chain(containers)
            .chain(units)
        {
            filter.labels.entry(key).or_default().push(value);
        }
        filter
    }
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
