//! Reading a profile: `report`, `annotate`, `diff` and `top`.

mod annotate;
mod browser;
mod diff;
mod namesakes;
mod report;

use crate::support::{Sandbox, Test, compile, harness::Skip, need};

pub fn tests() -> Vec<Test> {
    let groups = [
        report::tests(),
        diff::tests(),
        namesakes::tests(),
        annotate::tests(),
        browser::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// A sandbox in which `./shares` can be recorded.
fn with_shares() -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile("shares.c", "gcc -O2 -g")?, "shares");
    Ok(sandbox)
}

/// The lines of `text` that are not blank or comments, with runs of spaces made single.
fn rows(text: &str) -> Vec<String> {
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}
