//! Programs that return probes would break run as they do alone. Each checks itself, and fails if not.

use super::{Calls, with_app};
use crate::support::{CommandExt, Outcome, Sandbox, Test, need, tests, workload_source};

pub fn tests() -> Vec<Test> {
    tests![
        cpp_exceptions_pass_through_probed_functions,
        rust_panics_pass_through_probed_functions,
        longjmp_coroutines_and_vfork_work,
        functions_see_their_true_return_addresses,
        every_function_of_a_static_program_can_be_probed,
        go_is_counted_exactly_and_not_timed,
    ]
}

fn cpp_exceptions_pass_through_probed_functions() -> Outcome {
    let calls = Calls::of(&with_app("throws.cpp", "g++ -O2")?, "-f app::* -- ./app");
    for (name, untimed) in [("app::attempt", 0), ("app::pass", 25), ("app::check", 25)] {
        assert_eq!(calls.number(name, "calls"), 100);
        assert_eq!(calls.number(name, "untimed_calls"), untimed, "{name}");
        assert!(calls.number(name, "total_ns") > 0);
    }
    calls.ran.says(&["Not timed: 50 calls", "exception"]);
    Ok(())
}

fn rust_panics_pass_through_probed_functions() -> Outcome {
    let sandbox = with_app("panics.rs", "rustc -O --edition 2021")?;
    let calls = Calls::of(&sandbox, "-f panics::check -- ./app");
    assert_eq!(calls.number("panics::check", "calls"), 100);
    assert_eq!(calls.number("panics::check", "untimed_calls"), 25);
    Ok(())
}

fn longjmp_coroutines_and_vfork_work() -> Outcome {
    let sandbox = with_app("nonlocal.c", "gcc -O2")?;
    let words = "-f n_* libc:_setjmp libc:vfork libc:swapcontext -- ./app";
    let calls = Calls::of(&sandbox, words);
    for (name, count) in [("n_jump", 100), ("n_yield", 100), ("swapcontext", 100)] {
        assert_eq!(calls.number(name, "calls"), count, "{name}");
    }
    assert_eq!(calls.number("n_between", "untimed_calls"), 50);
    assert_eq!(calls.number("n_land", "untimed_calls"), 0);
    Ok(())
}

fn functions_see_their_true_return_addresses() -> Outcome {
    for line in ["gcc -O0", "gcc -O2"] {
        let calls = Calls::of(&with_app("own_return.c", line)?, "-f r_* -- ./app");
        assert_eq!(calls.edges(), ["main r_direct 1", "main r_traced 1"]);
    }
    Ok(())
}

fn every_function_of_a_static_program_can_be_probed() -> Outcome {
    let sandbox = with_app("nonlocal.c", "gcc -O2 -static")?;
    let calls = Calls::of(&sandbox, "-f * -- ./app");
    assert_eq!(calls.number("n_land", "calls"), 100);
    assert!(calls.edges().contains(&"<spontaneous> _start 1".to_owned()));
    Ok(())
}

fn go_is_counted_exactly_and_not_timed() -> Outcome {
    need::root()?;
    need::tools(&["go"])?;
    let sandbox = Sandbox::new();
    (sandbox.command("go"))
        .env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"))
        .args(["build", "-ldflags=-s -w", "-o", "app"])
        .arg(workload_source("growing.go"))
        .succeeds();
    let calls = Calls::of(&sandbox, "-f main.descend -- ./app");
    let edges = [
        "main.descend main.descend 3992",
        "main.main.func1 main.descend 8",
    ];
    assert_eq!(calls.edges(), edges);
    assert!(calls.get("main.descend", "total_ns").is_null());
    calls.ran.says(&["counted but not timed", "Go"]);
    let insisting = Calls::of(&sandbox, "--unsafe-return-probes -f main.descend -- ./app");
    assert!(insisting.get("main.descend", "total_ns").is_null());
    Ok(())
}
