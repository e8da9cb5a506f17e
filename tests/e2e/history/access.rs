//! Which users of this machine a server without a token admits.

use std::os::unix::process::CommandExt as _;

use super::{await_growth, start, with_workload};
use crate::support::{CommandExt, Outcome, Running, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_file_is_served_to_those_who_may_read_it,
        a_store_is_served_to_those_who_may_read_it
    ]
}

const NOBODY: u32 = 65534;

fn status_for(uid: u32, sandbox: &Sandbox, server: &Running, route: &str) -> String {
    let url = format!("{}{route}", server.url());
    let mut curl = sandbox.command("curl");
    curl.args([
        "-qs",
        "--noproxy",
        "*",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code}",
        &url,
    ]);
    curl.uid(uid).gid(uid).succeeds().stdout
}

fn a_file_is_served_to_those_who_may_read_it() -> Outcome {
    need::root()?;
    need::tools(&["curl"])?;
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir d; echo 'main;work 1' > d/app.txt; chmod 600 d/app.txt");
    let mut serve = sandbox.profiler("serve d/app.txt --listen 0");
    let mut server = serve
        .envs([("SUDO_UID", "4242"), ("SUDO_GID", "4242")])
        .start();
    server.await_phrase("/\n");
    let status = |uid, route| status_for(uid, &sandbox, &server, route);
    assert_eq!(
        [0, 4242, NOBODY].map(|uid| status(uid, "")),
        ["200", "200", "403"]
    );
    for (change, expected) in [
        ("chmod 644 d/app.txt", "200"),
        ("chmod 700 d", "403"),
        ("chgrp 65534 d; chmod 750 d", "200"),
        ("echo 'other 1' > d/new; mv d/new d/app.txt", "403"),
    ] {
        sandbox.shell(change);
        assert_eq!(status(NOBODY, "api/v1/pprof"), expected, "after {change}");
    }
    Ok(())
}

fn a_store_is_served_to_those_who_may_read_it() -> Outcome {
    need::tools(&["curl"])?;
    let sandbox = with_workload()?;
    let daemon = start(&sandbox, "--store store --listen 0");
    await_growth(&sandbox, "store");
    let status = |route| status_for(NOBODY, &sandbox, &daemon, route);
    assert_eq!(
        ["api/v1/functions", "page-data", "metrics", "healthz"].map(status),
        ["403", "403", "200", "200"]
    );
    sandbox.shell("chgrp -R 65534 store");
    assert_eq!(status("api/v1/functions"), "200");
    Ok(())
}
