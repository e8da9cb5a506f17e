//! One load under one or more profilers, while perf counts the ticks of their timers.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::ticks;
use crate::shell::{Run, as_root, command, target_dir, words};

/// The name of each of the load's threads.
const LOAD: &str = "stress-load";
const PROFILER: &str = "stress-profiler";

pub struct Trial {
    dir: PathBuf,
}

pub struct Outcome {
    pub reports: Vec<Report>,
    /// The most that the profiler held in each third of the run, if the load measured it.
    pub peaks: Vec<(&'static str, [u64; 3])>,
}

/// What one profiler saw of the load.
pub struct Report {
    /// Its ticks that interrupted the load, by the kernel's own tracepoint.
    pub fired: u64,
    pub samples: u64,
    pub whole_percent: f64,
    /// Whether a stack began outside all code, which none of the load's does.
    pub has_wild_frames: bool,
    pub losses: BTreeMap<String, u64>,
}

impl Trial {
    /// Its files stay in `target/stress` until the next trial of that name.
    pub fn new(profiler: &Path, name: &str) -> Result<Self> {
        let dir = target_dir()?.join("stress").join(name);
        let mut remove = words("rm -rf");
        remove.arg(&dir);
        as_root(remove).run()?;
        fs::create_dir_all(&dir)?;
        words("cc -O2 -pthread xtask/src/stress/load.c -o")
            .arg(dir.join(LOAD))
            .run()?;
        std::os::unix::fs::symlink(profiler, dir.join(PROFILER))?;
        Ok(Self { dir })
    }

    pub fn run(&self, profilers: &[&str], load: &str) -> Result<Outcome> {
        let mut counted = ticks::recorder(LOAD, PROFILER)?;
        let output = |index| format!("profile-{index}");
        for (index, arguments) in profilers.iter().enumerate() {
            counted
                .arg(self.dir.join(PROFILER))
                .args(arguments.split(' '));
            counted.args([&output(index), "--as-root", "--"]);
        }
        counted.arg(self.dir.join(LOAD)).args(load.split(' '));
        let measures = self.read(counted)?;
        let peaks = peaks(&measures);
        ensure!(
            !load.starts_with("programs") || !peaks.is_empty(),
            "cannot read the load's measures: {measures:?}"
        );
        let fired = ticks::count(&self.read(ticks::printer())?);
        ensure!(
            fired.len() == profilers.len(),
            "ticks by profiler: {fired:?}"
        );
        let reports = fired.into_iter().enumerate();
        Ok(Outcome {
            reports: reports
                .map(|(index, fired)| self.report(&output(index), fired))
                .collect::<Result<_>>()?,
            peaks,
        })
    }

    fn report(&self, profile: &str, fired: u64) -> Result<Report> {
        let mut report = command(self.dir.join(PROFILER));
        report.args([
            "report",
            profile,
            "--json",
            "--sort",
            "dso",
            "--event",
            "cpu-clock",
            "--comm",
            LOAD,
        ]);
        let mut report: serde_json::Value = serde_json::from_str(&self.read(report)?)?;
        Ok(Report {
            fired,
            samples: report["samples"]
                .as_u64()
                .context("the report has no samples")?,
            whole_percent: report["whole_stacks"].as_f64().unwrap_or(0.0),
            has_wild_frames: report["rows"].to_string().contains("[unmapped]"),
            losses: serde_json::from_value(report["losses"].take())?,
        })
    }

    fn read(&self, mut command: Command) -> Result<String> {
        command.current_dir(&self.dir).env("DEBUGINFOD_URLS", "");
        as_root(command).read()
    }
}

/// From lines with a number for each resource.
fn peaks(measures: &str) -> Vec<(&'static str, [u64; 3])> {
    let resources = ["descriptors", "resident KiB"].into_iter().enumerate();
    let peaks = resources.filter_map(|(column, resource)| {
        let number = |line: &str| line.split(' ').nth(column)?.parse::<u64>().ok();
        let numbers = Vec::from_iter(measures.lines().filter_map(number));
        let mut thirds = numbers.chunks(numbers.len().div_ceil(3).max(1));
        let mut peak = || thirds.next()?.iter().copied().max();
        Some((resource, [peak()?, peak()?, peak()?]))
    });
    peaks.collect()
}

impl Report {
    /// A cut stack's sample was kept, and a throttled timer does not tick.
    pub fn accounted_for(&self) -> u64 {
        let losses = self.losses.iter();
        let dropped =
            losses.filter(|(cause, _)| !cause.starts_with("cut_") && *cause != "throttled");
        self.samples + dropped.map(|(_, count)| count).sum::<u64>()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for report in &self.reports {
            let (fired, accounted) = (report.fired, report.accounted_for());
            write!(f, "fired {fired}, accounted for {accounted}: ")?;
            write!(
                f,
                "kept {}, {:.2}% whole",
                report.samples, report.whole_percent
            )?;
            for (cause, count) in &report.losses {
                write!(f, ", {cause} {count}")?;
            }
            writeln!(f)?;
        }
        self.peaks.iter().try_for_each(|(resource, peaks)| {
            writeln!(f, "{resource}, most in each third: {peaks:?}")
        })
    }
}
