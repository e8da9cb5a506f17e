//! `profiler diff`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use super::{
    input::ReadArgs,
    report::{parse_percent, to_stdout},
};
use crate::{
    error::{Usage, failure, hinted},
    output::{self, Access},
    profile::{
        EventId, Profile,
        analysis::{
            Stacks,
            diff::{Diff, growth, matching_events, prepare},
        },
    },
    terminal::{note, warn},
    view::{page, svg, text},
};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The earlier profile: any input, or a range of a store as STORE@SINCE..UNTIL
    before: PathBuf,

    /// The later profile
    after: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Also write red and blue flame graphs, to a file ending in .html or .svg
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Exit with 1 if a function's self share grew significantly, and by more than this many points
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    /// Leave out of the table what did not change significantly and has a smaller share
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5, value_parser = parse_percent)]
    percent_limit: f64,

    #[command(flatten)]
    reading: ReadArgs,
}

#[derive(Clone, Copy)]
enum Picture {
    Page,
    Svg,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let picture = args
        .output
        .as_deref()
        .map(|path| picture_for(path, &args))
        .transpose()?;
    let mut profiles = [
        args.reading.load(&args.before)?,
        args.reading.load(&args.after)?,
    ];
    keep_matching_events(&mut profiles)?;
    let [before, after] = &mut profiles;
    prepare(before, after);
    let first = EventId::from_index(0);
    let sides = profiles
        .each_ref()
        .map(|profile| (profile, &profile.events[first]));
    let stacks = profiles
        .each_ref()
        .map(|profile| Stacks::new(profile, first));
    let diff = Diff::new(&stacks[0], &stacks[1]);

    if let Some((path, picture)) = args.output.as_deref().zip(picture) {
        output::write(path, Access::Shared, |out| match picture {
            Picture::Page => Ok(page::write_diff(&profiles[0], &profiles[1], out)?),
            Picture::Svg => Ok(svg::diff::write(sides, stacks.each_ref(), out)?),
        })?;
        note(format!("wrote {}", path.display()));
    }
    let printed = to_stdout(|out| match args.json {
        true => Ok(text::json::write_diff(sides, &diff, out)?),
        false => Ok(text::diff::write(sides, &diff, args.percent_limit, out)?),
    });
    // The verdict stands even if the reader closed the pipe.
    args.fail_above
        .map_or(Ok(()), |points| check_growth(&diff, points))?;
    printed.map(|()| ExitCode::SUCCESS)
}

fn picture_for(path: &Path, args: &Args) -> Result<Picture> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let is_input = [&args.before, &args.after]
        .iter()
        .any(|input| identity(input) == identity(path));
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let problem = match ending.to_str() {
        _ if is_input && path.exists() => "is one of the inputs",
        Some("html" | "htm") => return Ok(Picture::Page),
        Some("svg") => return Ok(Picture::Svg),
        _ => "names no kind of picture",
    };
    let what = Usage(format!("{} {problem}", path.display()));
    Err(hinted(
        what,
        "give -o a new name that ends in .html or .svg",
    ))
}

/// Leaves each profile with only the event to compare.
fn keep_matching_events(profiles: &mut [Profile; 2]) -> Result<()> {
    let (before, after) = matching_events(&profiles[0], &profiles[1])
        .ok_or_else(|| failure("there are no samples to compare", "loosen the filters"))?;
    let names = [
        &profiles[0].events[before].name,
        &profiles[1].events[after].name,
    ];
    if names[0] != names[1] {
        warn(format!(
            "the profiles share no event; comparing {} with {}",
            names[0], names[1]
        ));
    } else if profiles.iter().all(|profile| profile.events.len() > 1) {
        note(format!("comparing {}; --event chooses another", names[0]));
    }
    for (profile, event) in profiles.iter_mut().zip([before, after]) {
        let kept: Vec<_> = profile.events.iter().map(|(id, _)| id == event).collect();
        profile.retain_events(&kept);
    }
    Ok(())
}

fn check_growth(diff: &Diff, points: f64) -> Result<()> {
    let grown = diff.grown_by(points).map(|change| {
        format!(
            "{} ({:+.2})",
            change.identity.name,
            growth(&diff.totals, change.own)
        )
    });
    let grown: Vec<_> = grown.collect();
    anyhow::ensure!(
        grown.is_empty(),
        "grew by more than {points} points: {}",
        grown.join(", ")
    );
    Ok(())
}
