//! `profiler list`.

use std::fs;

use crate::support::{CommandExt, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        software_events_are_explained,
        a_tracepoint_is_shown_with_its_fields_and_no_mount_is_left,
        every_tracepoints_format_is_understood,
        everything_listed_can_be_counted,
        a_pattern_without_matches_gets_the_nearest_names,
    ]
}

fn software_events_are_explained() -> Outcome {
    let listed = Sandbox::new().profiler("list sw").succeeds().stdout;
    assert!(listed.contains("context-switches or cs") && listed.contains("A task left its CPU"));
    assert!(!listed.contains("cache-misses"), "{listed}");
    Ok(())
}

fn a_tracepoint_is_shown_with_its_fields_and_no_mount_is_left() -> Outcome {
    need::root()?;
    let mounts = || {
        fs::read_to_string("/proc/mounts")
            .unwrap()
            .matches(" tracefs ")
            .count()
    };
    let before = mounts();
    let listed = Sandbox::new()
        .profiler("list --json signal:*_deliver")
        .succeeds()
        .json();
    let event = &listed["events"][0];
    assert_eq!(event["name"], "signal:signal_deliver");
    assert_eq!(
        event["fields"][0],
        serde_json::json!({"name": "sig", "type": "int"})
    );
    assert_eq!(mounts(), before);
    Ok(())
}

fn every_tracepoints_format_is_understood() -> Outcome {
    need::root()?;
    let listed = Sandbox::new().profiler("list --json *:*").succeeds().json();
    let events = listed["events"].as_array().unwrap();
    assert!(events.len() > 500, "only {}", events.len());
    for field in events
        .iter()
        .flat_map(|event| event["fields"].as_array().unwrap())
    {
        let name = field["name"].as_str().unwrap();
        assert!(
            name.chars().all(|c| c.is_alphanumeric() || c == '_'),
            "{field}"
        );
    }
    Ok(())
}

fn everything_listed_can_be_counted() -> Outcome {
    need::root()?;
    let sandbox = Sandbox::new();
    let listed = sandbox.profiler("list --json").succeeds().json();
    let names: Vec<_> = (listed["events"].as_array().unwrap().iter())
        .filter(|event| {
            matches!(
                event["kind"].as_str(),
                Some("hardware" | "cache" | "software")
            )
        })
        .map(|event| event["name"].as_str().unwrap())
        .collect();
    assert!(names.len() >= 10, "{names:?}");
    let counted = sandbox
        .profiler(&format!("stat -e {} -- true", names.join(",")))
        .succeeds();
    assert!(!counted.stdout.contains("<not supported>"), "{counted:#?}");
    Ok(())
}

fn a_pattern_without_matches_gets_the_nearest_names() -> Outcome {
    let ran = Sandbox::new().profiler("list page-fualts").exits_with(1);
    ran.says(&["did you mean page-faults"]);
    Ok(())
}
