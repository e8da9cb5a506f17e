//! Release builds, and the programs that they leave.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::shell::{Run, announce, words};

/// Test programs.
pub struct Tests {
    pub unit: Vec<Executable>,
    pub end_to_end: Executable,
}

pub struct Executable {
    pub path: PathBuf,
    /// Its package's directory, which is where cargo would run it.
    pub dir: PathBuf,
    target: String,
    is_test: bool,
}

/// Builds the profiler, and gives its path.
pub fn profiler() -> Result<PathBuf> {
    let built = executables("build --package profiler", "")?.pop();
    Ok(built.context("cargo built no program")?.path)
}

/// Builds the profiler with more `flags` for rustc, which its dependencies do not get.
pub fn profiler_with(flags: &str) -> Result<PathBuf> {
    let built = executables("rustc --package profiler --bin profiler", flags)?.pop();
    Ok(built.context("cargo built no program")?.path)
}

/// Builds the tests that cargo's options `selection` choose.
pub fn tests(selection: &str) -> Result<Tests> {
    announce("Building the tests");
    let mut unit = executables(&format!("test --no-run {selection}"), "")?;
    unit.retain(|program| program.is_test);
    let index = unit.iter().position(|program| program.target == "e2e");
    Ok(Tests {
        end_to_end: unit.remove(index.context("cargo built no end-to-end tests")?),
        unit,
    })
}

fn executables(arguments: &str, for_rustc: &str) -> Result<Vec<Executable>> {
    let options = "--release --locked --message-format=json-render-diagnostics";
    let messages = words(&format!("cargo {arguments} {options} -- {for_rustc}")).read()?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let manifest = PathBuf::from(message["manifest_path"].as_str()?);
        Some(Executable {
            path: message["executable"].as_str()?.into(),
            dir: manifest.parent()?.to_owned(),
            target: message["target"]["name"].as_str()?.to_owned(),
            is_test: message["profile"]["test"] == true || message["target"]["kind"][0] == "test",
        })
    };
    Ok(messages.lines().filter_map(executable).collect())
}
