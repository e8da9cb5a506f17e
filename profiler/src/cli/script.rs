//! `profiler script`.

use std::{path::Path, process::ExitCode};

use anyhow::Result;

use super::input::InputArgs;
use crate::{
    format::perf_script,
    output::{self, Access},
    terminal::note,
};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let profile = args.input.load()?;
    if profile
        .samples
        .iter()
        .any(|sample| sample.time_ns.is_none())
    {
        note(
            "the samples have no timestamps, so each record is one stack with its summed weight; `record --timestamps` keeps them apart",
        );
    }
    output::write(Path::new("-"), Access::Shared, |out| {
        Ok(perf_script::write(&profile, out)?)
    })?;
    Ok(ExitCode::SUCCESS)
}
