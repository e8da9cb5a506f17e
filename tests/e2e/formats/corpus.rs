//! Files that other tools wrote, against the totals that are known for them.

use std::{fs, path::Path};

use crate::support::{CommandExt, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        pprof_files_have_their_listed_totals,
        perf_scripts_agree_with_their_collapsed_forms,
        folded_files_keep_their_totals
    ]
}

fn sum(folded: &str) -> f64 {
    folded
        .lines()
        .filter_map(|line| line.trim().rsplit_once(' ')?.1.parse::<f64>().ok())
        .sum()
}

fn export(file: &Path, options: &str) -> String {
    Sandbox::new()
        .profiler(&format!("export {options}"))
        .arg(file)
        .succeeds()
        .stdout
}

fn files(directory: &Path) -> Vec<(String, std::path::PathBuf)> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| (path.file_stem().unwrap().display().to_string(), path))
        .collect()
}

fn pprof_files_have_their_listed_totals() -> Outcome {
    let corpus = need::corpus()?;
    let sources = fs::read_to_string(corpus.join("SOURCES.md")).unwrap();
    let table = sources
        .split_once("## Totals")
        .unwrap()
        .1
        .lines()
        .filter(|line| line.contains(".pb"));
    let rows: Vec<Vec<_>> = table
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    assert_eq!(rows.len(), files(&corpus.join("pprof")).len());
    for row in rows {
        for column in row[3].split(", ") {
            let options = match column.split_once('/').unwrap().0 {
                "samples" => "--samples".into(),
                event => format!("--event {event}"),
            };
            assert_eq!(
                sum(&export(&corpus.join("pprof").join(row[1]), &options)),
                sum(column),
                "{} {column}",
                row[1]
            );
        }
    }
    for (_, legacy) in files(&corpus.join("pprof/legacy")) {
        Sandbox::new()
            .profiler("export")
            .arg(legacy)
            .exits_with(1)
            .says(&["legacy", "go tool pprof -proto"]);
    }
    Ok(())
}

fn perf_scripts_agree_with_their_collapsed_forms() -> Outcome {
    let scripts = need::corpus()?.join("perf-script");
    let results = files(&scripts.join("expected"));
    for (name, script) in files(&scripts)
        .into_iter()
        .filter(|(name, _)| name != "inferno-no-events")
    {
        let total = sum(&export(&script, ""));
        let result = results
            .iter()
            .find(|(result, _)| result.starts_with(&format!("{name}-collapsed")));
        let Some(expected) = result.map(|(_, path)| sum(&fs::read_to_string(path).unwrap())) else {
            assert!(total > 0.0, "{name}");
            continue;
        };
        let difference = match name.trim_start_matches("flamegraph-perf-") {
            // The script that collapsed these dropped their last sample.
            "dd-stacks-01" => expected / 10.0,
            "iperf-stacks-pidtid-01"
            | "java-stacks-01"
            | "mirageos-stacks-01"
            | "numa-stacks-01" => 1.0,
            // This one adds `cycles` to `cycles:u`.
            "inferno-single-line-stacks" => -1.0,
            _ => 0.0,
        };
        assert_eq!(total, expected + difference, "{name}");
    }
    Ok(())
}

fn folded_files_keep_their_totals() -> Outcome {
    for (name, file) in files(&need::corpus()?.join("folded")) {
        let source = if name.contains("utf16") {
            file.with_file_name("speedscope-simple.txt")
        } else {
            file.clone()
        };
        let text = fs::read_to_string(source).unwrap();
        let expected: f64 = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(sum)
            .sum();
        let scale = if expected.fract() == 0.0 { 1.0 } else { 1000.0 };
        assert_eq!(
            sum(&export(&file, "")),
            (expected * scale).round(),
            "{name}"
        );
    }
    Ok(())
}
