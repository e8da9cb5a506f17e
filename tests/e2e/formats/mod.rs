//! Reading and writing files: ours, other tools', and bad ones.

mod corpus;
mod import;
mod output;
mod readers;

use std::path::{Path, PathBuf};

use crate::support::{Sandbox, Test};

pub fn tests() -> Vec<Test> {
    [
        corpus::tests(),
        import::tests(),
        output::tests(),
        readers::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../tests/fixtures")
        .join(name)
}

/// With the recording of version 1 as `profile.pb.gz`.
fn with_recording() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install(fixture("recording-1.pb.gz"), "profile.pb.gz");
    sandbox
}
