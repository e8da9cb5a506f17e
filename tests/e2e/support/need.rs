//! What a test needs in order to run. Use with `?` at its start.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::harness::{Outcome, Skip};

fn that(holds: bool, what: &str) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Skip::Lacks(what.to_owned()))
    }
}

pub fn root() -> Outcome {
    that(
        nix::unistd::geteuid().is_root(),
        "root (run `cargo xtask test`)",
    )
}

/// Programs on `PATH`.
pub fn tools(names: &[&str]) -> Outcome {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = |name| env::split_paths(&path).any(|dir| dir.join(name).is_file());
    names
        .iter()
        .try_for_each(|name| that(found(name), &format!("`{name}` on PATH")))
}

pub fn file(path: impl AsRef<Path>) -> Outcome {
    that(path.as_ref().exists(), &path.as_ref().display().to_string())
}

/// For tests that change machine-wide state. They live in a module called `vm`.
pub fn vm() -> Outcome {
    that(
        env::var_os("PROFILER_TEST_VM").is_some(),
        "the VM (run `cargo xtask vm`)",
    )
}

fn at_home(what: &str) -> Outcome {
    match env::var_os("PROFILER_TEST_FOREIGN") {
        Some(_) => Err(Skip::Unobtainable(what.into())),
        None => Ok(()),
    }
}

/// For work that would take the other processor's guest many minutes.
pub fn real_speed() -> Outcome {
    at_home("a processor that is not emulated")
}

/// Other tools' files, which are kept outside the repository.
pub fn corpus() -> Result<PathBuf, Skip> {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus");
    let corpus = env::var_os("PROFILER_TEST_CORPUS").map_or(beside, PathBuf::from);
    let missing = || Skip::Unobtainable("the import corpus (set PROFILER_TEST_CORPUS)".into());
    corpus.is_dir().then_some(corpus).ok_or_else(missing)
}

/// A file that `cargo xtask test` has installed from conda-forge.
pub fn installed(path: &str) -> Result<String, Skip> {
    at_home("a build from conda-forge for this processor")?;
    let usual = || {
        env::home_dir()
            .unwrap_or_default()
            .join(".cache/profiler-tools")
    };
    let path = env::var_os("PROFILER_TEST_TOOLS")
        .map_or_else(usual, PathBuf::from)
        .join(path);
    if !path.exists() && tools(&["micromamba"]).is_err() {
        return Err(Skip::Unobtainable(
            "a program from conda-forge (install micromamba)".into(),
        ));
    }
    file(&path).map(|()| path.display().to_string())
}

/// For a workload that is written for it.
pub fn x86_64() -> Outcome {
    (cfg!(target_arch = "x86_64").then_some(()))
        .ok_or_else(|| Skip::Unobtainable("an x86-64 processor".into()))
}

pub fn breakpoints() -> Outcome {
    x86_64().map_err(|_| Skip::Unobtainable("breakpoints, which are refused on arm64".into()))
}

/// The path of one of Debian's libraries.
pub fn library(name: &str) -> Result<String, Skip> {
    let path = |top| format!("{top}/{}-linux-gnu/{name}", env::consts::ARCH);
    // The other processor's root keeps the two apart.
    let found = |path: String| file(&path).map(|()| path);
    found(path("/usr/lib")).or_else(|_| found(path("/lib")))
}
