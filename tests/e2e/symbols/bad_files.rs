//! A bad file costs its own names, and nothing else.

use std::fs;

use object::{Object, ObjectSection};

use super::{
    INLINED, SYMBOLS_ONLY,
    lookup::{look_up, spread_over_text, write_question},
    with_app, with_stripped_app,
};
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        unreadable_dwarf_falls_back_to_the_symbol_table,
        a_section_that_claims_to_be_huge_is_refused,
        endless_nesting_is_refused,
        a_discarded_function_names_nothing,
        a_program_cut_or_written_over_lends_no_names,
        links_to_a_fifo_do_not_hang,
        links_do_not_lead_out_of_a_container,
        random_damage_never_fails_a_report,
    ]
}

/// Changes the bytes of one of `app`'s sections.
fn damage(sandbox: &Sandbox, section: &str, change: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(sandbox.path("app")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let (start, size) = file.section_by_name(section).unwrap().file_range().unwrap();
    change(&mut bytes[start as usize..][..size as usize]);
    sandbox.write("app", bytes);
}

/// Runs with a limit, so that a hang is a failure.
#[track_caller]
fn record_saying(sandbox: &Sandbox, words: &str, phrases: &[&str]) {
    let ran = sandbox
        .profiler(&format!("record {words}"))
        .start()
        .finish();
    assert_eq!(ran.says(phrases).status, Some(0));
}

fn unreadable_dwarf_falls_back_to_the_symbol_table() -> Outcome {
    need::root()?;
    let sandbox = with_app("gcc -O2 -g")?;
    damage(&sandbox, ".debug_info", |bytes| bytes.fill(0xfe));
    record_saying(&sandbox, "-- ./app", &["cannot read the DWARF of"]);
    sandbox.folded().assert_through(SYMBOLS_ONLY, 80.0);
    Ok(())
}

fn a_section_that_claims_to_be_huge_is_refused() -> Outcome {
    need::root()?;
    let sandbox = with_app("gcc -O2 -g -Wl,--compress-debug-sections=zlib")?;
    damage(&sandbox, ".debug_info", |header| {
        header[8..16].copy_from_slice(&(1u64 << 50).to_le_bytes())
    });
    record_saying(
        &sandbox,
        "-- ./app",
        &[".debug_info unpacks to more than 4 GiB"],
    );
    sandbox.folded().assert_through(SYMBOLS_ONLY, 80.0);
    Ok(())
}

fn endless_nesting_is_refused() -> Outcome {
    need::root()?;
    need::tools(&["objcopy"])?;
    let sandbox = with_app("gcc -O2")?;
    // A unit, a function and an inlined call. Each has children, and spans all addresses.
    let abbreviations =
        [(1, 0x11), (2, 0x2e), (3, 0x1d)].map(|(code, tag)| [code, tag, 1, 0x11, 1, 0x12, 6, 0, 0]);
    let entry = |code: u8| [&[code][..], &1u64.to_le_bytes(), &u32::MAX.to_le_bytes()].concat();
    let unit = [
        vec![4, 0, 0, 0, 0, 0, 8],
        entry(1),
        entry(2),
        entry(3).repeat(100_000),
    ]
    .concat();
    sandbox.write("abbrev", [abbreviations.concat(), vec![0]].concat());
    sandbox.write(
        "info",
        [&(unit.len() as u32).to_le_bytes()[..], &unit].concat(),
    );
    sandbox.shell("objcopy --add-section .debug_abbrev=abbrev --add-section .debug_info=info app; chmod 777 app");
    record_saying(&sandbox, "-- ./app", &["nests more than 500 deep"]);
    sandbox.folded().assert_through(SYMBOLS_ONLY, 80.0);
    Ok(())
}

fn a_discarded_function_names_nothing() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.install(
        compile(
            "discarded.c",
            "gcc -O1 -g -pie -fpie -ffunction-sections -Wl,--gc-sections",
        )?,
        "app",
    );
    let app = sandbox.path("app");
    for mode in ["755", "777"] {
        sandbox.shell(&format!("chmod {mode} app"));
        let places = look_up(&sandbox, &app, &spread_over_text(&app, 100), "").concat();
        let count = |function: &str| places.iter().filter(|place| place.0 == function).count();
        assert!(count("unused") == 0 && count("kept") > 50, "{places:?}");
        assert!(places.iter().all(|place| place.2 != 6), "{places:?}");
    }
    Ok(())
}

fn a_program_cut_or_written_over_lends_no_names() -> Outcome {
    need::root()?;
    // The larger one is not copied when it is first seen.
    for (change, size) in [
        (": > app", "1M"),
        (": > app", "20M"),
        ("cat other > app", "20M"),
    ] {
        let sandbox = with_app("gcc -O2 -g")?;
        sandbox.shell(&format!("truncate -s {size} app"));
        sandbox.install(compile("discarded.c", "gcc -O1 -g")?, "other");
        sandbox.write("run.sh", format!("./app 300; {change}"));
        let ran = sandbox.profiler("record -- sh run.sh").succeeds();
        assert_eq!(
            ran.stderr.contains("app has no names"),
            size == "20M",
            "{ran:#?}"
        );
        let stacks = sandbox.folded().of_comm("app");
        assert!(stacks.total() > 100, "{stacks}");
        assert_eq!(
            stacks.through("kept").total() + stacks.through("unused").total(),
            0
        );
    }
    Ok(())
}

fn links_to_a_fifo_do_not_hang() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    sandbox.shell("objcopy --add-gnu-debuglink=kept/app.debug app; mkfifo app.debug");
    record_saying(
        &sandbox,
        "-- ./app",
        &["app.debug was not used", "not a regular file"],
    );

    let sandbox = with_app("gcc -O2 -g")?;
    sandbox.shell(
        r"mkfifo fifo app.dwp; printf '%s/fifo\0abcdefgh' $PWD > link; printf 'fifo\0\0\0\0abcd' > debuglink
          objcopy --add-section .gnu_debugaltlink=link --add-section .gnu_debuglink=debuglink app",
    );
    record_saying(&sandbox, "-- ./app", &["fifo is missing"]);
    sandbox.folded().assert_through(INLINED, 80.0);
    Ok(())
}

fn links_do_not_lead_out_of_a_container() -> Outcome {
    need::root()?;
    need::tools(&["chroot"])?;
    let sandbox = with_stripped_app("gcc -O2 -g -static")?;
    sandbox.shell(
        "objcopy --add-gnu-debuglink=kept/app.debug app; mkdir -p root/.debug; mv app root
         ln -s $PWD/kept/app.debug root/app.debug; ln -s ../../kept/app.debug root/.debug/app.debug",
    );
    let stacks = sandbox.record("-- chroot root /app 300").of_comm("app");
    assert!(
        stacks.total() > 100 && stacks.through("outer").total() == 0,
        "{stacks}"
    );
    Ok(())
}

fn random_damage_never_fails_a_report() -> Outcome {
    let sandbox = with_app("gcc -O2 -g")?;
    let app = sandbox.path("app");
    write_question(&sandbox, &app, &spread_over_text(&app, 50));
    let whole = fs::read(&app).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut named = 0;
    for round in 0..100 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..60) {
            bytes[random.usize(..whole.len())] = random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
        }
        bytes.truncate(if round % 10 == 9 {
            random.usize(..whole.len())
        } else {
            whole.len()
        });
        sandbox.write("app", bytes);
        let mode = std::os::unix::fs::PermissionsExt::from_mode([0o755, 0o777][round % 2]);
        fs::set_permissions(&app, mode).unwrap();
        let ran = sandbox
            .profiler("-v export asked.pb --format folded")
            .start()
            .finish();
        // Only the log shows a panic that was caught. Those of libraries are what the shield is for.
        assert!(
            ran.status == Some(0) && !ran.stderr.contains("panicked at profiler"),
            "round {round}: {ran:#?}"
        );
        named += usize::from(ran.stdout.contains("outer"));
    }
    assert!(named > 20, "the damage kept the parsers from running");
    Ok(())
}
