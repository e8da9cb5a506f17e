//! `profiler diff`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use super::{
    comparison::ComparisonArgs,
    input::{ReadArgs, parse_label},
};
use crate::{
    error::{Usage, failure, hinted},
    profile::Profile,
};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The earlier profile: any input, or a range of a store as STORE@SINCE..UNTIL
    before: PathBuf,

    /// The later profile [default, with a label for each side: the same]
    #[arg(required_unless_present_all = ["before_label", "after_label"])]
    after: Option<PathBuf>,

    /// Of the earlier profile, only samples with this label, such as a release (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label, help_heading = "Filters")]
    before_label: Vec<(String, String)>,

    /// The same, for the later profile
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label, help_heading = "Filters")]
    after_label: Vec<(String, String)>,

    #[command(flatten)]
    comparison: ComparisonArgs,

    #[command(flatten)]
    reading: ReadArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = [&args.before, args.after.as_ref().unwrap_or(&args.before)];
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if let Some((path, _)) = args.comparison.picture()?
        && path.exists()
        && inputs.iter().any(|input| identity(input) == identity(path))
    {
        let what = Usage(format!("{} is one of the inputs", path.display()));
        return Err(hinted(what, "give -o a new name"));
    }
    let labels = [&args.before_label, &args.after_label];
    let names = [0, 1].map(|side| {
        let labels = labels[side]
            .iter()
            .map(|(key, value)| format!(" {key}={value}"));
        inputs[side].display().to_string() + &String::from_iter(labels)
    });
    let load = |side: usize| {
        let loaded = args.reading.with_labels(labels[side]).load(inputs[side]);
        match labels[side].is_empty() {
            true => loaded,
            false => loaded.with_context(|| format!("cannot compare {}", names[side])),
        }
    };
    let profiles = [load(0)?, load(1)?];
    let stores = inputs.map(|input| Some(input.to_str()?.rsplit_once('@')?.0));
    if stores[0].is_some()
        && stores[0] == stores[1]
        && labels[0] == labels[1]
        && share_samples(&profiles)
    {
        return Err(failure(
            "the two ranges share most of their samples, which would hide a change",
            "choose ranges that lie apart; a store's windows grow longer as history ages",
        ));
    }
    let origin = args.reading.origin(names.clone());
    (args.comparison).answer([&names[0], &names[1]], profiles, &origin)
}

/// The windows of several hosts end at different times, so a little overlap is not sharing.
fn share_samples(profiles: &[Profile; 2]) -> bool {
    let [one, other] = profiles
        .each_ref()
        .map(|it| it.about.start_ns..it.about.start_ns + it.about.duration_ns);
    let shared = (one.end.min(other.end)).saturating_sub(one.start.max(other.start));
    2 * shared > (one.end - one.start).min(other.end - other.start)
}
