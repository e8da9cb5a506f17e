//! Whether comparisons cry wolf, and whether they find a small regression.

use anyhow::Result;
use serde_json::Value;

use super::{Bench, table::Table};
use crate::shell::Run;

const SAME_BUILD_TRIALS: usize = 100;
const SLOWER_TRIALS: usize = 10;

/// Options, and the workload's pause in microseconds, which takes a quarter of its time.
const MODES: [(&str, &str, &str); 2] = [("CPU", "", ""), ("wall", "--wall", "1000")];

/// `same` runs for a sixth of a second, and `slower` for one.
fn requests(program: &str) -> u32 {
    if program == "same" { 6000 } else { 36_000 }
}

/// Compares `old` with the program of that name, into the file `verdict`.
type Answer<'a> = &'a dyn Fn(&str) -> Result<()>;

pub fn run(bench: &Bench) -> Result<()> {
    bench.compile("old", "requests.c", "-O2")?;
    bench.compile("same", "requests.c", "-O2")?;
    bench.compile("slower", "requests.c", "-O2 -DFIELDS=110")?;
    let mut table = Table::new("Comparisons");
    for (mode, options, pause) in bench.choose(&MODES, |mode| mode.0) {
        let diff = |new: &str| {
            let arguments = format!("{} {pause}", requests(new));
            for name in ["old", new] {
                let line =
                    format!("profiler record {options} -o {name}.pb.gz -- ./{name} {arguments}");
                bench.command(&line).run()?;
            }
            bench
                .command_to(
                    "verdict",
                    &format!("profiler diff --json old.pb.gz {new}.pb.gz"),
                )?
                .run()
        };
        let compare = |new: &str| {
            let line = format!("profiler compare -r 5 --json {options}");
            let commands = ["old", new].map(|name| format!("./{name} {} {pause}", requests(new)));
            bench.command_to("verdict", &line)?.args(commands).run()
        };
        let tools: [(_, Answer); 2] = [("diff", &diff), ("compare", &compare)];
        for (tool, answer) in bench.choose(&tools, |tool| tool.0) {
            let count = |new, trials, holds: fn(&Value) -> bool| {
                let mut count = 0.0;
                for _ in 0..trials {
                    answer(new)?;
                    count += f64::from(holds(&serde_json::from_str(&bench.read("verdict")?)?));
                }
                anyhow::Ok(count)
            };
            let row = format!("{tool}, {mode}");
            let alarms = count("same", SAME_BUILD_TRIALS, has_mark)?;
            table.add(
                &row,
                &format!("False alarms in {SAME_BUILD_TRIALS}"),
                alarms,
            );
            let found = count("slower", SLOWER_TRIALS, names_parse_first)?;
            table.add(&row, &format!("Named first in {SLOWER_TRIALS}"), found);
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
