//! Runs the Chromium tests in `/web/test`.

use std::path::{Path, PathBuf};

use crate::support::{CommandExt, Outcome, Sandbox, need};

fn web(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../web")
        .join(path)
}

pub fn need_tools() -> Outcome {
    need::tools(&["node", "chromium"])?;
    need::file(web("node_modules/playwright-core"))
}

#[track_caller]
pub fn run(sandbox: &Sandbox, script: &str, arguments: &[&str]) {
    let ran = (sandbox.command("node").arg("--test-reporter=tap"))
        .arg(web("test").join(script))
        .args(arguments)
        .succeeds();
    assert!(ran.stdout.contains("\nok 1 - "), "{ran:#?}");
}
