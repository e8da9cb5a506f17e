//! Stores at full size, for the benchmark. Each prints `figure NAME VALUE` and asserts only totals.

use std::{
    env, fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{DAY, EPOCH, HOUR, SECOND, between, host::Host, total};
use crate::store::{Keeper, Limits, Query, Store};

const LIMITS: Limits = Limits {
    retain: Duration::from_nanos(7 * DAY),
    max_bytes: 1 << 30,
};

fn busy_host(name: String) -> Host {
    Host {
        name,
        busy_cpus: 8,
        stacks: 200_000,
        release: 1,
    }
}

fn timed<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!("figure {name}_seconds {:.3}", began.elapsed().as_secs_f64());
    result
}

/// Set PROFILER_BENCH_STORE to a directory to keep the store, or to use one that was kept.
#[test]
#[ignore = "a benchmark"]
fn a_week_of_a_busy_host() {
    let temporary = tempfile::tempdir().unwrap();
    let directory =
        env::var_os("PROFILER_BENCH_STORE").map_or(temporary.path().join("store"), PathBuf::from);
    let (host, end_ns) = (busy_host("busy".into()), EPOCH + 7 * DAY);
    if !directory.exists() {
        let mut writer = crate::store::sqlite::Writer::open(&directory, LIMITS).unwrap();
        let mut now_ns = EPOCH;
        // Intervals as long as the windows that they will end up in give the same store, sooner.
        for (age_ns, length) in [(3 * DAY, 3600), (DAY, 600), (HOUR, 60), (0, 10)] {
            while now_ns < end_ns - age_ns {
                writer.append(&host.slice(now_ns, length * SECOND)).unwrap();
                now_ns += length * SECOND;
            }
            writer.tidy(end_ns).unwrap();
        }
    }
    let bytes: u64 = fs::read_dir(&directory)
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    println!("figure week_bytes {bytes}");
    let store = Store::open(&directory).unwrap();
    for (name, age_ns, hours) in [
        ("last_hour", HOUR, 1),
        ("hour_today", 9 * HOUR, 1),
        ("hour_yesterday", 2 * DAY, 1),
        ("oldest_hour", 7 * DAY, 1),
        ("week", 7 * DAY, 168),
    ] {
        let profile = timed(name, || {
            store
                .profile(&between(end_ns - age_ns, end_ns - age_ns + hours * HOUR))
                .unwrap()
        });
        assert_eq!(total(&profile), hours * 3600 * 19 * host.busy_cpus);
    }
    timed("week_timeline", || {
        store.timeline(&Query::default(), 600).unwrap()
    });
}

#[test]
#[ignore = "a benchmark; set PROFILER_BENCH_CLICKHOUSE to the URL of an empty database"]
fn a_hundred_agents() {
    const AGENTS: u64 = 100;
    const INTERVALS: u64 = 6;
    let url = env::var("PROFILER_BENCH_CLICKHOUSE").expect("PROFILER_BENCH_CLICKHOUSE");
    let (url, spools) = (Path::new(&url), tempfile::tempdir().unwrap());
    let agent = |number| {
        let host = busy_host(format!("host-{number}"));
        let mut keeper = Keeper::open(url, &host.name, spools.path(), LIMITS).unwrap();
        (0..INTERVALS).for_each(|n| {
            keeper
                .append(&host.slice(EPOCH + n * 10 * SECOND, 10 * SECOND))
                .unwrap()
        });
        keeper
    };
    let is_sent = || {
        fs::read_dir(&spools)
            .unwrap()
            .all(|spool| fs::read_dir(spool.unwrap().path()).unwrap().count() == 0)
    };
    timed("fleet_write", || {
        let _agents: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..AGENTS)
                .map(|number| scope.spawn(move || agent(number)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        let deadline = Instant::now() + Duration::from_secs(900);
        while !is_sent() {
            assert!(Instant::now() < deadline, "the spools did not empty");
            thread::sleep(Duration::from_millis(100));
        }
    });
    let store = Store::open(url).unwrap();
    let profile = timed("fleet_query", || store.profile(&Query::default()).unwrap());
    assert_eq!(
        (total(&profile), profile.about.losses.len()),
        (AGENTS * INTERVALS * 10 * 19 * 8, 0)
    );
    assert_eq!(store.hosts(&Query::default()).unwrap().len() as u64, AGENTS);
}
