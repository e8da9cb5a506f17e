//! `profiler diff`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use super::{
    comparison::ComparisonArgs,
    input::{ReadArgs, parse_label},
};
use crate::error::{Usage, hinted};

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
    let load = |side: usize| args.reading.with_labels(labels[side]).load(inputs[side]);
    let origin = args.reading.origin(names.clone());
    (args.comparison).answer([&names[0], &names[1]], [load(0)?, load(1)?], &origin)
}
