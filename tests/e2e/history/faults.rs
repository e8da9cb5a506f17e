//! Kills, full disks and full pipes.

use std::{env, io::Write, thread, time::Duration};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};

use super::{QUICKLY, await_growth, await_loss_in_metrics, hot_samples, with_workload};
use crate::support::{CommandExt, Outcome, PROFILER, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        kills_at_random_moments_never_damage_the_store,
        a_full_disk_costs_only_what_could_not_be_written,
        a_deleted_store_is_made_again_though_nobody_reads_the_log,
        a_file_that_never_opens_stops_neither_the_others_nor_the_end,
    ]
}

/// Five kills, or as many as PROFILER_TEST_KILLS says.
fn kills_at_random_moments_never_damage_the_store() -> Outcome {
    let sandbox = with_workload()?;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..env::var("PROFILER_TEST_KILLS").map_or(5, |kills| kills.parse().unwrap()) {
        // At this interval the writer is nearly always in a transaction.
        let mut daemon = sandbox
            .profiler("daemon --interval 5ms -F 999 --store store -- sh job")
            .start();
        daemon.await_phrase("Recording");
        await_growth(&sandbox, "store");
        let seen = hot_samples(&sandbox, "store");
        thread::sleep(Duration::from_micros(random.u64(..50_000)));
        drop(daemon);
        assert!(hot_samples(&sandbox, "store") >= seen);
        let db = rusqlite::Connection::open_with_flags(
            sandbox.path("store/history.sqlite"),
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        );
        assert_eq!(
            db.unwrap()
                .query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
                .unwrap(),
            "ok"
        );
    }
    Ok(())
}

fn a_full_disk_costs_only_what_could_not_be_written() -> Outcome {
    let sandbox = with_workload()?;
    need::tools(&["unshare"])?;
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=8m none disk; exec '{PROFILER}' {QUICKLY} --store disk/store --listen 0 -- sh job"
    );
    let mut daemon = sandbox
        .command("unshare")
        .args(["-m", "sh", "-ec", &script])
        .start();
    daemon.await_phrase("Recording");
    let disk = format!("/proc/{}/cwd/disk", daemon.pid());
    sandbox.shell(&format!("! cat /dev/zero > {disk}/ballast"));
    daemon.await_phrase("disk is full; sampling goes on");
    await_loss_in_metrics(&daemon, "store_failed");
    sandbox.shell(&format!("rm {disk}/ballast"));
    daemon.await_phrase("can write to the store again");
    let mut report = sandbox.command("nsenter");
    report.args([
        "-m",
        "-w",
        "-t",
        &daemon.pid().to_string(),
        PROFILER,
        "report",
        "--json",
        "disk/store",
    ]);
    crate::support::wait_until("the loss to be stored", || {
        let output = report.output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout)
            .is_ok_and(|json| json["losses"]["store_failed"].as_u64() > Some(0))
    });
    Ok(())
}

fn a_deleted_store_is_made_again_though_nobody_reads_the_log() -> Outcome {
    let sandbox = with_workload()?;
    sandbox.shell("mkfifo full");
    let pipe = std::fs::File::options()
        .read(true)
        .write(true)
        .open(sandbox.path("full"));
    let mut pipe = pipe.unwrap();
    let size = fcntl(&pipe, FcntlArg::F_GETPIPE_SZ).unwrap();
    pipe.write_all(&vec![b'x'; size as usize]).unwrap();
    let job = sandbox.command("sh").arg("job").start();
    let script = format!(
        "exec '{PROFILER}' -v {QUICKLY} --store store --listen 0 -p {} > full 2>&1",
        job.pid()
    );
    let daemon = sandbox.command("sh").args(["-c", &script]).start();
    await_growth(&sandbox, "store");
    sandbox.shell("mv store doomed; rm -r doomed");
    await_growth(&sandbox, "store");
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.finish().status, Some(0));
    Ok(())
}

fn a_file_that_never_opens_stops_neither_the_others_nor_the_end() -> Outcome {
    let sandbox = with_workload()?;
    sandbox.add("withholder.c", "gcc -O2", "withholder")?;
    sandbox.add("chain.c", "gcc -O2", "hung")?;
    let mut hung = sandbox.command("./hung").arg("600000").start();
    hung.await_phrase("ready");
    let mut withholder = sandbox.command("./withholder").arg("hung").start();
    withholder.await_phrase("ready");
    let healthy = sandbox.command("./shares").args(["600000", "0"]).start();
    let words = format!(
        "{QUICKLY} --store store -p {},{}",
        hung.pid(),
        healthy.pid()
    );
    let mut daemon = sandbox.profiler(&words).start();
    daemon.await_phrase("Recording");
    (0..3).for_each(|_| await_growth(&sandbox, "store"));
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.finish().status, Some(0));
    assert!(super::stacks(&sandbox, "store").of_comm("hung").total() > 0);
    Ok(())
}
