//! Whether comparisons cry wolf, and whether they find a small regression.

use anyhow::Result;
use serde_json::Value;

use super::{Bench, table::Table};
use crate::shell::Run;

/// Options, and the workload's pause in microseconds, which takes a quarter of its time.
const MODES: [(&str, &str, &str); 2] = [("CPU", "", ""), ("wall", "--wall", "1000")];

/// A comparison of two builds of `requests.c`, repeated to count how often its verdict `holds`.
struct Trial {
    name: &'static str,
    column: &'static str,
    options: &'static str,
    fields_after: u32,
    /// 36,000 take about a second.
    requests: u32,
    repeats: u32,
    holds: fn(&Value) -> bool,
}

const SLOWER: Trial = Trial {
    name: "libc",
    column: "Slower libc calls named first",
    options: "-O2",
    fields_after: 110,
    requests: 100_000,
    repeats: 10,
    holds: names_parse_first,
};

const TRIALS: [Trial; 3] = [
    Trial {
        name: "same",
        column: "False alarms",
        fields_after: 100,
        requests: 6000,
        repeats: 100,
        holds: has_mark,
        ..SLOWER
    },
    Trial {
        name: "arithmetic",
        column: "Slower arithmetic named first",
        options: "-O2 -DARITHMETIC",
        ..SLOWER
    },
    SLOWER,
];

/// Compares `old` with `new`, given their arguments, into the file `verdict`.
type Answer<'a> = &'a dyn Fn(&str) -> Result<()>;

pub fn run(bench: &Bench) -> Result<()> {
    let mut table = Table::new("Comparisons");
    for (mode, options, pause) in bench.choose(&MODES, |mode| mode.0) {
        let diff = |arguments: &str| {
            for name in ["old", "new"] {
                let line =
                    format!("profiler record {options} -o {name}.pb.gz -- ./{name} {arguments}");
                bench.command(&line).run()?;
            }
            let line = "profiler diff --json old.pb.gz new.pb.gz";
            bench.command_to("verdict", line)?.run()
        };
        let compare = |arguments: &str| {
            let line = format!("profiler compare -r 5 --json {options}");
            let commands = ["old", "new"].map(|name| format!("./{name} {arguments}"));
            bench.command_to("verdict", &line)?.args(commands).run()
        };
        let tools: [(_, Answer); 2] = [("diff", &diff), ("compare", &compare)];
        for (tool, answer) in bench.choose(&tools, |tool| tool.0) {
            for trial in bench.choose(&TRIALS, |trial| trial.name) {
                let changed = format!("{} -DFIELDS={}", trial.options, trial.fields_after);
                bench.compile("old", "requests.c", trial.options)?;
                bench.compile("new", "requests.c", &changed)?;
                let mut count = 0.0;
                for _ in 0..trial.repeats {
                    answer(&format!("{} {pause}", trial.requests))?;
                    let verdict = serde_json::from_str(&bench.read("verdict")?)?;
                    count += f64::from((trial.holds)(&verdict));
                }
                let column = format!("{}, of {}", trial.column, trial.repeats);
                table.add(&format!("{tool}, {mode}"), &column, count);
            }
        }
    }
    table.print();
    Ok(())
}

/// Whether any function is marked, by itself or with its callees.
fn has_mark(verdict: &Value) -> bool {
    let mut rows = verdict["rows"].as_array().into_iter().flatten();
    rows.any(|row| row["significant"] == true || row["children_significant"] == true)
}

fn names_parse_first(verdict: &Value) -> bool {
    let first = &verdict["findings"][0];
    let mut path = first["stack"].as_array().into_iter().flatten();
    path.any(|name| name == "parse") && first["difference"].as_f64() > Some(0.0)
}
