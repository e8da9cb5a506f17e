//! `annotate`, on real recordings.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use super::{rows, with_shares};
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, need, tests, workload_source};

pub fn tests() -> Vec<Test> {
    tests![
        the_hot_line_and_the_costly_call_stand_out,
        instructions_agree_with_objdump,
        moved_and_edited_sources_are_noticed,
        another_build_is_never_disassembled,
        stripped_code_is_shown_as_instructions,
        a_directory_with_a_latin_1_name_is_found_again,
    ]
}

/// The shares in front of the first row that holds `phrase`: children, then self if it has any.
#[track_caller]
fn shares_at(listing: &str, phrase: &str) -> Vec<f64> {
    let row = rows(listing).into_iter().find(|row| row.contains(phrase));
    let row = row.unwrap_or_else(|| panic!("no {phrase:?} in:\n{listing}"));
    row.split(' ')
        .map_while(|word| word.strip_suffix('%')?.parse().ok())
        .collect()
}

fn the_hot_line_and_the_costly_call_stand_out() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.record("-- ./shares 200 50");
    let hottest = sandbox.profiler("annotate").succeeds().stdout;
    assert!(hottest.find("# hot in shares").unwrap() < hottest.find("# rest in shares").unwrap());
    assert!(shares_at(&hottest, "the hot line")[1] > 60.0, "{hottest}");
    let main = sandbox.profiler("annotate -s main").succeeds().stdout;
    assert!(
        matches!(shares_at(&main, "the costly call")[..], [60.0..90.0]),
        "{main}"
    );
    Ok(())
}

fn instructions_agree_with_objdump() -> Outcome {
    need::tools(&["objdump"])?;
    let sandbox = with_shares()?;
    sandbox.record("-- ./shares 100 0");
    let listing = sandbox
        .profiler("annotate -s main --asm --context 100")
        .succeeds()
        .stdout;
    assert!(shares_at(&listing, "<hot>")[0] > 80.0, "{listing}");
    assert!(listing.contains("/* the costly call */"), "{listing}");

    let dump = sandbox
        .shell("objdump --disassemble=main --no-show-raw-insn shares")
        .stdout;
    let theirs = dump
        .lines()
        .filter_map(|line| Some(line.split_once(":\t")?.0.trim()));
    let rows = rows(&listing);
    let ours = rows
        .iter()
        .filter_map(|row| row.split(' ').find(|word| !word.ends_with('%')));
    let ours = ours.filter(|word| u64::from_str_radix(word, 16).is_ok());
    assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
    Ok(())
}

fn moved_and_edited_sources_are_noticed() -> Outcome {
    need::root()?;
    need::tools(&["gcc"])?;
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("src")).unwrap();
    for name in ["shares.c", "spin.h"] {
        sandbox.install(workload_source(name), &format!("src/{name}"));
    }
    sandbox.shell("gcc -O2 -g src/shares.c -o shares && mv src moved");
    sandbox.record("-- ./shares 50 0");
    let run = |words| sandbox.profiler(words).succeeds();
    let lost = run("annotate -s hot");
    assert!(
        rows(&lost.says(&["--source-dir"]).stdout)
            .iter()
            .any(|row| row.ends_with("% 6"))
    );

    let found = run("annotate -s hot --source-dir moved");
    assert!(
        found.stdout.contains("the hot line") && found.stderr.is_empty(),
        "{found:?}"
    );
    let later = SystemTime::now() + Duration::from_secs(60);
    File::open(sandbox.path("moved/shares.c"))
        .unwrap()
        .set_modified(later)
        .unwrap();
    run("annotate -s hot --source-dir moved").says(&["shares.c is newer than the binary"]);
    Ok(())
}

fn another_build_is_never_disassembled() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.record("-- ./shares 50 0");
    sandbox.shell("mkdir kept && mv shares kept/");
    sandbox.install(compile("shares.c", "gcc -O1")?, "shares");
    let refused = sandbox.profiler("annotate -s hot --asm").exits_with(1);
    assert_eq!(refused.says(&["--debug-dir"]).stdout, "");
    sandbox
        .profiler("annotate -s hot --asm --debug-dir kept")
        .succeeds();
    Ok(())
}

fn stripped_code_is_shown_as_instructions() -> Outcome {
    need::tools(&["strip"])?;
    let sandbox = with_shares()?;
    sandbox.shell("strip shares");
    sandbox.record("-- ./shares 100 0");
    let listing = sandbox
        .profiler("annotate --top 1 --context 100")
        .succeeds();
    let listing = &listing.says(&["no line numbers"]).stdout;
    assert!(
        listing.contains("<clock_gettime@plt>") && listing.contains(" ret"),
        "{listing}"
    );
    Ok(())
}

fn a_directory_with_a_latin_1_name_is_found_again() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.write(
        "job",
        r"d=$(printf 'caf\351'); mkdir $d; mv shares $d; exec $d/shares 100 0",
    );
    sandbox.record("-- sh -e job");
    let listing = sandbox.profiler("annotate -s hot --asm").succeeds().stdout;
    assert!(listing.contains("the hot line"), "{listing}");
    Ok(())
}
