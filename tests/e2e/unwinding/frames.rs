//! Depth, and each kind of frame.

use std::fs;

use object::Object;

use crate::support::{CommandExt, Folded, IS_ARM64, Outcome, Sandbox, Skip, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        deep_recursion_has_its_exact_depth,
        past_the_limit_a_stack_is_marked_and_counted,
        a_huge_frame_is_crossed_from_the_first_sample,
        a_fault_that_grows_the_stack_has_callers,
        signal_frames_lead_to_the_interrupted_function,
        a_coroutines_stack_is_whole,
        the_vdso_has_callers,
        plt_stubs_have_callers,
        kernel_frames_sit_on_the_user_stack,
        realigned_and_generated_frames_are_crossed,
        the_dynamic_resolver_is_crossed,
        every_fault_from_the_first_instruction_is_whole,
        the_loader_is_whole_after_its_first_call,
    ]
}

const FRAMES: &str = "gcc -O2 -fno-builtin -fomit-frame-pointer -lm";

fn frames(kind: &str) -> Result<Folded, Skip> {
    let sandbox = Sandbox::with("frames.c", FRAMES)?;
    Ok(sandbox.record(&format!("-F 1999 -- ./frames {kind} {}", budget(300))))
}

fn deep_recursion_has_its_exact_depth() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2 -fomit-frame-pointer")?;
    for depth in [200, 900] {
        let spinning = sandbox
            .record(&format!("-- ./recursion {depth} 400"))
            .through("spin");
        assert!(spinning.total() > 10);
        spinning.assert_through(&format!("main;{}spin", "descend;".repeat(depth)), 100.0);
    }
    Ok(())
}

fn past_the_limit_a_stack_is_marked_and_counted() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2 -fomit-frame-pointer")?;
    let all = sandbox.record(&format!("-- ./recursion 5000 {}", budget(300)));
    let cut = all.through("recursion;[truncated];descend");
    let spinning = all.through("spin");
    let longest_run = format!("[truncated];{}spin", "descend;".repeat(1023));
    assert!(spinning.through(&longest_run).total() > 10, "{all}");
    assert_eq!(cut.through("spin").total(), spinning.total(), "{all}");
    let losses = sandbox.profiler("report --json").succeeds().json()["losses"].take();
    assert_eq!(losses["cut_too_deep"], cut.total(), "{losses}");
    Ok(())
}

fn a_huge_frame_is_crossed_from_the_first_sample() -> Outcome {
    frames("huge")?
        .through("spin")
        .assert_through("main;huge", 100.0);
    Ok(())
}

fn a_fault_that_grows_the_stack_has_callers() -> Outcome {
    let sandbox = Sandbox::with("recursion.c", "gcc -O2 -fomit-frame-pointer")?;
    let faults = sandbox.record("-e page-faults -c 1 -- ./recursion 1000 1");
    let growing = faults.through("descend");
    let bytes = growing.total() * procfs::page_size();
    assert!(bytes > 200 << 10, "{faults}");
    growing.assert_through("main;descend", 100.0);
    Ok(())
}

fn signal_frames_lead_to_the_interrupted_function() -> Outcome {
    for kind in ["signal", "altstack"] {
        frames(kind)?
            .through("handler;spin")
            .assert_through("main;interrupted", 100.0);
    }
    Ok(())
}

fn a_coroutines_stack_is_whole() -> Outcome {
    let spinning = frames("coroutine")?.through("spin");
    spinning.assert_through("coroutine;spin", 100.0);
    Ok(())
}

fn the_vdso_has_callers() -> Outcome {
    let sandbox = Sandbox::with("frames.c", FRAMES)?;
    let all = sandbox.record(&format!("-- ./frames vdso {}", budget(300)));
    at_work(&all).assert_through("main;in_vdso", 70.0);
    all.assert_whole(99.0);
    let rows = sandbox.profiler("report --json").succeeds().json()["rows"].take();
    let is_vdso = |row: &&serde_json::Value| row["object"].as_str().unwrap().contains("vdso");
    let in_vdso: f64 = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(is_vdso)
        .map(|row| row["self"].as_f64().unwrap())
        .sum();
    assert!(in_vdso > 20.0, "{rows:#}");
    Ok(())
}

/// A timer hardly ever lands in a stub, so breakpoints mark its jump and its lazy path.
fn plt_stubs_have_callers() -> Outcome {
    need::breakpoints()?;
    need::tools(&["objdump"])?;
    let sandbox = Sandbox::with("frames.c", &format!("{FRAMES} -no-pie -Wl,-z,lazy"))?;
    let listing = sandbox.shell("objdump -d frames").stdout;
    let stub = listing
        .lines()
        .find_map(|line| line.strip_suffix(" <sin@plt>:"));
    let stub = u64::from_str_radix(stub.unwrap(), 16).unwrap();
    for (address, period) in [(stub, 100), (stub + 11, 1)] {
        sandbox
            .record(&format!(
                "-e mem:{address:#x}:x -c {period} -- ./frames plt {}",
                budget(50)
            ))
            .assert_through("main;in_plt;sin@plt", 100.0);
    }
    Ok(())
}

fn kernel_frames_sit_on_the_user_stack() -> Outcome {
    let all = at_work(&frames("kernel")?);
    let reading = all.through("vfs_read_[k]").through(if IS_ARM64 {
        "el0_svc_[k]"
    } else {
        "do_syscall_64_[k]"
    });
    assert!(all.percent(&reading) > 50.0, "{all}");
    reading.assert_through("main", 99.0);
    Ok(())
}

fn realigned_and_generated_frames_are_crossed() -> Outcome {
    frames("realigned")?
        .through("spin")
        .assert_through("main;realigned;spin", 100.0);
    frames("generated")?
        .through("spin")
        .assert_through("main;through_generated", 100.0);
    Ok(())
}

fn the_dynamic_resolver_is_crossed() -> Outcome {
    let sandbox = Sandbox::with("frames.c", "gcc -O2 -fno-builtin -Wl,-z,lazy -lm")?;
    // With this, every call goes through the resolver.
    let all = sandbox
        .record(&format!(
            "-- env LD_BIND_NOT=1 ./frames plt {}",
            budget(300)
        ))
        .of_comm("frames");
    let working = at_work(&all);
    let is_loader = |frame: &String| frame.contains("_dl_") || frame.contains("ld-linux");
    let resolving = working.only(|stack| stack.iter().any(is_loader));
    assert!(working.percent(&resolving) > 50.0, "{all}");
    working.assert_through("main;in_plt", 70.0);
    all.assert_whole(100.0);
    Ok(())
}

/// Page faults come from the very first instruction, before any table is loaded.
fn every_fault_from_the_first_instruction_is_whole() -> Outcome {
    let all = Sandbox::with("chain.c", "gcc -O2")?.record("-e page-faults:u -- ./chain 0");
    assert!(all.total() * procfs::page_size() > 120 << 10, "{all}");
    all.assert_whole(100.0);
    Ok(())
}

fn the_loader_is_whole_after_its_first_call() -> Outcome {
    need::root().and(need::breakpoints())?;
    let sandbox = Sandbox::new();
    let maps = sandbox.shell("setarch -R cat /proc/self/maps").stdout;
    let loader = maps.lines().find(|line| line.contains("ld-linux")).unwrap();
    let base = u64::from_str_radix(loader.split('-').next().unwrap(), 16).unwrap();
    let bytes = fs::read(loader.split(' ').next_back().unwrap()).unwrap();
    let after_call = base + object::File::parse(&*bytes).unwrap().entry() + 8;
    let all = sandbox.record(&format!("-e mem:{after_call:#x}:x -c 1 -- setarch -R true"));
    assert_eq!(all.of_comm("true").whole().total(), 1, "{all}");
    Ok(())
}

/// A workload's CPU time counts from its start, and in a guest that can take 300 ms.
fn budget(milliseconds: u32) -> u32 {
    milliseconds + if need::vm().is_ok() { 2000 } else { 0 }
}

/// Without loading and ending the program, which can take as long as its work in a busy guest.
fn at_work(all: &Folded) -> Folded {
    let is_other = |frame: &String| ["_dl_start", "do_exit_[k]"].contains(&frame.as_str());
    all.only(|stack| !stack.iter().any(is_other))
}
