//! Finding debug information that is not in the program.

use super::{INLINED, SYMBOLS_ONLY, lookup::build_id_path, with_app, with_stripped_app};
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, need, tests, workload_source};

pub fn tests() -> Vec<Test> {
    tests![
        a_debug_file_is_found_by_build_id,
        a_debug_link_is_followed_and_checked,
        another_builds_debug_file_is_refused_with_a_note,
        a_containers_own_debug_files_are_used,
        mini_debug_info_names_static_functions,
        names_that_dwz_moved_are_found,
        split_dwarf_is_followed,
    ]
}

fn a_debug_file_is_found_by_build_id() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    sandbox.shell(&format!(
        "install -D kept/app.debug debug/{}",
        build_id_path(&sandbox.path("app"))
    ));
    sandbox
        .record("--debug-dir debug -- ./app")
        .assert_through(INLINED, 80.0);
    Ok(())
}

fn a_debug_link_is_followed_and_checked() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g -Wl,--build-id=none")?;
    sandbox.shell("install -D kept/app.debug .debug/other.dbg; objcopy --add-gnu-debuglink=.debug/other.dbg app");
    sandbox.record("-- ./app").assert_through(INLINED, 80.0);

    sandbox.shell("echo >> .debug/other.dbg");
    sandbox
        .profiler("record -- ./app")
        .succeeds()
        .says(&["other.dbg", "checksum does not match"]);
    assert_eq!(sandbox.folded().through("outer").total(), 0);
    Ok(())
}

fn another_builds_debug_file_is_refused_with_a_note() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    sandbox.install(compile("inlined.c", "gcc -O1 -g")?, "kept/app.debug");
    let ran = sandbox
        .profiler("record --debug-dir kept -- ./app")
        .succeeds();
    assert_eq!(
        ran.stderr.matches("build id does not match").count(),
        1,
        "{}",
        ran.stderr
    );
    assert_eq!(sandbox.folded().through("outer").total(), 0);
    Ok(())
}

fn a_containers_own_debug_files_are_used() -> Outcome {
    need::root()?;
    need::tools(&["chroot"])?;
    let sandbox = with_stripped_app("gcc -O2 -g -static")?;
    let by_id = build_id_path(&sandbox.path("app"));
    // The link is absolute, so it leads to the file only inside the root.
    sandbox.shell(&format!(
        "install -D /dev/null usr/lib/debug/{by_id}; ln -sf /kept/app.debug usr/lib/debug/{by_id}"
    ));
    sandbox
        .record("-- chroot . /app 300")
        .of_comm("app")
        .assert_through(INLINED, 80.0);
    Ok(())
}

fn mini_debug_info_names_static_functions() -> Outcome {
    need::root()?;
    need::tools(&["xz"])?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    sandbox.shell(
        "objcopy -S -K outer -K main kept/app.debug mini; xz mini
         objcopy --add-section .gnu_debugdata=mini.xz app",
    );
    sandbox
        .record("-- ./app")
        .assert_through(SYMBOLS_ONLY, 80.0);
    Ok(())
}

fn names_that_dwz_moved_are_found() -> Outcome {
    need::root()?;
    need::tools(&["dwz"])?;
    for style in ["", "--dwarf-5"] {
        let sandbox = with_app("gcc -O2 -g")?;
        sandbox.shell(&format!(
            "cp app twin; dwz {style} -m shared.debug app twin"
        ));
        sandbox.record("-- ./app").assert_through(INLINED, 80.0);

        sandbox.shell("rm shared.debug");
        sandbox
            .profiler("record -- ./app")
            .succeeds()
            .says(&["shared.debug is missing"]);
        let stacks = sandbox.folded();
        stacks.assert_through(SYMBOLS_ONLY, 80.0);
        assert_eq!(stacks.through("").total(), 0);
    }
    Ok(())
}

fn split_dwarf_is_followed() -> Outcome {
    need::root()?;
    need::tools(&["gcc", "clang", "dwp", "llvm-dwp"])?;
    for (compiler, packer) in [("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-5", "llvm-dwp")] {
        let sandbox = Sandbox::new();
        let source = workload_source("inlined.c");
        sandbox.shell(&format!(
            "{compiler} -O2 -gsplit-dwarf -c {}; gcc inlined.o -o app",
            source.display()
        ));
        sandbox.record("-- ./app").assert_through(INLINED, 80.0);

        sandbox.shell(&format!("{packer} inlined.dwo -o app.dwp; rm inlined.dwo"));
        sandbox.record("-- ./app").assert_through(INLINED, 80.0);

        sandbox.shell("rm app.dwp");
        sandbox
            .profiler("record -- ./app")
            .succeeds()
            .says(&[".dwo or .dwp files are missing"]);
        sandbox.folded().assert_through(SYMBOLS_ONLY, 80.0);
    }
    Ok(())
}
