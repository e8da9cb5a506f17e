//! Other tools read what we write, and we read what they write.

use std::{env, fs};

use super::with_recording;
use crate::support::{CommandExt, Folded, Outcome, PROFILER, Sandbox, Test, compile, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        go_agrees_on_every_event_and_we_read_what_it_rewrites,
        go_opens_a_recording_that_was_killed,
        inferno_collapses_our_script_as_we_do,
        perfs_own_script_has_perfs_own_totals,
        speedscope_shows_our_weights,
        the_firefox_profiler_shows_our_samples,
        go_disassembles_a_program_at_a_fixed_address,
    ]
}

fn stacks(sandbox: &Sandbox, options: &str) -> Folded {
    Folded::parse(
        &sandbox
            .profiler(&format!("export {options}"))
            .succeeds()
            .stdout,
    )
}

/// The cumulative value that `go tool pprof` gives `_start`.
fn gos_root(sandbox: &Sandbox, sample_type: &str, unit: &str) -> u64 {
    let top = sandbox.shell(&format!(
        "go tool pprof -top -nodefraction=0 -unit={unit} -sample_index={sample_type} profile.pb.gz"
    ));
    let row = top
        .stdout
        .lines()
        .find(|line| line.ends_with("  _start"))
        .unwrap_or_else(|| panic!("{top:#?}"));
    row.split_whitespace()
        .nth(3)
        .unwrap()
        .trim_end_matches(unit)
        .parse()
        .unwrap()
}

fn go_agrees_on_every_event_and_we_read_what_it_rewrites() -> Outcome {
    need::tools(&["go"])?;
    let sandbox = with_recording();
    for (sample_type, unit, options) in [
        ("cpu-clock", "ns", ""),
        ("cpu-clock_samples", "count", "--samples"),
        ("page-faults", "count", "--event page-faults"),
    ] {
        assert_eq!(
            gos_root(&sandbox, sample_type, unit),
            stacks(&sandbox, options).through("_start").total()
        );
    }
    sandbox.shell("go tool pprof -proto profile.pb.gz > rewritten");
    assert_eq!(stacks(&sandbox, "rewritten").0, stacks(&sandbox, "").0);
    Ok(())
}

fn go_opens_a_recording_that_was_killed() -> Outcome {
    need::root()?;
    need::tools(&["go"])?;
    let sandbox = Sandbox::new();
    sandbox.install(compile("shares.c", "gcc -O2 -g")?, "shares");
    sandbox.write("job", "while :; do ./shares 20 0; sleep 0.5; done");
    let recorder = sandbox.profiler("record -- sh job").start();
    let size = || fs::metadata(sandbox.path("profile.pb.gz")).map_or(0, |file| file.len());
    crate::support::wait_until("a first slice", || size() > 0);
    let first = size();
    crate::support::wait_until("a second slice", || size() > first);
    drop(recorder);
    assert_eq!(
        gos_root(&sandbox, "samples", "count"),
        sandbox.folded().through("_start").total()
    );
    Ok(())
}

fn inferno_collapses_our_script_as_we_do() -> Outcome {
    need::tools(&["inferno-collapse-perf"])?;
    let sandbox = with_recording();
    let theirs = Folded::parse(
        &sandbox
            .shell(&format!(
                "'{PROFILER}' script --event cpu-clock | inferno-collapse-perf"
            ))
            .stdout,
    );
    let totals = |stacks: &Folded| {
        [
            stacks.total(),
            stacks.of_comm("shares").through("main;hot").total(),
        ]
    };
    assert_eq!(totals(&theirs), totals(&stacks(&sandbox, "")));
    sandbox.write("summed", "a;b 5\n");
    sandbox
        .profiler("script summed")
        .succeeds()
        .says(&["no timestamps"]);
    Ok(())
}

fn perfs_own_script_has_perfs_own_totals() -> Outcome {
    need::root()?;
    need::tools(&["perf"])?;
    let sandbox = Sandbox::new();
    sandbox.install(compile("shares.c", "gcc -O2 -g")?, "job 1");
    sandbox.shell("perf record -o perf.data -q -N -g -d -Iax,bx --sample-cpu --period -e cpu-clock -c 1000000 -- './job 1' 60 20");
    let samples = sandbox
        .shell("perf script -i perf.data -F period")
        .stdout
        .lines()
        .count() as u64;
    // Every choice of a heading's parts that has a `tid`, a `time` or a `period`.
    let parts = ["tid", "time", "period", "pid", "cpu", "event"];
    let headings = (0..1 << parts.len()).filter(|chosen| chosen & 0b111 != 0);
    let headings = headings.map(|chosen| {
        let parts = (0..).zip(parts).filter(|(bit, _)| chosen >> bit & 1 == 1);
        format!(
            "-F comm,ip,sym{}",
            String::from_iter(parts.map(|(_, part)| format!(",{part}")))
        )
    });
    let others = [
        "",
        "--header --ns -F +pid",
        "-G",
        "-G -F -dso",
        "-F -dso",
        "-F +srcline",
        "-F +misc",
        "-F +symoff,+addr",
        "-G -F +addr",
        "-F +iregs",
        "-G -F +iregs",
        "--show-task-events --show-mmap-events",
    ];
    for fields in headings.chain(others.map(String::from)) {
        sandbox.shell(&format!("perf script -i perf.data {fields} > script"));
        let read = stacks(&sandbox, "script --samples");
        assert!(
            read.total() == samples && read.of_comm("job 1").through("hot").total() > samples / 2,
            "{fields}: {samples}\n{read}"
        );
    }
    Ok(())
}

fn speedscope_shows_our_weights() -> Outcome {
    need::tools(&["speedscope", "chromium", "base64"])?;
    let path = env::var_os("PATH").unwrap();
    let launcher = env::split_paths(&path)
        .find_map(|directory| directory.join("speedscope").canonicalize().ok())
        .unwrap();
    let page = launcher
        .parent()
        .unwrap()
        .with_file_name("dist/release/index.html");
    let sandbox = with_recording();
    sandbox.profiler("export -o a.speedscope.json").succeeds();
    // This is how speedscope's own launcher hands it a file.
    sandbox.shell(r#"echo "speedscope.loadFileFromBase64('a.json', '$(base64 -w0 a.speedscope.json)')" > load.js"#);
    let url = format!(
        "file://{}#view=sandwich&localProfilePath={}",
        page.display(),
        sandbox.path("load.js").display()
    );
    let options = "--headless --no-sandbox --disable-background-networking --enable-unsafe-swiftshader --user-data-dir=browser --virtual-time-budget=5000 --dump-dom";
    let dom = sandbox
        .command("chromium")
        .args(options.split(' '))
        .arg(url)
        .succeeds()
        .stdout;
    let row = dom
        .split("<tr")
        .find(|row| row.contains(">hot<"))
        .unwrap_or_else(|| panic!("no row for hot in {dom}"));
    let milliseconds = stacks(&sandbox, "").through("hot").total() as f64 / 1e6;
    assert!(
        row.contains(&format!("{milliseconds:.2}ms")),
        "{milliseconds}: {row}"
    );
    Ok(())
}

fn the_firefox_profiler_shows_our_samples() -> Outcome {
    need::tools(&["profiler-cli"])?;
    let sandbox = with_recording();
    sandbox.profiler("export -o a.firefox.json").succeeds();
    // `load` waits half a second for its daemon, which on a slow machine comes up after that.
    let answer = sandbox.shell(
        "export PROFILER_CLI_SESSION_DIR=$PWD/session PROFILER_CLI_NO_SYMBOLICATE=1
         trap 'profiler-cli stop --session ours >&2' EXIT
         profiler-cli load a.firefox.json --session ours >&2 || true
         until profiler-cli thread functions --json --session ours >answer; do
           [ $((tries += 1)) -lt 30 ]; sleep 1
         done
         cat answer",
    );
    let (answer, ours) = (answer.json(), sandbox.folded());
    for name in ["main", "hot", "rest"] {
        let function = answer["functions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|function| function["name"] == name)
            .unwrap();
        assert_eq!(
            function["totalSamples"],
            ours.through(name).total(),
            "{name}"
        );
    }
    Ok(())
}

fn go_disassembles_a_program_at_a_fixed_address() -> Outcome {
    need::tools(&["go"])?;
    let sandbox = Sandbox::with("chain.c", "gcc -O2 -g -fno-pie -no-pie")?;
    sandbox.record("-- ./chain 200");
    sandbox.profiler("export -o copy.pb.gz").succeeds();
    let listing = sandbox
        .shell("go tool pprof -disasm leaf chain copy.pb.gz")
        .stdout;
    assert!(
        listing
            .lines()
            .any(|row| row.contains("ms ") && row.contains("MOV")),
        "{listing}"
    );
    Ok(())
}
