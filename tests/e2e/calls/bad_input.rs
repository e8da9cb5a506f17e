//! Patterns that cannot be used are refused before anything runs.

use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_pattern_that_matches_nothing_names_near_matches,
        too_many_matches_are_refused_with_their_count,
        an_object_that_is_missing_or_no_program_is_explained,
    ]
}

fn a_pattern_that_matches_nothing_names_near_matches() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.install(compile("call_graph.c", "gcc -O0")?, "app");
    let ran = sandbox.profiler("calls -f w_swich* -- ./app").exits_with(1);
    ran.says(&["no function in app", "did you mean w_switch", "inlined"]);
    Ok(())
}

fn too_many_matches_are_refused_with_their_count() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.install(compile("many_functions.c", "gcc")?, "app");
    let ran = sandbox.profiler("calls -f f_* -- ./app").exits_with(1);
    ran.says(&["5,120 functions match", "the limit is 4,096"]);
    Ok(())
}

fn an_object_that_is_missing_or_no_program_is_explained() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("run.sh", "#!/bin/sh\n");
    for (words, status, phrase) in [
        ("-f f -- ./run.sh", 1, "name the real program"),
        ("-f libnone:f -- true", 1, "library called \"libnone\""),
        ("-f f -- ./none", 1, "cannot find the command ./none"),
        ("-f f", 2, "needs an object"),
        ("-f libc: -- true", 2, "expected [OBJECT:]GLOB"),
    ] {
        let ran = sandbox
            .profiler(&format!("calls {words}"))
            .exits_with(status);
        ran.says(&[phrase]);
    }
    Ok(())
}
