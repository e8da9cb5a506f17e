//! `cargo xtask vm`: the end-to-end tests on Debian's kernels.

mod emulator;
mod guest;
mod kernel;
mod sets;

use std::{env, fs, path::Path, process};

use anyhow::{Context, Result, bail, ensure};

pub use self::guest::{kept_dir, quoted};
use self::{guest::Cpus, kernel::Kernel};
use crate::{
    arch::Arch,
    cargo::{self, Executable},
    shell::{Run, announce, command},
    tools,
};

const USAGE: &str = "usage: cargo xtask vm [--arch x86-64|arm64] [--kernel 5.10|6.1|6.12|6.12-16k|6.12-64k|newest] \
                     [--quick] [--vmlinux] [FILTER... | --run SHELL-COMMAND]";

/// The oldest on which everything works.
const USUAL_KERNEL: &str = "6.1";

/// In the name of each test that changes machine-wide state, or needs what only Debian's kernels
/// are sure to have.
pub const ONLY_IN_VM: &str = "::vm::";

/// In the name of each test that needs the kernel's debug package.
const WITH_VMLINUX: &str = "::vm::vmlinux";

/// Each group has a boot of its own: lockdown cannot be undone, and counters need a single CPU.
const APART: [(&str, Cpus); 2] = [("::vm::lockdown", Cpus::Three), (WITH_COUNTERS, Cpus::One)];
const WITH_COUNTERS: &str = "::vm::counters";

pub fn run(args: &[String]) -> Result<()> {
    let (mut arch, mut series, mut filters) = (Arch::HOST, USUAL_KERNEL, Vec::new());
    let (mut is_quick, mut with_vmlinux, mut script) = (false, false, None);
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        match arg {
            "--arch" => arch = Arch::parse(args.next().context(USAGE)?)?,
            "--kernel" => series = args.next().context(USAGE)?,
            "--quick" => is_quick = true,
            "--vmlinux" => with_vmlinux = true,
            "--run" => script = Some(args.next().context(USAGE)?),
            _ if arg.starts_with('-') => bail!(USAGE),
            filter => filters.push(filter),
        }
    }
    tools::require(&[tools::BUILD, tools::VM])?;
    let kernel = Kernel::fetch(series, arch)?;
    let mut setting = String::new();
    if with_vmlinux {
        let vmlinux = quoted(kernel.vmlinux()?);
        setting = format!("export PROFILER_TEST_VMLINUX={vmlinux}; ");
        if filters.is_empty() {
            filters.push(WITH_VMLINUX);
        }
    }
    if let Some(script) = script {
        return guest::run(
            &kernel,
            Cpus::Three,
            &env::current_dir()?,
            &(setting + script),
        );
    }
    if is_quick || filters.is_empty() {
        filters.extend(sets::of(&kernel, is_quick));
    }
    if !arch.is_foreign() {
        tools::require(&[tools::TESTS])?;
    }
    run_tests(
        &kernel,
        &cargo::end_to_end_tests_for(arch)?,
        &filters,
        &setting,
    )
}

pub fn quick(tests: &Executable) -> Result<()> {
    let kernel = Kernel::fetch(USUAL_KERNEL, Arch::HOST)?;
    run_tests(&kernel, tests, &sets::of(&kernel, true), "")
}

/// How many instructions Linux 6.1 verifies in each BPF program.
pub fn print_verified(profiler: &Path) -> Result<()> {
    // It prints only at its end, which can be later than a guest may stay silent.
    let script = format!(
        "(for minute in $(seq 10); do sleep 60; echo still verifying; done) & {} doctor --verifier",
        quoted(profiler)
    );
    guest::run(
        &Kernel::fetch(USUAL_KERNEL, Arch::HOST)?,
        Cpus::Three,
        Path::new("/"),
        &script,
    )
}

pub fn run_script(arch: Arch, dir: &Path, script: &str) -> Result<()> {
    guest::run(&Kernel::fetch("6.12", arch)?, Cpus::Three, dir, script)
}

/// A boot takes seconds, and building the tests for this processor too takes minutes.
fn names_by_guest(kernel: &Kernel, tests: &Executable) -> Result<Vec<String>> {
    let file = kept_dir(kernel.arch)?.join(format!("names-{}", process::id()));
    let script = format!("{} --list >{}", quoted(&tests.path), quoted(&file));
    guest::run(kernel, Cpus::One, &tests.dir, &script)?;
    let listing = fs::read_to_string(&file)?;
    fs::remove_file(file)?;
    Ok(cargo::names_in(&listing))
}

/// Runs those whose names hold any of `filters`, and none of those that start with `!`.
fn run_tests(kernel: &Kernel, tests: &Executable, filters: &[&str], setting: &str) -> Result<()> {
    let mut names = match kernel.arch.is_foreign() {
        true => names_by_guest(kernel, tests)?,
        false => tests.test_names()?,
    };
    for filter in filters {
        let matches = names
            .iter()
            .any(|name| name.contains(filter.trim_start_matches('!')));
        ensure!(matches, "no test has {filter:?} in its name");
    }
    let all = names.clone();
    let mut unwanted = Vec::from_iter(filters.iter().filter_map(|it| it.strip_prefix('!')));
    unwanted.extend(setting.is_empty().then_some(WITH_VMLINUX));
    unwanted.extend((kernel.arch != Arch::Arm64).then_some(WITH_COUNTERS));
    let is_among = |name: &str, parts: &[&str]| parts.iter().any(|it| name.contains(it));
    names.retain(|name| is_among(name, filters) && !is_among(name, &unwanted));
    let mut boots = Vec::new();
    for (part, cpus) in APART {
        boots.push((
            Vec::from_iter(names.extract_if(.., |it| it.contains(part))),
            cpus,
        ));
    }
    boots.insert(0, (names, Cpus::Three));
    boots.retain(|(names, _)| !names.is_empty());
    let outcomes = Vec::from_iter(boots.into_iter().map(|(names, cpus)| {
        // The harness takes one filter, but any number of exceptions.
        let others = all.iter().filter(|it| !names.contains(it));
        let skips = Vec::from_iter(others.flat_map(|name| ["--skip", name]));
        if !kernel.arch.is_foreign() {
            // A compiler takes many seconds under emulation, and the tests keep what they compile.
            announce("Compiling the workloads, by a trial run outside the VM");
            command(&tests.path)
                .current_dir(&tests.dir)
                .arg("--exact")
                .args(&skips)
                .works();
        }
        // The other processor's root has fewer tools, and what needs the rest is skipped.
        let strictly = if kernel.arch.is_foreign() {
            "PROFILER_TEST_FOREIGN=1"
        } else {
            "PROFILER_TEST_STRICT=1"
        };
        let (program, skips) = (quoted(&tests.path), skips.join(" "));
        let script = format!("{setting}{strictly} {program} --color never --exact {skips}");
        guest::run(kernel, cpus, &tests.dir, &script)
    }));
    outcomes.into_iter().collect()
}
