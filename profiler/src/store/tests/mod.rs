//! Stores filled with generated history. The daemon's own tests are in `tests/e2e/history`.

mod generate;
mod host;
mod local;

const SECOND: u64 = 1_000_000_000;
const HOUR: u64 = 3600 * SECOND;
const DAY: u64 = 24 * HOUR;
/// A midnight in 2026.
const EPOCH: u64 = 20_500 * DAY;

fn total(profile: &crate::profile::Profile) -> u64 {
    super::relay::sample_count(profile)
}

fn between(since_ns: u64, until_ns: u64) -> super::Query {
    super::Query {
        since_ns: Some(since_ns),
        until_ns: Some(until_ns),
        ..Default::default()
    }
}
