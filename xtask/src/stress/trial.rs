//! One load under one or more profilers, while perf counts the ticks of their timers.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::shell::{Run, as_root, command, target_dir, words};

/// The name of each of the load's threads.
const LOAD: &str = "stress-load";
/// What the kernel calls at each tick of cpu-clock, whether or not a BPF program then runs.
const TIMER_FUNCTION: &str = "perf_swevent_hrtimer";

pub struct Trial<'a> {
    profiler: &'a Path,
    dir: PathBuf,
}

pub struct Outcome {
    /// Ticks that interrupted the load, by the kernel's own tracepoint.
    pub fired: u64,
    pub reports: Vec<Report>,
    /// The most that the profiler held in each third of the run, if the load measured it.
    pub peaks: Vec<(&'static str, [u64; 3])>,
}

/// What one profiler saw of the load.
pub struct Report {
    pub samples: u64,
    pub whole_percent: f64,
    pub losses: BTreeMap<String, u64>,
}

impl<'a> Trial<'a> {
    /// Its files stay in `target/stress` until the next trial of that name.
    pub fn new(profiler: &'a Path, name: &str) -> Result<Self> {
        let dir = target_dir()?.join("stress").join(name);
        let mut remove = words("rm -rf");
        remove.arg(&dir);
        as_root(remove).run()?;
        fs::create_dir_all(&dir)?;
        words("cc -O2 -pthread xtask/src/stress/load.c -o")
            .arg(dir.join(LOAD))
            .run()?;
        Ok(Self { profiler, dir })
    }

    pub fn run(&self, profilers: &[&str], load: &str) -> Result<Outcome> {
        let filter = format!("function == 0x{} && comm == \"{LOAD}\"", timer_function()?);
        // perf may mount tracefs, which then ends with the namespace.
        let mut counted =
            words("unshare --mount perf stat -a -x , -o fired -e timer:hrtimer_expire_entry");
        counted.args(["--filter", &filter, "--"]);
        let output = |index| format!("profile-{index}");
        for (index, arguments) in profilers.iter().enumerate() {
            counted.arg(self.profiler).args(arguments.split(' '));
            counted.args([&output(index), "--as-root", "--"]);
        }
        counted.arg(self.dir.join(LOAD)).args(load.split(' '));
        let measures = self.read(counted)?;

        let counts = fs::read_to_string(self.dir.join("fired"))?;
        let fired = counts
            .lines()
            .find_map(|line| line.split(',').next()?.parse().ok());
        Ok(Outcome {
            fired: fired.context("perf counted nothing")?,
            reports: (0..profilers.len())
                .map(|index| self.report(&output(index)))
                .collect::<Result<_>>()?,
            peaks: peaks(&measures),
        })
    }

    fn report(&self, profile: &str) -> Result<Report> {
        let mut report = command(self.profiler);
        report.args([
            "report",
            profile,
            "--json",
            "--sort",
            "comm",
            "--event",
            "cpu-clock",
            "--comm",
            LOAD,
        ]);
        let mut report: serde_json::Value = serde_json::from_str(&self.read(report)?)?;
        Ok(Report {
            samples: report["samples"]
                .as_u64()
                .context("the report has no samples")?,
            whole_percent: report["whole_stacks"].as_f64().unwrap_or(0.0),
            losses: serde_json::from_value(report["losses"].take())?,
        })
    }

    fn read(&self, mut command: Command) -> Result<String> {
        command.current_dir(&self.dir).env("DEBUGINFOD_URLS", "");
        as_root(command).read()
    }
}

fn timer_function() -> Result<String> {
    let line = as_root(words(&format!(
        "grep -m1 -w {TIMER_FUNCTION}$ /proc/kallsyms"
    )))
    .read()?;
    Ok(line.split(' ').next().unwrap_or_default().to_owned())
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

impl Outcome {
    /// A cut stack's sample was kept, and a throttled timer does not tick.
    pub fn accounted_for(&self) -> u64 {
        let losses = self.reports.iter().flat_map(|report| &report.losses);
        let dropped =
            losses.filter(|(cause, _)| !cause.starts_with("cut_") && *cause != "throttled");
        let kept = self.reports.iter().map(|report| report.samples);
        kept.chain(dropped.map(|(_, &count)| count)).sum()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "fired {}, accounted for {}",
            self.fired,
            self.accounted_for()
        )?;
        for report in &self.reports {
            write!(
                f,
                "\nkept {}, {:.2}% whole",
                report.samples, report.whole_percent
            )?;
            report
                .losses
                .iter()
                .try_for_each(|(cause, count)| write!(f, ", {cause} {count}"))?;
        }
        self.peaks.iter().try_for_each(|(resource, peaks)| {
            write!(f, "\n{resource}, most in each third: {peaks:?}")
        })
    }
}
