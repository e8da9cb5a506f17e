//! Runs the browser tests in `/web/test`.

use std::path::{Path, PathBuf};

use crate::support::{CommandExt, Outcome, Sandbox, need};

fn web(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../web")
        .join(path)
}

pub fn need_firefox() -> Outcome {
    need::tools(&["node", "firefox-esr"])?;
    need::file(web("node_modules/puppeteer-core"))
}

pub fn need_chromium() -> Outcome {
    need::tools(&["node", "chromium"])?;
    need::file(web("node_modules/playwright-core"))
}

#[track_caller]
pub fn run(sandbox: &Sandbox, script: &str, arguments: &[&str]) {
    let ran = (sandbox.command("node").arg("--test-reporter=tap"))
        .arg(web("test").join(script))
        .args(arguments)
        .env("PROFILER", env!("CARGO_BIN_EXE_profiler"))
        .env_remove("PROFILER_TOKEN")
        .succeeds();
    assert!(ran.stdout.contains("\nok 1 - "), "{ran:#?}");
}
