//! Running under sudo, with capabilities alone, and with nothing.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    process::Command,
};

use crate::support::{CommandExt, Outcome, PROFILER, Sandbox, Skip, Test, need, tests};

const NOBODY: u32 = 65534;

pub fn tests() -> Vec<Test> {
    tests![
        without_privileges_it_names_what_is_missing,
        capabilities_are_enough,
        under_sudo_the_command_and_the_output_are_the_users,
    ]
}

/// A sandbox that `nobody` owns, with a copy of the profiler that they can reach.
fn nobodys_sandbox() -> Result<Sandbox, Skip> {
    need::tools(&["setpriv"])?;
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    sandbox.install(PROFILER, "profiler");
    chown(sandbox.dir(), Some(NOBODY), Some(NOBODY)).unwrap();
    Ok(sandbox)
}

fn as_nobody(sandbox: &Sandbox, capabilities: &str, words: &str) -> Command {
    let mut command = sandbox.command("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args([
        format!("--inh-caps={capabilities}"),
        format!("--ambient-caps={capabilities}"),
    ]);
    command.args(words.split_whitespace());
    command
}

fn without_privileges_it_names_what_is_missing() -> Outcome {
    let sandbox = nobodys_sandbox()?;
    as_nobody(&sandbox, "-all", "./profiler --duration 1")
        .exits_with(1)
        .says(&["CAP_BPF and CAP_PERFMON", "sudo"]);
    let findings = as_nobody(&sandbox, "+bpf", "./profiler doctor")
        .exits_with(1)
        .stdout;
    let verdict = |name| {
        findings
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
    };
    assert_eq!(
        ["CAP_BPF", "CAP_PERFMON", "CAP_SYSLOG"].map(verdict),
        ["ok", "MISSING", "missing"]
    );
    assert!(findings.contains("setcap"), "{findings}");
    Ok(())
}

fn capabilities_are_enough() -> Outcome {
    let sandbox = nobodys_sandbox()?;
    let mut granted =
        "+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore,+syslog".to_owned();
    if fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .unwrap()
        .trim()
        .parse::<i32>()
        .unwrap()
        > 2
    {
        granted += ",+sys_admin";
    }
    as_nobody(&sandbox, &granted, "./profiler doctor").succeeds();
    let own = as_nobody(
        &sandbox,
        &granted,
        "./profiler record -- grep CapEff /proc/self/status",
    )
    .succeeds();
    assert_eq!(
        own.stdout, "CapEff:\t0000000000000000\n",
        "the command must not inherit them"
    );

    // Another user's process, whose program is deleted.
    let mut target = sandbox.command("./chain").arg("100000").start();
    target.await_phrase("ready");
    fs::remove_file(sandbox.path("chain")).unwrap();
    as_nobody(
        &sandbox,
        &granted,
        &format!("./profiler record -p {} --duration 0.5", target.pid()),
    )
    .succeeds();
    sandbox
        .folded()
        .assert_through("main;outer;inner;leaf", 99.0);
    Ok(())
}

fn under_sudo_the_command_and_the_output_are_the_users() -> Outcome {
    need::tools(&["sudo", "unshare", "mount"])?;
    let sandbox = nobodys_sandbox()?;
    sandbox.write(
        "job",
        "./chain 50 >/dev/null; echo $(id -u) $(id -G) $GREETING $PATH",
    );
    // The rule exists only in a mount namespace of our own.
    let script = "mount -t tmpfs -o mode=755 none /etc/sudoers.d
        echo 'nobody ALL=(root) NOPASSWD: ALL' >/etc/sudoers.d/test
        exec setpriv --reuid=65534 --regid=65534 --clear-groups \
            env GREETING=hello PATH=/own:/usr/bin:/bin sudo -n ./profiler record $1 -- sh job";
    let run = |flag| {
        sandbox
            .command("unshare")
            .args(["-m", "sh", "-ec", script, "-", flag])
            .succeeds()
            .stdout
    };
    assert_eq!(run(""), "65534 65534 hello /own:/usr/bin:/bin\n");
    assert_eq!(
        fs::metadata(sandbox.path("profile.pb.gz")).unwrap().uid(),
        NOBODY
    );
    assert!(
        as_nobody(&sandbox, "-all", "./profiler report --stdio")
            .succeeds()
            .stdout
            .contains("leaf")
    );
    assert!(run("--as-root").starts_with("0 0 "));
    Ok(())
}
