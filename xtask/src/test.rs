//! `cargo xtask test`: every test, with nothing skipped that could be provided.

use std::{env, thread};

use anyhow::{Result, bail, ensure};

use crate::{
    cargo::{self, Executable},
    ebpf,
    shell::{Run, announce, as_root, command, is_root, own_ids, target_dir, tools_dir},
    survey, tools, vm,
};

pub fn run(args: &[String]) -> Result<()> {
    let filter = match args {
        [] => None,
        [filter] if !filter.starts_with('-') => Some(filter.as_str()),
        _ => bail!("usage: cargo xtask test [FILTER]"),
    };
    tools::require(&[
        tools::BUILD,
        tools::BPF,
        tools::TESTS,
        tools::WEB,
        tools::VM,
    ])?;
    ebpf::build()?;
    let tests = cargo::end_to_end_tests()?;
    // The VM keeps only one CPU busy.
    let (units, in_vm) = thread::scope(|threads| {
        let in_vm = threads.spawn(|| filter.is_none().then(|| vm::quick(&tests)));
        (
            cargo::unit_tests(),
            in_vm.join().expect("it does not panic"),
        )
    });

    // Every stage runs, so that one failure does not hide the others.
    let mut failed = Vec::new();
    let mut judge = |stage: &'static str, outcome: Result<()>| {
        if let Err(error) = outcome {
            eprintln!("error: {error:#}");
            failed.push(stage);
        }
    };
    judge("tests in the VM", in_vm.unwrap_or(Ok(())));
    announce("Unit tests");
    for unit in &units? {
        let mut program = command(&unit.path);
        program.current_dir(&unit.dir).arg("--quiet").args(filter);
        judge("unit tests", program.run());
    }
    announce("End-to-end tests, as root");
    judge("end-to-end tests", end_to_end(&tests, filter));
    if filter.is_none() {
        let profiler = target_dir()?.join("testing/profiler");
        judge("the survey", survey::quick(&profiler));
    }
    failed.dedup();
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    announce("All passed");
    Ok(())
}

fn end_to_end(tests: &Executable, filter: Option<&str>) -> Result<()> {
    let mut program = command(&tests.path);
    program
        .current_dir(&tests.dir)
        .args(["--skip", vm::ONLY_IN_VM])
        .args(filter)
        .env("PROFILER_TEST_STRICT", "1")
        .env("PROFILER_TEST_TOOLS", tools_dir())
        .env("PYTHONPATH", tools::python_path());
    // sudo would drop these, and root has no toolchain of its own.
    for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PROFILER_TEST_CORPUS"] {
        program.envs(env::var_os(name).map(|value| (name, value)));
    }
    let outcome = as_root(program).run();
    if !is_root() {
        // The workloads that root compiled must not be in the way of a later `cargo test`.
        let (user, group) = own_ids()?;
        let mut give_back = command("chown");
        give_back.arg("-hR").arg(format!("{user}:{group}"));
        give_back.arg(target_dir()?.join("tmp"));
        as_root(give_back).run()?;
    }
    outcome
}
