//! What `diff` and `compare` do once they have two profiles: the answer, and the gate.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use super::report::{parse_percent, to_stdout};
use crate::{
    error::{Usage, failure, hinted},
    output::{self, Access},
    profile::{
        Coverage, EventId, Profile,
        analysis::{
            Stacks,
            diff::{Diff, matching_events, prepare},
        },
    },
    terminal::{listed, note, printable, warn},
    view::{page, svg, text},
};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Comparison", about = None, long_about = None)]
pub struct ComparisonArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// Also write red and blue flame graphs, to a file ending in .html or .svg
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Exit with 1 if a function's own cost grew beyond noise, by more than this percentage of the earlier total
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth)]
    fail_above: Option<f64>,

    /// The same, for a function with its callees
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth)]
    fail_above_total: Option<f64>,

    /// Compare shares, even where time or CPUs used could be: for sides that did unlike amounts of work
    #[arg(long)]
    shares: bool,

    /// In the table, count each function with its callees
    #[arg(long)]
    children: bool,

    /// Leave out of the table what did not change significantly and has a smaller share
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5, value_parser = parse_percent)]
    percent_limit: f64,
}

fn parse_growth(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|it| (0.0..f64::INFINITY).contains(it))
        .ok_or("expected a number of 0 or more")
}

#[derive(Clone, Copy)]
pub enum Picture {
    Page,
    Svg,
}

impl ComparisonArgs {
    /// Fails if `-o` names no kind of picture.
    pub fn picture(&self) -> Result<Option<(&Path, Picture)>> {
        let Some(path) = self.output.as_deref() else {
            return Ok(None);
        };
        match path
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase()
            .to_str()
        {
            Some("html" | "htm") => Ok(Some((path, Picture::Page))),
            Some("svg") => Ok(Some((path, Picture::Svg))),
            _ => Err(hinted(
                Usage(format!("{} names no kind of picture", path.display())),
                "give -o a new name that ends in .html or .svg",
            )),
        }
    }

    /// `names` are what the user calls the sides.
    pub fn answer(
        &self,
        names: [&str; 2],
        mut profiles: [Profile; 2],
        origin: &page::Origin,
    ) -> Result<ExitCode> {
        keep_matching_events(names, &mut profiles)?;
        let [before, after] = &mut profiles;
        prepare(before, after);
        if self.shares {
            (before.about.coverage, after.about.coverage) = (Coverage::Unknown, Coverage::Unknown);
        }
        let profiles = profiles.each_ref();
        let stacks = profiles.map(|profile| Stacks::new(profile, EventId::from_index(0)));
        let diff = Diff::new(profiles, stacks.each_ref());

        if let Some((path, picture)) = self.picture()? {
            output::write(path, Access::Shared, |out| match picture {
                Picture::Page => Ok(page::write_diff(profiles[0], profiles[1], origin, out)?),
                Picture::Svg => Ok(svg::diff::write(profiles, stacks.each_ref(), &diff, out)?),
            })?;
            note(format!("wrote {}", path.display()));
        }
        let complaints = self.complaints(&diff);
        let gate = (self.fail_above.or(self.fail_above_total)).map(|_| complaints.is_empty());
        let options = text::diff::Options {
            children: self.children,
            limit: self.percent_limit,
        };
        let printed = to_stdout(|out| {
            Ok(match (self.json, self.markdown) {
                (true, _) => text::json::write_diff(profiles, &diff, out),
                (_, true) => {
                    text::diff::markdown::write(names, profiles, &diff, options, gate, out)
                }
                _ => text::diff::write(profiles, &diff, options, out),
            }?)
        });
        let outgrows =
            |limit| (diff.changes.iter()).any(|it| it.children_significant && it.growth[1] > limit);
        if complaints.is_empty()
            && self.fail_above_total.is_none()
            && self.fail_above.is_some_and(outgrows)
        {
            warn(
                "a function grew by more than that with its callees, which only --fail-above-total tests",
            );
        }
        // The verdict stands even if the reader closed the pipe.
        anyhow::ensure!(
            complaints.is_empty(),
            "{}",
            printable(&complaints.join("; "))
        );
        printed.map(|()| ExitCode::SUCCESS)
    }

    /// One for each gate that failed.
    fn complaints(&self, diff: &Diff) -> Vec<String> {
        let complaint = |(kind, (limit, what)): (usize, (Option<f64>, &str))| {
            let limit = limit?;
            let grown = diff.changes.iter().filter(|it| {
                [it.significant, it.children_significant][kind] && it.growth[kind] > limit
            });
            let mut grown: Vec<_> = grown.collect();
            if kind == 1 {
                // Every caller grew with it, up to the program's entry, so the innermost go first.
                grown.sort_by_key(|it| it.children[1].value);
            }
            let words = grown
                .iter()
                .map(|it| format!("{} ({:+.2})", it.identity.name, it.growth[kind]));
            let words: Vec<_> = words.collect();
            let names = listed(words.iter().map(String::as_str), 8);
            (!words.is_empty()).then(|| format!("grew{what} by more than {limit} points: {names}"))
        };
        let gates = [
            (self.fail_above, ""),
            (self.fail_above_total, " with its callees"),
        ];
        gates
            .into_iter()
            .enumerate()
            .filter_map(complaint)
            .collect()
    }
}

/// Leaves each profile with only the event to compare.
fn keep_matching_events(names: [&str; 2], profiles: &mut [Profile; 2]) -> Result<()> {
    let (before, after) = matching_events(&profiles[0], &profiles[1]).ok_or_else(|| {
        let [before, after] = [0, 1].map(|side| {
            let events = profiles[side]
                .events
                .iter()
                .map(|(_, event)| event.name.as_str());
            format!("{} has {}", names[side], listed(events, 4))
        });
        failure(
            format!("the sides measure unlike things: {before}, and {after}"),
            "record both with the same options",
        )
    })?;
    let [was, is] = [
        &profiles[0].events[before].name,
        &profiles[1].events[after].name,
    ];
    if was != is {
        note(format!("comparing {was} with {is}"));
    } else if profiles.iter().all(|profile| profile.events.len() > 1) {
        note(format!("comparing {was}; --event chooses another"));
    }
    for (profile, event) in profiles.iter_mut().zip([before, after]) {
        let kept: Vec<_> = profile.events.iter().map(|(id, _)| id == event).collect();
        profile.retain_events(&kept);
    }
    Ok(())
}
