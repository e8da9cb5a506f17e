//! `cargo xtask stress`: extreme loads, under which every sample must be kept or counted as lost.

mod ticks;
mod trial;

use std::path::{self, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::trial::{Outcome, Trial};
use crate::{cargo, shell::announce, tools};

/// The share of ticks that may be unaccounted for. In a storm, the kernel can withhold a few in a
/// thousand from any profiler, perf included, and leave no sign of it.
const TOLERANCE: f64 = 0.005;
const LEAST_WHOLE_PERCENT: f64 = 99.0;
/// How much more a resource may take in the last third of a run than in the middle one.
const MOST_GROWTH: f64 = 1.25;

struct Scenario {
    name: &'static str,
    /// Their arguments, up to the output's name. Each runs the next as its command.
    profilers: &'static [&'static str],
    /// For `load.c`.
    load: &'static str,
}

const SCENARIOS: [Scenario; 5] = [
    Scenario {
        name: "storm",
        profilers: &["record -q -F 4999 -o"],
        load: "storm 900",
    },
    Scenario {
        name: "threads",
        profilers: &["record -q -F 4999 -o"],
        load: "threads 5000",
    },
    Scenario {
        name: "20khz",
        profilers: &["record -q -F 20000 -o"],
        load: "deep 2500",
    },
    Scenario {
        name: "two",
        profilers: &["record -q -F 4999 -o", "record -q -F 4001 -T -o"],
        load: "storm 450",
    },
    Scenario {
        name: "programs",
        profilers: &["daemon -F 4999 --interval 1s --store"],
        load: "programs 10000",
    },
];

pub fn run(args: &[String]) -> Result<()> {
    let (mut chosen, mut profiler) = (Vec::new(), None::<PathBuf>);
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match SCENARIOS.iter().find(|scenario| scenario.name == arg) {
            Some(scenario) => chosen.push(scenario),
            None if arg == "--profiler" => {
                profiler = Some(path::absolute(
                    args.next().context("--profiler takes a file")?,
                )?)
            }
            None => bail!(
                "`{arg}` is not one of {}",
                SCENARIOS.map(|scenario| scenario.name).join(", ")
            ),
        }
    }
    if chosen.is_empty() {
        chosen.extend(&SCENARIOS);
    }
    tools::require(&[tools::BUILD, tools::STRESS])?;
    let profiler = profiler.map_or_else(cargo::profiler, Ok)?;
    let mut failed = Vec::new();
    for scenario in chosen {
        announce(&format!("Stress: {}", scenario.name));
        let outcome =
            Trial::new(&profiler, scenario.name)?.run(scenario.profilers, scenario.load)?;
        print!("{outcome}");
        let faults = faults(&outcome);
        faults.iter().for_each(|fault| println!("FAILED: {fault}"));
        failed.extend(faults.first().map(|_| scenario.name));
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn faults(outcome: &Outcome) -> Vec<String> {
    let mut faults = Vec::new();
    for report in &outcome.reports {
        let (fired, accounted) = (report.fired, report.accounted_for());
        if fired == 0 || fired.abs_diff(accounted) as f64 > TOLERANCE * fired as f64 {
            faults.push(format!("{accounted} of {fired} ticks are accounted for"));
        }
    }
    if outcome
        .reports
        .iter()
        .any(|report| report.whole_percent < LEAST_WHOLE_PERCENT)
    {
        faults.push(format!("under {LEAST_WHOLE_PERCENT}% of stacks are whole"));
    }
    if outcome.reports.iter().any(|report| report.has_wild_frames) {
        faults.push("a frame is in no code".into());
    }
    for (resource, [_, middle, last]) in &outcome.peaks {
        if *last as f64 > MOST_GROWTH * *middle as f64 {
            faults.push(format!("the profiler's {resource} did not level off"));
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::{Outcome, faults, trial::Report};

    #[test]
    fn each_shortfall_fails() {
        let count = |samples, whole_percent, cause: &str, last| {
            let losses = [(cause.to_owned(), 100)].into();
            let reports = vec![Report {
                fired: 10_000,
                samples,
                whole_percent,
                has_wild_frames: false,
                losses,
            }];
            faults(&Outcome {
                reports,
                peaks: vec![("descriptors", [500, 600, last])],
            })
            .len()
        };
        assert_eq!(count(9900, 100.0, "ring_full", 600), 0);
        assert_eq!(count(9900, 100.0, "cut_ring_full", 600), 1);
        assert_eq!(count(10_000, 100.0, "ring_full", 600), 1);
        assert_eq!(count(9900, 98.0, "ring_full", 900), 2);
    }
}
