//! Stacks are whole in spite of return probes.

use super::{Calls, with_app};
use crate::support::{CommandExt, Folded, Outcome, PROFILER, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_recording_has_the_whole_stack_and_self_time_of_every_call,
        a_timer_sees_through_return_probes,
    ]
}

/// The first stacks are copied, since no unwind table is loaded yet; the later are walked in place.
fn a_recording_has_the_whole_stack_and_self_time_of_every_call() -> Outcome {
    let sandbox = with_app("fib.c", "gcc -O1 -fomit-frame-pointer")?;
    let calls = Calls::of(&sandbox, "-f fib -o profile.pb.gz -- ./app 14");
    let folded = |event: &str| {
        let words = format!("export --format folded --event {event}");
        Folded::parse(&sandbox.profiler(&words).succeeds().stdout)
    };
    let counts = folded("calls");
    assert_eq!(counts.total(), 1219);
    counts.assert_through("main;fib", 100.0);
    let depth = |stack: &[String]| stack.iter().filter(|name| *name == "fib").count();
    let at_depth = |wanted| counts.only(|stack| depth(stack) == wanted).total();
    assert_eq!([1, 2, 7, 14, 15].map(at_depth), [1, 2, 64, 2, 0]);
    assert_eq!(folded("self-time").total(), calls.number("fib", "self_ns"));
    Ok(())
}

fn a_timer_sees_through_return_probes() -> Outcome {
    // In the second, most samples land in the kernel's handlers and the trampoline.
    for (source, words, chain) in [
        (
            "timed_calls.c",
            "burn -- ./app burn",
            "main;burn;burn;burn;burn",
        ),
        ("fib.c", "fib -- ./app 27", "main;fib;fib"),
    ] {
        let sandbox = with_app(source, "gcc -O1 -fomit-frame-pointer")?;
        sandbox.write("job", format!("exec '{PROFILER}' calls -f {words}"));
        let stacks = sandbox.record("-- sh job");
        let leaf = chain.rsplit(';').next().unwrap();
        let stacks = stacks.of_comm("app");
        stacks.assert_through(chain, 90.0);
        stacks.whole().through(leaf).assert_through("main", 100.0);
        // For an instant in each call, only a register of the kernel's has the true address.
        stacks.assert_whole(95.0);
    }
    Ok(())
}
