//! Whole native stacks.

use super::assert_whole;
use crate::support::{IS_ARM64, Outcome, PROFILER, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_loop_in_libm,
        nine_hundred_signed_frames,
        stock_xz,
        a_loop_of_short_processes
    ]
}

fn a_loop_in_libm() -> Outcome {
    need::vm()?;
    let stacks = Sandbox::with("loops.c", "gcc -O0 -g -lm")?.record("-F 499 -- ./loops 1000");
    assert_whole(&stacks);
    stacks
        .through("for_loop")
        .assert_through("main;loop_big;for_loop", 75.0);
    Ok(())
}

fn nine_hundred_signed_frames() -> Outcome {
    need::vm()?;
    let signing = if IS_ARM64 {
        "-mbranch-protection=standard"
    } else {
        ""
    };
    let sandbox = Sandbox::with(
        "recursion.c",
        &format!("gcc -O2 -fomit-frame-pointer {signing}"),
    )?;
    let stacks = sandbox.record("-F 199 -- ./recursion 900 1000");
    assert_whole(&stacks);
    stacks
        .through("spin")
        .assert_through(&format!("main;{}spin", "descend;".repeat(900)), 100.0);
    Ok(())
}

fn stock_xz() -> Outcome {
    need::vm()?;
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("head -c 8M {PROFILER} >big"));
    let stacks = sandbox.record("-F 499 --duration 6 -- xz -9 -k big");
    assert_whole(&stacks);
    assert!(
        stacks.percent(&stacks.through("lzma_code")) > 60.0,
        "{stacks}"
    );
    Ok(())
}

fn a_loop_of_short_processes() -> Outcome {
    need::vm()?;
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    sandbox.write("job", "for i in $(seq 50); do ./chain 20; done");
    let stacks = sandbox.record("-F 499 -- sh job");
    assert_whole(&stacks);
    stacks
        .through("leaf")
        .assert_through("main;outer;inner;leaf", 100.0);
    Ok(())
}
