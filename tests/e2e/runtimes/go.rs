//! Go.

use std::fs;

use object::{Object, ObjectSection};

use crate::{
    support::{CommandExt, Outcome, Sandbox, Test, harness::Skip, need, tests, workload_source},
    symbols::lookup::{ask_addr2line, look_up, spread_over_text, write_question},
};

/// Naming a stored profile needs a build id, which older versions of Go leave out.
const WITH_ID: &str = "-B 0x0123456789abcdef";

pub fn tests() -> Vec<Test> {
    tests![
        stripped_and_default_builds_have_whole_named_stacks,
        stacks_pass_from_c_back_into_go,
        the_table_agrees_with_dwarf,
        an_unknown_table_costs_one_note,
        a_damaged_table_never_fails_a_report,
    ]
}

/// A sandbox that holds `source`, built, as `app`.
fn built(source: &str, flags: &[&str]) -> Result<Sandbox, Skip> {
    need::tools(&["go"])?;
    let sandbox = Sandbox::new();
    let mut go = sandbox.command("go");
    go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"))
        .env("GOTOOLCHAIN", "local");
    go.args(["build", "-o", "app"])
        .args(flags)
        .arg(workload_source(source))
        .succeeds();
    Ok(sandbox)
}

/// `app`, and where its `.gopclntab` is in it.
fn app_and_table(sandbox: &Sandbox) -> (Vec<u8>, std::ops::Range<usize>) {
    let bytes = fs::read(sandbox.path("app")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let (start, size) = file
        .section_by_name(".gopclntab")
        .unwrap()
        .file_range()
        .unwrap();
    (bytes, start as usize..(start + size) as usize)
}

fn stripped_and_default_builds_have_whole_named_stacks() -> Outcome {
    need::root()?;
    for flags in [&["-ldflags=-s -w"][..], &[]] {
        let stacks = built("hot.go", flags)?.record("-- ./app");
        stacks.assert_through("main.middle;main.leaf", 90.0);
        stacks.assert_through("main.middle;main.leaf;main.inner", 30.0);
    }
    Ok(())
}

fn stacks_pass_from_c_back_into_go() -> Outcome {
    need::root()?;
    need::tools(&["gcc"])?;
    let stacks = built("hot_cgo.go", &[])?.record("-- ./app");
    stacks.assert_through("c_outer;c_leaf", 85.0);
    stacks
        .through("c_leaf")
        .assert_through("main.main;main.middle", 95.0);
    Ok(())
}

fn the_table_agrees_with_dwarf() -> Outcome {
    need::tools(&["llvm-addr2line", "strip"])?;
    let sandbox = built("hot.go", &[&format!("-ldflags={WITH_ID}")])?;
    sandbox.shell("strip app -o stripped");
    let addresses = spread_over_text(&sandbox.path("app"), 1000);
    let ours = look_up(&sandbox, &sandbox.path("stripped"), &addresses, "");
    let theirs = ask_addr2line(&sandbox, "llvm-addr2line", &sandbox.path("app"), &addresses);
    let mut inlined = 0;
    let mut compared = 0;
    for (ours, mut theirs) in ours
        .into_iter()
        .zip(theirs)
        .filter(|(ours, _)| ours[0].2 > 0)
    {
        for (name, file, _) in &mut theirs {
            *name = name.trim_end_matches(".abi0").to_owned();
            *file = file.trim_start_matches("./").to_owned();
        }
        assert_eq!(ours, theirs);
        compared += 1;
        inlined += usize::from(ours.len() > 1);
    }
    assert!(
        compared > 900 && inlined > 100,
        "{compared} addresses compared, {inlined} of them inlined"
    );
    Ok(())
}

fn an_unknown_table_costs_one_note() -> Outcome {
    let sandbox = built("hot.go", &[&format!("-ldflags=-w {WITH_ID}")])?;
    let (mut bytes, table) = app_and_table(&sandbox);
    bytes[table.start] = 0xe0;
    sandbox.write("app", bytes);
    write_question(
        &sandbox,
        &sandbox.path("app"),
        &spread_over_text(&sandbox.path("app"), 100),
    );
    let ran = sandbox
        .profiler("report --stdio asked.pb --debug-dir .")
        .succeeds();
    assert_eq!(
        ran.stderr.matches("Go 1.18 or later").count(),
        1,
        "{ran:#?}"
    );
    assert!(ran.stdout.contains("runtime."), "{ran:#?}");
    Ok(())
}

fn a_damaged_table_never_fails_a_report() -> Outcome {
    let sandbox = built("hot.go", &[&format!("-ldflags=-s -w {WITH_ID}")])?;
    write_question(
        &sandbox,
        &sandbox.path("app"),
        &spread_over_text(&sandbox.path("app"), 300),
    );
    let (mut bytes, table) = app_and_table(&sandbox);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        for _ in 0..1000 {
            bytes[random.usize(table.start + 72..table.end)] = random.u8(..);
        }
        sandbox.write("app", &bytes);
        let ran = sandbox
            .profiler("report --stdio asked.pb --debug-dir .")
            .start()
            .finish();
        // The note of a caught panic would say "damaged".
        assert!(
            ran.status == Some(0) && !ran.stderr.contains("damaged"),
            "{ran:#?}"
        );
    }
    Ok(())
}
