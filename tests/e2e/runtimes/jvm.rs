//! HotSpot.

use super::remove_map;
use crate::support::{
    CommandExt, Outcome, Sandbox, Test, harness::Skip, need, tests, workload_source,
};

/// A perf map says nothing of inlined methods.
const FLAGS: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Hot::* -Xbatch";

pub fn tests() -> Vec<Test> {
    tests![launched_and_running_jvms_have_their_own_names]
}

fn with_class() -> Result<Sandbox, Skip> {
    need::root()?;
    need::tools(&["java", "javac"])?;
    let sandbox = Sandbox::new();
    sandbox
        .command("javac")
        .args(["-J-XX:TieredStopAtLevel=1", "-d", "."])
        .arg(workload_source("Hot.java"))
        .succeeds();
    Ok(sandbox)
}

/// One test, because `javac` takes longer than all of it.
fn launched_and_running_jvms_have_their_own_names() -> Outcome {
    let sandbox = with_class()?;
    let mut record = sandbox.profiler(&format!("record -- java {FLAGS} Hot 1000"));
    let ran = record.env("JAVA_TOOL_OPTIONS", "-Down=kept").succeeds();
    remove_map(&ran);
    assert!(ran.stdout.contains("ready kept"), "{ran:#?}");
    ran.says(&["added to JAVA_TOOL_OPTIONS", "--no-runtime-hints"]);
    sandbox
        .folded()
        .of_comm("worker")
        .assert_through("Hot.middle;Hot.leaf", 85.0);

    let attach = |flag: &str, words: &str| {
        let mut java = sandbox
            .command("java")
            .args(FLAGS.split(' '))
            .args([flag, "Hot", "60000"])
            .start();
        java.await_phrase("ready");
        let ran = sandbox
            .profiler(&format!(
                "record --duration 500ms {words} -p {}",
                java.pid()
            ))
            .succeeds();
        remove_map(&java.printed());
        let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", java.pid()));
        assert_eq!(
            java.printed().stdout.lines().count(),
            1,
            "the JVM took the request for a thread dump"
        );
        (ran, sandbox.folded().of_comm("worker"))
    };
    attach("-XX:+PreserveFramePointer", "")
        .1
        .assert_through("Hot.middle;Hot.leaf", 90.0);

    let (ran, stacks) = attach("-XX:-PreserveFramePointer", "");
    ran.says(&["start it with -XX:+PreserveFramePointer"]);
    assert!(
        stacks.percent(&stacks.through("Hot.leaf")) > 90.0,
        "{stacks}"
    );

    sandbox.write("options", "-XX:+DisableAttachMechanism");
    for flag in ["-XX:+DisableAttachMechanism", "@options"] {
        let (ran, _) = attach(flag, "");
        ran.says(&["it runs with -XX:+DisableAttachMechanism"]);
    }
    let (_, stacks) = attach("-XX:+PreserveFramePointer", "--no-runtime-hints");
    assert_eq!(stacks.through("Hot.leaf").total(), 0);
    Ok(())
}
