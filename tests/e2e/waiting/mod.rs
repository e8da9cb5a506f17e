//! `record --off-cpu` and `--wall`.

mod attaching;
mod limits;
mod states;

use std::{fs, time::Duration};

use crate::support::{
    CommandExt, Folded, Running, Sandbox, Test, compile, harness::Skip, need, wait_until,
};

const MILLISECOND: u64 = 1_000_000;

pub fn tests() -> Vec<Test> {
    let groups = [states::tests(), attaching::tests(), limits::tests()];
    groups.into_iter().flatten().collect()
}

fn with_workload() -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    let program = compile("waits.c", "gcc -O2 -fomit-frame-pointer -pthread")?;
    sandbox.install(program, "waits");
    Ok(sandbox)
}

/// The stacks of `profile.pb.gz`, in nanoseconds.
fn times(sandbox: &Sandbox, filter: &str) -> Folded {
    let words = format!("export --format folded {filter}");
    Folded::parse(&sandbox.profiler(&words).succeeds().stdout)
}

/// How long the recording in `profile.pb.gz` took, in nanoseconds.
fn duration(sandbox: &Sandbox) -> u64 {
    #[derive(prost::Message)]
    struct Pprof {
        #[prost(uint64, tag = "10")]
        duration_nanos: u64,
    }
    let file = fs::File::open(sandbox.path("profile.pb.gz")).unwrap();
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::MultiGzDecoder::new(file), &mut bytes).unwrap();
    <Pprof as prost::Message>::decode(&*bytes)
        .unwrap()
        .duration_nanos
}

/// Starts the workload, and waits until it has `threads` threads that no longer switch.
fn start_blocked(sandbox: &Sandbox, words: &str, threads: usize) -> Running {
    let workload = sandbox.command("./waits").args(words.split(' ')).start();
    let mut before = None;
    wait_until("blocked threads", || {
        std::thread::sleep(Duration::from_millis(50));
        let statuses = thread_ids(&workload).into_iter().map(|tid| {
            let status = fs::read_to_string(format!("/proc/{tid}/status")).unwrap();
            let is_asleep = status.contains("(sleeping)");
            is_asleep.then(|| status.split_once("voluntary_ctxt").unwrap().1.to_owned())
        });
        let now: Option<Vec<_>> = statuses.collect();
        let is_steady = now.as_ref().is_some_and(|all| all.len() == threads) && now == before;
        before = now;
        is_steady
    });
    workload
}

/// Oldest first.
fn thread_ids(process: &Running) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name());
    (names.map(|name| name.to_str().unwrap().parse().unwrap())).collect()
}

#[track_caller]
fn assert_within(percent: f64, found: u64, expected: u64, stacks: &Folded) {
    let error = 100.0 * found.abs_diff(expected) as f64 / expected as f64;
    assert!(error <= percent, "{found} is not {expected}:\n{stacks}");
}
