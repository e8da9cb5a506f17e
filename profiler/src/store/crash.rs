//! Deaths by signal, which a history keeps as samples of an event of their own.

use serde::Serialize;

use crate::profile::{LabelValue, Profile, Sample, label};

pub const CRASH_EVENT: &str = "crash";
const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, Serialize)]
pub struct Crash {
    pub time_ns: u64,
    pub host: String,
    pub comm: String,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// Such as `SIGSEGV`.
    pub signal: String,
    /// Root first.
    pub stack: Vec<String>,
}

pub fn list(profile: &Profile) -> Vec<Crash> {
    let mut samples: Vec<_> = profile.samples.iter().collect();
    samples.sort_by_key(|sample| std::cmp::Reverse(sample.time_ns));
    samples
        .into_iter()
        .take(MAX_LISTED)
        .map(|sample| crash(profile, sample))
        .collect()
}

fn crash(profile: &Profile, sample: &Sample) -> Crash {
    let labels = &profile.labels[sample.labels];
    let text = |key| {
        profile.label(sample.labels, key).map(|value| match value {
            LabelValue::Text(text) => profile.texts[text].to_string(),
            LabelValue::Number(number) => number.to_string(),
        })
    };
    let lines = profile.stacks[sample.stack]
        .iter()
        .flat_map(|&frame| &profile.frames[frame].lines);
    Crash {
        time_ns: sample.time_ns.unwrap_or(profile.about.start_ns),
        host: text(label::HOST).unwrap_or_else(|| profile.about.host.clone()),
        comm: profile.texts[labels.comm].to_string(),
        pid: labels.pid,
        tid: labels.tid,
        signal: text("signal").unwrap_or_default(),
        stack: lines
            .rev()
            .map(|line| profile.function_name(line.function).to_owned())
            .collect(),
    }
}
