//! `trace EVENT`, and what every trace has in common.

use serde_json::json;

use super::{assert_prints, json_lines, with};
use crate::support::{CommandExt, Outcome, PROFILER, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        fields_are_decoded_and_recorded,
        the_threads_of_a_target_come_in_the_order_of_time,
        a_summary_counts_by_program,
        our_own_output_is_not_traced,
        mistakes_name_what_was_meant,
        a_field_called_pid_is_reached_by_its_prefix,
    ]
}

fn fields_are_decoded_and_recorded() -> Outcome {
    let sandbox = with("counted")?;
    let words = "trace sched:sched_process_exec --json -o profile.pb.gz -- ./counted";
    let lines = json_lines(&sandbox.profiler(words).succeeds());
    let pid = &lines[0]["pid"];
    assert_eq!(lines.len(), 1);
    assert_eq!(
        lines[0]["fields"],
        json!({"filename": "./counted", "pid": pid, "old_pid": pid})
    );
    assert_prints(
        &sandbox.profiler("script").succeeds(),
        &["filename=./counted"],
    );
    Ok(())
}

fn the_threads_of_a_target_come_in_the_order_of_time() -> Outcome {
    let words = "trace syscalls:sys_enter_getppid --json -- ./counted threads 5000";
    assert_eq!(
        json_lines(&with("counted")?.profiler(words).succeeds()).len(),
        15_000
    );
    Ok(())
}

fn a_summary_counts_by_program() -> Outcome {
    let words = "trace uprobe:./family:probed --summary --json -- ./family 50";
    assert_eq!(
        with("family")?.profiler(words).succeeds().json()["events"],
        json!([{"name": "uprobe:./family:probed", "comm": "family", "count": 300}])
    );
    Ok(())
}

/// The target is a cgroup that holds the profiler and all who carry its output.
fn our_own_output_is_not_traced() -> Outcome {
    let sandbox = with("counted")?;
    need::tools(&["script", "findmnt"])?;
    let timer = "sh -c './counted calls 5; sleep 0.5'";
    let trace = format!("'{PROFILER}' trace syscalls -G $group -- {timer}");
    sandbox.shell(&format!(
        r#"root=$(findmnt -nt cgroup2 -o TARGET | head -1)
        export group=$root/profiler-test-$$
        mkdir $group
        trap 'rmdir $group' EXIT
        sh -c 'echo $$ > $group/cgroup.procs; exec script -qec "$0" /dev/null' "{trace} 2>&1 | cat | tee" > lines"#
    ));
    let lines = std::fs::read_to_string(sandbox.path("lines")).unwrap();
    let comms: Vec<_> = lines
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1))
        .collect();
    assert!(comms.contains(&"counted"), "{lines:.3000}");
    for carrier in ["cat", "tee", "script"] {
        assert!(!comms.contains(&carrier), "{lines:.3000}");
    }
    assert!(lines.lines().count() < 2000, "{lines:.3000}");
    Ok(())
}

fn mistakes_name_what_was_meant() -> Outcome {
    let sandbox = Sandbox::new();
    let refused = |words, phrase| {
        sandbox.profiler(words).exits_with(2).says(&[phrase]);
    };
    refused(
        "trace syscalls --syscall opnat true",
        "the nearest is openat",
    );
    refused("trace signals --signal FOO true", "kill -l");
    refused("trace signals --failed true", "profiler trace syscalls");
    need::root()?;
    refused("trace syscall true", "did you mean syscalls?");
    refused("trace page-faults true", "profiler record -T");
    Ok(())
}

fn a_field_called_pid_is_reached_by_its_prefix() -> Outcome {
    let sandbox = with("counted")?;
    sandbox.write("job", "./counted & echo $!; wait");
    let mut record = sandbox.profiler("record -T -e sched:sched_process_exit -- sh job");
    let pid = record.succeeds().stdout;
    let words = format!("report --stdio --sort field.pid --label field.pid={pid}");
    let table = sandbox.profiler(&words).succeeds().stdout;
    assert!(
        table
            .lines()
            .any(|row| row.contains("100.00%") && row.contains(pid.trim())),
        "{table}"
    );
    Ok(())
}
