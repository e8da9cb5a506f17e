//! A clock that steps, CPUs that come and go, and the packaged service.

use std::fs;

use nix::time::{ClockId, clock_gettime, clock_settime};

use super::{await_growth, hot_samples, now, with_workload};
use crate::support::{Cgroups, CommandExt, Outcome, PROFILER, Test, need, tests, wait_until};

pub fn tests() -> Vec<Test> {
    tests![
        a_clock_step_loses_no_history,
        a_cpu_that_returns_is_sampled_again,
        the_packaged_service_samples_and_probes_under_systemd,
    ]
}

fn step_clock(seconds: i64) {
    let now = clock_gettime(ClockId::CLOCK_REALTIME).unwrap();
    clock_settime(
        ClockId::CLOCK_REALTIME,
        now + nix::sys::time::TimeSpec::new(seconds, 0),
    )
    .unwrap();
}

fn a_clock_step_loses_no_history() -> Outcome {
    const YEAR: i64 = 365 * 86_400;
    need::vm()?;
    let sandbox = with_workload()?;
    let _daemon = sandbox
        .profiler("daemon --interval 500ms --store store -- ./shares 600000 0")
        .start();
    await_growth(&sandbox, "store");
    let (kept, before) = (hot_samples(&sandbox, "store"), now());
    step_clock(YEAR);
    (0..2).for_each(|_| await_growth(&sandbox, "store --since 1h"));
    step_clock(-YEAR);
    await_growth(&sandbox, &format!("store --since {}", now()));
    assert!(hot_samples(&sandbox, &format!("store --until {before}")) >= kept);
    Ok(())
}

fn a_cpu_that_returns_is_sampled_again() -> Outcome {
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    need::vm()?;
    let sandbox = with_workload()?;
    fs::write(ONLINE, "0").unwrap();
    let mut daemon = sandbox
        .profiler("daemon --interval 500ms --store store")
        .start();
    daemon.await_phrase("Recording");
    for state in ["1", "0", "1"] {
        fs::write(ONLINE, state).unwrap();
        let workload = sandbox
            .command("taskset")
            .args(["-c", state, "./shares", "600000", "0"])
            .start();
        await_growth(&sandbox, &format!("store --pid {}", workload.pid()));
    }
    Ok(())
}

/// systemd runs as the first process of a pid namespace, with no units but these.
fn the_packaged_service_samples_and_probes_under_systemd() -> Outcome {
    let sandbox = with_workload()?;
    need::vm()?;
    need::file("/lib/systemd/systemd")?;
    let cgroups = Cgroups::new("systemd")?;
    let packaging = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");
    let cgroup = cgroups.1.display();
    let script = format!(
        "mkdir -p /opt/units/profiler.service.d; cp shares /opt; cp '{PROFILER}' /usr/bin/profiler
         cd /opt/units; cp '{packaging}/profiler.service' .
         cp '{packaging}/sys-admin.conf' profiler.service.d
         printf '[Service]\\nStandardError=append:/opt/log\\nStandardOutput=null\\n' >profiler.service.d/log.conf
         for name in sysinit basic; do echo '[Unit]' >$name.target; done
         printf '[Unit]\\nWants=profiler.service\\n[Service]\\nStandardOutput=null\\nRestart=always\\n%s\\n' \\
             'ExecStart=/bin/sh -c \"while /opt/shares 300 0; do :; done\"' >work.service
         echo 'PROFILER_OPTIONS=--interval 500ms -e cpu-clock -e uprobe:/opt/shares:hot' >/etc/default/profiler
         echo $$ >{cgroup}/cgroup.procs
         exec unshare -pfmC --kill-child --mount-proc sh -ec '
             mount -t tmpfs none /run; umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
             exec env -i container=test SYSTEMD_UNIT_PATH=/opt/units /lib/systemd/systemd --unit=work.service'"
    );
    sandbox.write("boot", script);
    let systemd = sandbox.command("sh").args(["-e", "boot"]).start();
    let store = "/var/lib/private/profiler/history";
    for event in ["cpu-clock", "uprobe:/opt/shares:hot"] {
        wait_until(event, || {
            let log = fs::read_to_string("/opt/log").unwrap_or_default();
            assert!(!log.contains("error"), "{log}\n{:?}", systemd.printed());
            hot_samples(&sandbox, &format!("{store} --event {event}")) > 0
        });
    }
    Ok(())
}
