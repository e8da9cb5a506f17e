//! The licence texts that must go with the binary.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{Run, words};

const FILE_NAMES: [&str; 4] = ["LICEN", "COPYING", "NOTICE", "UNLICENSE"];

/// The crates that are linked in, and then each distinct text with the crates that it covers.
pub fn third_party() -> Result<String> {
    let tree = words("cargo tree --locked --package profiler --prefix none --no-dedupe")
        .args(["--edges", "normal,no-proc-macro", "--format", "{p}"])
        .read()?;
    let linked = BTreeSet::from_iter(tree.lines());
    let metadata = words("cargo metadata --locked --format-version 1")
        .args(["--filter-platform", "x86_64-unknown-linux-gnu"])
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let (mut all, mut texts) = (String::new(), BTreeMap::<_, Vec<_>>::new());
    for package in metadata["packages"].as_array().context("no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*name) {
            continue;
        }
        all += &format!("{name}: {}\n", field("license"));
        for file in fs::read_dir(Path::new(field("manifest_path")).with_file_name(""))? {
            let file = file?;
            let upper = file.file_name().to_string_lossy().to_uppercase();
            if FILE_NAMES.iter().any(|start| upper.starts_with(start)) && file.path().is_file() {
                let text = String::from_utf8_lossy(&fs::read(file.path())?).into_owned();
                texts.entry(text).or_default().push(name.clone());
            }
        }
    }
    for (text, names) in texts {
        all += &format!("\n\n==== {}\n\n{text}", names.join(", "));
    }
    Ok(all)
}
