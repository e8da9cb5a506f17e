//! `profiler diff`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use super::{comparison::ComparisonArgs, input::ReadArgs};
use crate::error::{Usage, hinted};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The earlier profile: any input, or a range of a store as STORE@SINCE..UNTIL
    before: PathBuf,

    /// The later profile
    after: PathBuf,

    #[command(flatten)]
    comparison: ComparisonArgs,

    #[command(flatten)]
    reading: ReadArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = [&args.before, &args.after];
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if let Some((path, _)) = args.comparison.picture()?
        && path.exists()
        && inputs.iter().any(|input| identity(input) == identity(path))
    {
        let what = Usage(format!("{} is one of the inputs", path.display()));
        return Err(hinted(what, "give -o a new name"));
    }
    let names = inputs.map(|input| input.display().to_string());
    let profiles = [args.reading.load(inputs[0])?, args.reading.load(inputs[1])?];
    args.comparison.answer([&names[0], &names[1]], profiles)
}
