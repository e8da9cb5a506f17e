//! Node.js, with its default flags.

use super::managed::{
    CONTAINER, as_service, assert_at_line, assert_crashes_in, assert_jobs_keep_their_names,
    assert_three_to_one, attach, during, line_of, program, warm,
};
use crate::support::{
    CommandExt, Outcome, PROFILER, Sandbox, Skip, Test, by_speed, need, tests, workload_source,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_running_script_has_inlined_calls_and_lines,
        each_tier_has_names_and_lines,
        a_launched_script_is_left_alone_and_keeps_its_names,
        a_worker_has_names,
        collection_is_told_apart_from_the_program,
        a_script_that_hung_earlier_has_its_lines,
        a_script_in_a_container_has_names_in_the_service,
        a_source_map_gives_the_original_names_and_lines,
        a_traced_call_has_javascript_frames,
        a_crash_has_javascript_frames,
        a_freed_script_never_takes_the_name_of_its_successor,
        a_source_map_that_is_newer_or_not_the_users_is_passed_over,
        an_unknown_build_has_native_stacks_and_one_note,
    ]
}

/// Also gives the program.
fn with_script() -> Result<(Sandbox, String), Skip> {
    let node = program("PROFILER_TEST_NODE", "node")?;
    let sandbox = Sandbox::new();
    sandbox.install(workload_source("hot.js"), "hot.js");
    Ok((sandbox, node))
}

fn a_running_script_has_inlined_calls_and_lines() -> Outcome {
    let (sandbox, node) = with_script()?;
    let workload = warm(&sandbox, &format!("{node} hot.js 600000"));
    let stacks = attach(&sandbox, &workload, "-F 4999 --duration 1");
    stacks.assert_whole(99.0);
    assert_three_to_one(&stacks, "split;heavy;leaf", "split;light;leaf");
    let callback = line_of(&sandbox, "hot.js", "forEach");
    stacks.assert_through(
        &format!("forEach;(anonymous hot.js:{callback});split"),
        95.0,
    );
    assert_at_line(&sandbox, "leaf", "hot.js", "the hot line");
    let annotated = sandbox.profiler("annotate -s leaf").succeeds();
    assert!(annotated.stdout.contains("the hot line"), "{annotated:#?}");
    Ok(())
}

fn each_tier_has_names_and_lines() -> Outcome {
    let (sandbox, node) = with_script()?;
    let mut probe = sandbox.command(&node);
    let has_maglev = probe.args(["--no-maglev", "-e", "0"]).output().unwrap();
    for flags in [
        "--jitless",
        match has_maglev.status.success() {
            true => "--always-sparkplug --no-opt --no-maglev",
            false => "--always-sparkplug --no-opt",
        },
        "--no-turbo-inlining",
    ] {
        let workload = warm(&sandbox, &format!("{node} {flags} hot.js 600000"));
        let stacks = attach(
            &sandbox,
            &workload,
            by_speed("-F 4999 --duration 0.3", "-F 499 --duration 1"),
        );
        stacks.assert_through("split;heavy;leaf", 65.0);
        stacks.assert_whole(99.5);
        assert_at_line(&sandbox, "leaf", "hot.js", "the hot line");
    }
    Ok(())
}

fn a_launched_script_is_left_alone_and_keeps_its_names() -> Outcome {
    let (sandbox, node) = with_script()?;
    let line = format!("record -- {node} hot.js {}", by_speed(600, 15_000));
    let ran = sandbox.profiler(&line).succeeds();
    assert_eq!(ran.stdout, "ready\n");
    let stacks = sandbox.folded();
    stacks.assert_through("split", 30.0);
    stacks.assert_whole(98.0);
    assert_eq!(sandbox.shell("ls").stdout, "hot.js\nprofile.pb.gz\n");
    Ok(())
}

fn a_worker_has_names() -> Outcome {
    let (sandbox, node) = with_script()?;
    let workload = warm(&sandbox, &format!("{node} hot.js 600000 worker"));
    attach(&sandbox, &workload, "--duration 0.4").assert_through("split;heavy;leaf", 60.0);
    Ok(())
}

fn collection_is_told_apart_from_the_program() -> Outcome {
    let (sandbox, node) = with_script()?;
    let workload = warm(&sandbox, &format!("{node} hot.js 600000 garbage"));
    let stacks = attach(&sandbox, &workload, "--duration 0.7");
    stacks.assert_whole(99.0);
    let collecting = during(&sandbox, "collection");
    assert!(stacks.percent(&collecting) > 10.0, "{stacks}");
    let in_script = collecting.only(|stack| stack.last().is_some_and(|it| it == "garbage"));
    assert_eq!(in_script.total(), 0, "{in_script}");
    Ok(())
}

fn a_script_that_hung_earlier_has_its_lines() -> Outcome {
    let (sandbox, node) = with_script()?;
    let workload = warm(&sandbox, &format!("{node} hot.js 600000 hang"));
    let stacks = attach(&sandbox, &workload, "--wall --duration 0.3");
    stacks.assert_whole(100.0);
    assert!(stacks.through("hang").total() > 0, "{stacks}");
    assert_at_line(&sandbox, "hang", "hot.js", "the stuck line");
    Ok(())
}

fn a_script_in_a_container_has_names_in_the_service() -> Outcome {
    need::tools(&["setpriv", "unshare"])?;
    let (sandbox, node) = with_script()?;
    sandbox.write("container", CONTAINER);
    let workload = warm(&sandbox, &format!("sh container {node} hot.js 600000"));
    let stacks = as_service(&sandbox, &workload);
    stacks.assert_through("split", 95.0);
    stacks.assert_through("forEach", 95.0);
    Ok(())
}

fn a_source_map_gives_the_original_names_and_lines() -> Outcome {
    need::tools(&["esbuild"])?;
    let (sandbox, node) = with_script()?;
    sandbox.shell("mv hot.js hot.ts");
    for map in ["--sourcemap", "--sourcemap=inline"] {
        let build = "esbuild hot.ts --bundle --minify --platform=node --outfile=dist/app.js";
        sandbox.shell(&format!("{build} {map}"));
        let workload = warm(&sandbox, &format!("{node} dist/app.js 600000"));
        attach(&sandbox, &workload, "--duration 0.4").assert_through("split;heavy;leaf", 60.0);
        assert_at_line(&sandbox, "leaf", "hot.ts", "the hot line");
    }
    Ok(())
}

fn a_traced_call_has_javascript_frames() -> Outcome {
    let (sandbox, node) = with_script()?;
    let line = format!("trace syscalls -e write --stacks -- {node} hot.js 600");
    let caller = format!("hot.js:{}", line_of(&sandbox, "hot.js", "ready"));
    (sandbox.profiler(&line).succeeds()).says(&["writeSync", &caller]);
    Ok(())
}

fn a_crash_has_javascript_frames() -> Outcome {
    let (sandbox, node) = with_script()?;
    assert_crashes_in(
        &sandbox,
        &format!("{node} hot.js 0 crash"),
        "crash",
        "hot.js",
    );
    sandbox.write(
        "made.js",
        "setTimeout(eval('(function made() { process.abort(); })'), 700);",
    );
    let line = format!("ulimit -c 0; {PROFILER} trace signals -- {node} made.js || true");
    let said = sandbox.shell(&line).stderr;
    assert!(said.contains(" made in [javascript]"), "{said}");
    Ok(())
}

fn an_unknown_build_has_native_stacks_and_one_note() -> Outcome {
    need::tools(&["gdb"])?;
    let (sandbox, _) = with_script()?;
    // The maker's build is one file, where Debian's keeps V8 in a library.
    let holder = sandbox.shell("node=$(realpath $(command -v node)); ldd $node | grep -o '/[^ ]*libnode[^ ]*' || echo $node");
    sandbox.shell(&format!(
        "cp $(command -v node) {} . 2>/dev/null || true
         gdb -batch --write -ex 'set var *(int *) &v8dbg_TaggedSize = 4' ./$(basename {0})",
        holder.stdout.trim()
    ));
    let line = "record -- env LD_LIBRARY_PATH=. ./node hot.js 400";
    let ran = sandbox.profiler(line).succeeds();
    assert_eq!(
        ran.stderr
            .matches("is a V8 with compressed pointers")
            .count(),
        1,
        "{ran:#?}"
    );
    let stacks = sandbox.folded();
    stacks.assert_whole(90.0);
    assert_eq!(stacks.through("split").total(), 0);
    Ok(())
}

fn a_freed_script_never_takes_the_name_of_its_successor() -> Outcome {
    let (sandbox, node) = with_script()?;
    sandbox.write(
        "jobs.js",
        "let number = 100;
         const make = (text) => (number & 2 ? eval : require('vm').runInThisContext)(text);
         const job = (name) => make(`(function ${name}() {
           for (const end = Date.now() + 30; Date.now() < end; ); })`);
         const callB = () => job(`b${number++}`)(), callC = () => job(`c${number++}`)();
         const kept = job('kept'), callKept = () => kept();
         while (number < 140) { callB(); gc(); gc(); callC(); gc(); gc(); callKept(); }",
    );
    assert_jobs_keep_their_names(&sandbox, &format!("{node} --expose-gc jobs.js"), "");
    Ok(())
}

fn a_source_map_that_is_newer_or_not_the_users_is_passed_over() -> Outcome {
    need::tools(&["esbuild", "setpriv"])?;
    let (sandbox, _) = with_script()?;
    sandbox.shell(
        "mv hot.js hot.ts; esbuild hot.ts --sourcemap --outfile=maps/app.js
         sed 's,=app.js.map,=maps/app.js.map,' maps/app.js >app.js",
    );
    for (mode, afterwards, file) in [
        (755, "", "hot.ts"),
        (700, "", "app.js"),
        (755, "touch maps/app.js.map", "app.js"),
    ] {
        sandbox.shell(&format!("chmod {mode} maps"));
        let user = "setpriv --reuid=65534 --regid=65534 --clear-groups";
        let workload = warm(&sandbox, &format!("{user} node app.js 600000"));
        sandbox.shell(afterwards);
        let line = format!("record --duration 0.2 -p {}", workload.pid());
        let is_noted = sandbox
            .profiler(&line)
            .succeeds()
            .stderr
            .contains("its source map is");
        assert_eq!(is_noted, file == "app.js");
        let files = sandbox.profiler("report --stdio --sort srcfile").succeeds();
        assert!(
            files.stdout.contains(file),
            "{mode} {afterwards}: {files:#?}"
        );
    }
    Ok(())
}
