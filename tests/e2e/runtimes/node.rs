//! Node.js.

use super::remove_map;
use crate::support::{
    CommandExt, Outcome, Sandbox, Test, harness::Skip, need, tests, workload_source,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_launched_script_has_its_own_names,
        without_hints_the_summary_gives_the_flag
    ]
}

fn with_script() -> Result<Sandbox, Skip> {
    need::root()?;
    need::tools(&["node"])?;
    let sandbox = Sandbox::new();
    sandbox.install(workload_source("hot.js"), "hot.js");
    Ok(sandbox)
}

fn a_launched_script_has_its_own_names() -> Outcome {
    let sandbox = with_script()?;
    let ran = sandbox
        .profiler("record -- node hot.js 800")
        .env("NODE_OPTIONS", "--title=own")
        .succeeds();
    remove_map(&ran);
    assert!(ran.stdout.contains("ready own"), "{ran:#?}");
    ran.says(&["NODE_OPTIONS", "--no-runtime-hints"]);
    let stacks = sandbox.folded();
    stacks.assert_through("middle;leaf", 60.0);
    stacks
        .through("(anonymous hot.js:1)")
        .assert_through("(anonymous hot.js:1);middle;leaf", 90.0);
    assert_eq!(sandbox.shell("ls").stdout, "hot.js\nprofile.pb.gz\n");
    Ok(())
}

fn without_hints_the_summary_gives_the_flag() -> Outcome {
    let sandbox = with_script()?;
    let mut record = sandbox.profiler("record --no-runtime-hints -- node hot.js 200");
    record
        .env_remove("NODE_OPTIONS")
        .succeeds()
        .says(&["start node with --perf-basic-prof"]);
    assert_eq!(sandbox.folded().through("leaf").total(), 0);
    Ok(())
}
