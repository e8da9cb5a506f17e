//! Perf maps and jitdump files.

use super::remove_map;
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, harness::Skip, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_reused_address_has_each_name_in_its_time,
        a_containers_map_is_read_under_its_own_pid,
        another_users_map_is_ignored,
    ]
}

fn with_jit() -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile("tiny_jit.c", "gcc -O2 -static")?, "jit");
    Ok(sandbox)
}

fn a_reused_address_has_each_name_in_its_time() -> Outcome {
    let sandbox = with_jit()?;
    for format in ["map", "dump"] {
        remove_map(
            &sandbox
                .profiler(&format!("record -- ./jit {format} first second"))
                .succeeds(),
        );
        let stacks = sandbox.folded();
        for name in ["first", "second"] {
            stacks.assert_through(&format!("main;{name}"), 25.0);
            stacks.assert_through(&format!("main;{name};callback"), 1.0);
        }
    }
    Ok(())
}

fn a_containers_map_is_read_under_its_own_pid() -> Outcome {
    need::tools(&["unshare", "chroot"])?;
    let sandbox = with_jit()?;
    sandbox.shell("mkdir tmp");
    let stacks = sandbox.record("-- unshare --pid --fork chroot . /jit map inside");
    stacks.of_comm("jit").assert_through("main;inside", 90.0);
    sandbox.shell("test -f tmp/perf-1.map");
    Ok(())
}

fn another_users_map_is_ignored() -> Outcome {
    let sandbox = with_jit()?;
    let ran = sandbox
        .profiler("record -- ./jit map planted")
        .env("MAP_OWNER", "12345")
        .succeeds();
    remove_map(&ran);
    ran.says(&["ignored /tmp/perf-", "belongs to user 12345"]);
    let stacks = sandbox.folded();
    stacks.assert_through("main", 90.0);
    assert_eq!(stacks.through("planted").total(), 0);
    Ok(())
}
