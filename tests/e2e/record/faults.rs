//! Each fault gets its cause and its remedy, and harms no earlier file.

use std::fs;

use crate::support::{CommandExt, Outcome, PROFILER, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        wrong_usage_exits_with_2,
        bad_requests_are_explained_before_anything_runs,
        a_kernel_without_btf_is_explained,
        a_full_disk_keeps_the_earlier_file,
        a_run_with_no_samples_says_so,
    ]
}

fn wrong_usage_exits_with_2() -> Outcome {
    let sandbox = Sandbox::new();
    for words in [
        "-F 0",
        "-F 9 -c 9",
        "--duration soon",
        "--duration 0",
        "-a -p 1",
        "-C 3-1",
        "--call-graph lbr",
        "-p ,",
    ] {
        sandbox.profiler(words).exits_with(2).says(&["error"]);
    }
    Ok(())
}

fn bad_requests_are_explained_before_anything_runs() -> Outcome {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.write("profile.pb.gz", "earlier");
    for (words, cause) in [
        ("-p 4194303 -- touch ran", "no process with the id 4194303"),
        ("-t 4194303 -- touch ran", "no thread with the id 4194303"),
        ("-C 4000 -- touch ran", "CPU 4000"),
        ("--cgroup no/such -- touch ran", "cgroup"),
        ("-- no-such-command", "cannot run no-such-command"),
        ("-- ./profile.pb.gz", "Permission denied"),
        ("-e cpu-clok -- touch ran", "cpu-clock"),
        ("-F 9999999 -- touch ran", "perf_event_max_sample_rate"),
        ("-c 1 -- touch ran", "nanoseconds"),
        ("-o /no/such/file -- touch ran", "/no/such/file"),
    ] {
        sandbox
            .profiler(words)
            .exits_with(1)
            .says(&[cause, "hint:"]);
        assert_eq!(
            sandbox.shell("ls -A; cat profile.pb.gz").stdout,
            "profile.pb.gz\nearlier",
            "{words}"
        );
    }
    Ok(())
}

fn a_kernel_without_btf_is_explained() -> Outcome {
    need::root()?;
    need::tools(&["unshare", "mount"])?;
    let script = format!("mount -t tmpfs none /sys/kernel/btf; '{PROFILER}' -- true");
    Sandbox::new()
        .command("unshare")
        .args(["-m", "sh", "-ec", &script])
        .exits_with(1)
        .says(&["BTF", "CONFIG_DEBUG_INFO_BTF"]);
    Ok(())
}

fn a_full_disk_keeps_the_earlier_file() -> Outcome {
    need::tools(&["unshare", "mount"])?;
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=16k none small; echo earlier >small/out
         '{PROFILER}' record -o small/out -- sh -c './chain 100; cat /dev/zero >small/filler 2>&-' >/dev/null
         echo $?; cat small/out"
    );
    let ran = sandbox
        .command("unshare")
        .args(["-m", "sh", "-c", &script])
        .succeeds();
    assert_eq!(ran.says(&["No space left", "hint:"]).stdout, "1\nearlier\n");
    Ok(())
}

fn a_run_with_no_samples_says_so() -> Outcome {
    need::root()?;
    let sandbox = Sandbox::new();
    let record = || sandbox.profiler("record -F 1 -- true").succeeds();
    record().says(&["no samples", "-F"]);
    for words in ["report --stdio", "export -o graph.svg"] {
        let output = sandbox.profiler(words).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("no samples"),
            "{words}: {output:?}"
        );
    }
    sandbox.write("profile.pb.gz", "earlier");
    record().says(&["profile.pb.gz is unchanged"]);
    assert_eq!(fs::read(sandbox.path("profile.pb.gz")).unwrap(), b"earlier");
    Ok(())
}
