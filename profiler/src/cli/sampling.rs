//! The arguments that choose what to sample and how often.

use anyhow::Result;

use crate::{
    capture::{
        Probe,
        probes::{self, Pace},
    },
    event,
};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Events")]
pub struct SamplingArgs {
    /// What to sample (repeatable); see `profiler list` [default: cpu-clock]
    #[arg(short, long)]
    event: Vec<String>,

    /// Samples per second
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..))]
    freq: Option<u64>,

    /// Take a sample every N events; a clock counts nanoseconds
    #[arg(short, long, value_name = "N", conflicts_with = "freq", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
}

impl SamplingArgs {
    pub fn probes(&self, default_hertz: u64) -> Result<Vec<Box<dyn Probe>>> {
        let pace = self
            .freq
            .map(Pace::Frequency)
            .or(self.count.map(Pace::Period));
        let pace = pace.unwrap_or(Pace::Default(default_hertz));
        event::parse(&self.event)?
            .into_iter()
            .map(|event| probes::of_event(event, pace))
            .collect()
    }
}

/// In the form that a capture takes.
pub fn borrowed(probes: &mut [Box<dyn Probe>]) -> Vec<&mut dyn Probe> {
    probes
        .iter_mut()
        .map(|probe| &mut **probe as &mut dyn Probe)
        .collect()
}
