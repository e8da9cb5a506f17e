//! Tests of `calls`.

mod bad_input;
mod counts;
mod safety;
mod stacks;
mod times;

use serde_json::Value;

use crate::support::{CommandExt, Ran, Sandbox, Test, compile, harness::Skip, need};

pub fn tests() -> Vec<Test> {
    let groups = [
        counts::tests(),
        times::tests(),
        safety::tests(),
        stacks::tests(),
        bad_input::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A sandbox that holds `source`, built with `line`, as `app`.
pub fn with_app(source: &str, line: &str) -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile(source, line)?, "app");
    Ok(sandbox)
}

/// What `calls --json` printed.
struct Calls {
    json: Value,
    ran: Ran,
}

impl Calls {
    /// The command must succeed too. What it prints goes to stdout, before the JSON.
    #[track_caller]
    fn of(sandbox: &Sandbox, words: &str) -> Self {
        Self::from(
            sandbox
                .profiler(&format!("calls --json {words}"))
                .succeeds(),
        )
    }

    #[track_caller]
    fn get(&self, name: &str, field: &str) -> &Value {
        let mut functions = self.json["functions"].as_array().unwrap().iter();
        let function = functions.find(|function| function["name"] == name);
        &function.unwrap_or_else(|| panic!("no {name} in {:#}", self.json))[field]
    }

    #[track_caller]
    fn number(&self, name: &str, field: &str) -> u64 {
        let number = self.get(name, field).as_u64();
        number.unwrap_or_else(|| panic!("no {field} for {name} in {:#}", self.json))
    }

    /// Each as `CALLER CALLEE CALLS`, sorted.
    fn edges(&self) -> Vec<String> {
        let edges = self.json["edges"].as_array().unwrap().iter();
        let text =
            |edge: &Value| format!("{} {} {}", edge["caller"], edge["callee"], edge["calls"]);
        let mut edges: Vec<_> = edges.map(|edge| text(edge).replace('"', "")).collect();
        edges.sort();
        edges
    }
}

impl From<Ran> for Calls {
    fn from(ran: Ran) -> Self {
        let start = ran.stdout.find('{').unwrap_or_else(|| panic!("{ran:#?}"));
        let json = serde_json::from_str(&ran.stdout[start..]).unwrap();
        Self { json, ran }
    }
}
