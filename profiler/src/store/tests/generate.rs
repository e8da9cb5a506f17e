//! Stores at full size, which `cargo xtask bench` has made at PROFILER_BENCH_STORE.

use std::{
    env,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use super::{DAY, EPOCH, HOUR, SECOND, at, between, host::Host, total};
use crate::{
    sink,
    store::{Limits, Query, Store, sqlite::Writer},
};

const LIMITS: Limits = Limits {
    retain: None,
    max_bytes: None,
};

fn busy_host(name: String) -> Host {
    Host {
        name,
        busy_cpus: 8,
        stacks: 200_000,
        release: 1,
    }
}

fn location() -> PathBuf {
    env::var_os("PROFILER_BENCH_STORE")
        .expect("PROFILER_BENCH_STORE")
        .into()
}

#[test]
#[ignore = "for the benchmark"]
fn a_week_of_a_busy_host() {
    let (host, end_ns) = (busy_host("busy".into()), EPOCH + 7 * DAY);
    let mut writer = Writer::open(&location(), LIMITS, at(EPOCH)).unwrap();
    let mut now_ns = EPOCH;
    // Intervals as long as the windows that they will end up in give the same store, sooner.
    for (age_ns, length) in [(3 * DAY, 3600), (DAY, 600), (HOUR, 60), (0, 10)] {
        while now_ns < end_ns - age_ns {
            writer.append(&host.slice(now_ns, length * SECOND)).unwrap();
            now_ns += length * SECOND;
        }
        writer.tidy(at(end_ns)).unwrap();
    }
    let week = Store::open(&location())
        .unwrap()
        .profile(&between(EPOCH, end_ns));
    assert_eq!(
        total(&week.unwrap()),
        7 * DAY / SECOND * 19 * host.busy_cpus
    );
}

#[test]
#[ignore = "for the benchmark"]
fn a_hundred_agents() {
    const AGENTS: u64 = 100;
    const INTERVALS: u64 = 12;
    let (url, spools) = (location(), tempfile::tempdir().unwrap());
    let start = |number| {
        let host = busy_host(format!("host-{number}"));
        let sink = sink::store(&url, &host.name, spools.path(), LIMITS).unwrap();
        (host, sink)
    };
    // Each sends on a thread of its own, and each interval by itself, as a daemon does.
    let mut agents: Vec<_> = (0..AGENTS).map(start).collect();
    for interval in 0..INTERVALS {
        for (host, sink) in &mut agents {
            let mut slice = host.slice(EPOCH + interval * 10 * SECOND, 10 * SECOND);
            sink.deliver(&mut slice).unwrap();
        }
        let deadline = Instant::now() + Duration::from_secs(600);
        while (agents.iter()).any(|(_, sink)| sink.account().tally().spooled > 0) {
            assert!(Instant::now() < deadline, "the spools did not empty");
            thread::sleep(Duration::from_millis(100));
        }
    }
    let store = Store::open(&url).unwrap();
    let profile = store.profile(&Query::default()).unwrap();
    assert_eq!(
        (total(&profile), profile.about.losses.len()),
        (AGENTS * INTERVALS * 10 * 19 * 8, 0)
    );
    assert_eq!(store.hosts(&Query::default()).unwrap().len() as u64, AGENTS);
}
