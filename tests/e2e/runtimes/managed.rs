//! What the tests of runtimes share. All their workloads have the same functions and comments.

use std::{env, fs};

use crate::support::{
    CommandExt, Folded, PROFILER, Running, Sandbox, Skip, by_speed, need, service_capabilities,
    wait_until, workload_source,
};

/// The program that `variable` names, which is how `cargo xtask runtimes` chooses a version.
pub fn program(variable: &str, usual: &str) -> Result<String, Skip> {
    need::root()?;
    env::var(variable).or_else(|_| need::tools(&[usual]).map(|()| usual.into()))
}

/// A sandbox with `script`, and the interpreter for it.
pub fn with_script(script: &str, variable: &str, usual: &str) -> Result<(Sandbox, String), Skip> {
    let (program, sandbox) = (program(variable, usual)?, Sandbox::new());
    sandbox.install(workload_source(script), script);
    Ok((sandbox, program))
}

/// Attaches to a workload that `line` starts, and asserts its shares and lines. `names` are those
/// of `split`, `heavy`, `light` and `leaf`.
#[track_caller]
pub fn assert_hot(
    sandbox: &Sandbox,
    line: &str,
    file: &str,
    [split, heavy, light, leaf]: [&str; 4],
) {
    attach(sandbox, &warm(sandbox, line), "-F 2999 --duration 1").assert_whole(99.0);
    assert_three_to_one(
        &without_runtime(sandbox),
        &format!("{split};{heavy};{leaf}"),
        &format!("{split};{light};{leaf}"),
    );
    assert_at_line(sandbox, split, file, "the heavy call");
}

/// The stacks of the last recording, without the runtime's own frames.
pub fn without_runtime(sandbox: &Sandbox) -> Folded {
    let mut export = sandbox.profiler("export --format folded --samples --hide-runtime");
    Folded::parse(&export.succeeds().stdout)
}

/// Asserts that a workload that hangs has `chain`, which only a copy of its stack can show.
#[track_caller]
pub fn assert_hangs_in(sandbox: &Sandbox, line: &str, chain: &str) {
    let workload = warm(sandbox, line);
    wait_until("the workload's sleep", || {
        fs::read_to_string(format!("/proc/{}/stat", workload.pid()))
            .unwrap()
            .contains(") S ")
    });
    attach(sandbox, &workload, "--wall --duration 0.3");
    let stacks = without_runtime(sandbox);
    assert!(stacks.through(chain).whole().total() > 0, "{stacks}");
}

/// In `line`, `callB` and `callC` take turns to make a function, run it and free it, while
/// `callKept` always runs the same one. `owner` is what stands before those callers' names.
pub fn assert_jobs_keep_their_names(sandbox: &Sandbox, line: &str, owner: &str) {
    let prompt = sandbox.record(&format!("-- {line}"));
    // There every stack is copied, and waits for others before it is walked.
    let mut old = sandbox.profiler(&format!("record -- {line}"));
    old.env("PROFILER_AS_OLD_KERNEL", "1").succeeds();
    let copied = sandbox.folded();
    let starting = |stacks: &Folded, start: &str| {
        stacks.only(|stack| stack[1..].iter().any(|it| it.starts_with(start)))
    };
    for (caller, own, others) in [
        ("callB", "b1", ["c1", "kept"]),
        ("callC", "c1", ["b1", "kept"]),
        ("callKept", "kept", ["b1", "c1"]),
    ] {
        for (stacks, is_in_time) in [(&prompt, true), (&copied, own == "kept")] {
            let calls = stacks.through(&format!("{owner}{caller}"));
            let named = calls.percent(&starting(&calls, own));
            assert!(named > by_speed(75.0, 1.0) || !is_in_time, "{calls}");
            for wrong in others.map(|other| starting(&calls, other)) {
                assert_eq!(wrong.total(), 0, "{wrong}");
            }
        }
    }
}

/// Starts a command line, and waits until its workload has warmed up.
pub fn warm(sandbox: &Sandbox, line: &str) -> Running {
    let mut shell = sandbox.command("sh");
    let mut workload = shell.args(["-c", &format!("exec {line}")]).start();
    workload.await_phrase("ready");
    workload
}

pub fn attach(sandbox: &Sandbox, workload: &Running, words: &str) -> Folded {
    sandbox.record(&format!("{words} -p {}", workload.pid()))
}

/// The number of the line of `file` that has `comment`.
pub fn line_of(sandbox: &Sandbox, file: &str, comment: &str) -> usize {
    let source = fs::read_to_string(sandbox.path(file)).unwrap();
    1 + source.lines().position(|it| it.contains(comment)).unwrap()
}

/// Asserts that the recording has most of `function`'s samples at the line with `comment`.
#[track_caller]
pub fn assert_at_line(sandbox: &Sandbox, function: &str, file: &str, comment: &str) {
    let wanted = format!("{file}:{}", line_of(sandbox, file, comment));
    let mut report = sandbox.profiler("report --json --sort symbol,srcline");
    let report = report.succeeds().json();
    let rows = report["rows"].as_array().unwrap().iter();
    let rows = Vec::from_iter(rows.filter(|row| row["symbol"] == function));
    let hottest = rows.first().and_then(|row| row["keys"]["srcline"].as_str());
    assert!(
        hottest.is_some_and(|it| it.ends_with(&wanted)),
        "{function} is not at {wanted}: {rows:#?}"
    );
}

/// Asserts that `heavy` has three quarters of what it and `light` have, within three points.
#[track_caller]
pub fn assert_three_to_one(stacks: &Folded, heavy: &str, light: &str) {
    let [heavy, light] = [heavy, light].map(|chain| stacks.through(chain).total() as f64);
    let share = 100.0 * heavy / (heavy + light);
    assert!(
        heavy + light > 0.9 * stacks.total() as f64 && (72.0..=78.0).contains(&share),
        "{share:.1}% is heavy:\n{stacks}"
    );
}

/// The stacks with this value of the label `activity`.
pub fn during(sandbox: &Sandbox, activity: &str) -> Folded {
    let line = format!("export --format folded --samples --label activity={activity}");
    Folded::parse(&sandbox.profiler(&line).succeeds().stdout)
}

/// A script that runs its arguments in namespaces of its own, with the root on an overlay.
pub const CONTAINER: &str = r#"
    [ $$ = 1 ] || exec unshare --user --map-root-user --mount --pid --fork --mount-proc sh "$0" "$@"
    real=$(realpath "$(command -v "$1")"); home=${real%/bin/*}; shift
    mkdir layers; mount -t tmpfs none layers; mkdir layers/up layers/work
    mount -t overlay -o "lowerdir=$home,upperdir=layers/up,workdir=layers/work" none "$home"
    exec "$real" "$@"
"#;

/// Asserts that the daemon stores the crash of a command with `function` in its stack, and that
/// `trace signals` gives the line too. Neither has sampled that function before.
#[track_caller]
pub fn assert_crashes_in(sandbox: &Sandbox, command: &str, function: &str, file: &str) {
    let crash = |words: &str| {
        let script = format!("ulimit -c 0; exec '{PROFILER}' {words} -- {command}");
        sandbox
            .command("sh")
            .args(["-c", &script])
            .exits_with(128 + libc::SIGABRT)
    };
    let ran = crash("trace signals");
    let (_, stack) = ran.stderr.split_once(": crashed").unwrap();
    let line = format!("{file}:{}\n", line_of(sandbox, file, "the crash"));
    assert!(
        stack.contains(&format!(" {function} at ")) && stack.contains(&line),
        "{stack}"
    );

    crash("daemon --store store");
    let mut export = sandbox.profiler("export --format folded --event crash store");
    Folded::parse(&export.succeeds().stdout).assert_through(function, 100.0);
}

/// The stacks that the daemon stores, when it runs as the packaged service does.
pub fn as_service(sandbox: &Sandbox, workload: &Running) -> Folded {
    let granted = service_capabilities();
    sandbox.install(PROFILER, "profiler");
    sandbox.shell(&format!(
        "install -d -o 65534 store
         setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps={granted} --ambient-caps={granted} \
         ./profiler daemon --store store -F 499 --interval 300ms --duration 1 -p {}",
        workload.pid()
    ));
    let mut export = sandbox.profiler("export --format folded --samples store");
    Folded::parse(&export.succeeds().stdout)
}
