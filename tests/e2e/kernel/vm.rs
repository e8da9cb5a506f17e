//! Tests that change the whole machine, or need Debian's kernel.

use std::{env, fs};

use super::{share_in, share_with, with_workload};
use crate::{
    support::{CommandExt, IS_ARM64, Outcome, Sandbox, Test, harness::Skip, need, tests},
    symbols::lookup::samples,
};

pub fn tests() -> Vec<Test> {
    tests![
        hidden_addresses_cost_only_the_kernels_names,
        a_module_loaded_later_is_named,
        every_program_loads_with_each_walker,
        every_program_loads_with_all_walkers,
        vmlinux_gives_lines_and_inlined_frames,
        lockdown_is_explained,
    ]
}

/// It cannot be undone, so this has a boot of its own.
fn lockdown_is_explained() -> Outcome {
    need::vm()?;
    let sandbox = Sandbox::new();
    sandbox.shell(
        "cd /sys/kernel; mount -t securityfs none security; echo integrity >security/lockdown",
    );
    let ran = sandbox.profiler("doctor").succeeds();
    assert!(ran.stdout.contains("integrity"), "{ran:?}");
    let faults = sandbox.record("-e page-faults:u -c 1 -- true");
    assert!(faults.whole().total() > 0, "{faults}");
    fs::write("/sys/kernel/security/lockdown", "confidentiality").unwrap();
    let ran = sandbox.profiler("doctor").exits_with(1);
    assert!(ran.stdout.contains("lockdown=integrity"), "{ran:?}");
    sandbox
        .profiler("record -- true")
        .exits_with(1)
        .says(&["lockdown for confidentiality"]);
    Ok(())
}

fn hidden_addresses_cost_only_the_kernels_names() -> Outcome {
    const SETTING: &str = "/proc/sys/kernel/kptr_restrict";
    let sandbox = with_workload()?;
    need::vm()?;
    let before = fs::read(SETTING).unwrap();
    fs::write(SETTING, "2").unwrap();
    let ran = sandbox
        .profiler("record -- ./work zero 2000")
        .start()
        .finish();
    let doctor = sandbox.profiler("doctor").start().finish();
    fs::write(SETTING, before).unwrap();

    let note = "the kernel hides its addresses; set kernel.kptr_restrict";
    assert_eq!(ran.stderr.matches(note).count(), 1, "{ran:#?}");
    let (_, remedies) = doctor.stdout.split_once("What to try:").unwrap_or_default();
    assert!(remedies.contains("kernel.kptr_restrict"), "{doctor:#?}");
    let stacks = sandbox.folded();
    assert!(
        stacks.through("main;read_zeros").whole().total() > 50,
        "{stacks}"
    );
    assert_eq!(
        share_with(&stacks, |frame| frame.ends_with("_[k]")
            && frame != "[kernel.kallsyms]+0x0_[k]"),
        0.0
    );
    Ok(())
}

fn a_module_loaded_later_is_named() -> Outcome {
    let sandbox = with_workload()?;
    need::vm()?;
    // Linux 7.3 offers programs only a few of its hashes, unless it is told otherwise.
    let script = "./work zero 200; modprobe algif_hash; modprobe wp512
        it=/proc/sys/crypto/af_alg_restrict; [ ! -e $it ] || echo 0 >$it; ./work module 1000";
    sandbox.profiler("record -- sh -ec").arg(script).succeeds();
    let stacks = sandbox.folded().through("hash_in_module");
    assert!(
        share_with(&stacks, |frame| frame.starts_with("wp512_")) > 50.0,
        "{stacks}"
    );
    assert!(share_in(&sandbox, "[wp512]") > 0.0);
    Ok(())
}

fn vmlinux_gives_lines_and_inlined_frames() -> Outcome {
    let sandbox = with_workload()?;
    let missing =
        || Skip::Unobtainable("the kernel's debug package (run `cargo xtask vm --vmlinux`)".into());
    let vmlinux = env::var("PROFILER_TEST_VMLINUX").map_err(|_| missing())?;
    need::vm()?;
    sandbox
        .profiler(&format!(
            "record --vmlinux {vmlinux} -o now.pb.gz -- ./work zero 500"
        ))
        .succeeds();
    sandbox.record("-- ./work zero 500");
    sandbox
        .profiler(&format!(
            "export --vmlinux {vmlinux} --format pprof -o later.pb.gz"
        ))
        .succeeds();

    for (recording, described) in [
        ("profile.pb.gz", false),
        ("now.pb.gz", true),
        ("later.pb.gz", true),
    ] {
        // The names are kallsyms' and the files DWARF's, so they agree only if KASLR was undone.
        let samples = samples(&sandbox.path(recording));
        let frames = samples.iter().flat_map(|(_, frames)| frames);
        let in_vfs_read: Vec<_> = frames
            .clone()
            .filter_map(|places| places.last())
            .filter(|place| place.0 == "vfs_read")
            .collect();
        assert!(!in_vfs_read.is_empty(), "{recording}");
        for (_, file, line) in in_vfs_read {
            assert_eq!(
                file.ends_with("fs/read_write.c") && *line > 0,
                described,
                "{recording}: {file}:{line}"
            );
        }
        // The kernel makes each system call from an inlined function.
        let caller = if IS_ARM64 {
            "__invoke_syscall"
        } else {
            "do_syscall_x64"
        };
        let inlined = frames.flatten().any(|place| place.0 == caller);
        assert_eq!(inlined, described, "{recording}");
    }
    Ok(())
}

fn every_program_loads_with_each_walker() -> Outcome {
    assert_none_is_refused("doctor --verifier")
}

fn every_program_loads_with_all_walkers() -> Outcome {
    assert_none_is_refused("doctor --verifier --all-walkers")
}

fn assert_none_is_refused(words: &str) -> Outcome {
    need::root()?;
    need::vm()?;
    let table = Sandbox::new().profiler(words).succeeds().stdout;
    assert!(
        table.contains("on_overflow") && !table.contains("refused"),
        "{table}"
    );
    Ok(())
}
