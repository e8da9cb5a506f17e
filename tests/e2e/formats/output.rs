//! Where output goes, and what it leaves alone.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

use super::with_recording;
use crate::support::{CommandExt, Outcome, PROFILER, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        devices_pipes_and_links_are_written_through,
        mistakes_leave_files_as_they_were,
        a_full_disk_leaves_the_earlier_file_and_no_litter,
        a_recording_is_private_to_the_user_behind_sudo,
        hostile_names_stay_text,
    ]
}

fn devices_pipes_and_links_are_written_through() -> Outcome {
    let sandbox = with_recording();
    let expected = sandbox.profiler("export").succeeds().stdout;
    sandbox.profiler("export -f folded -o /dev/null").succeeds();
    sandbox
        .profiler("export -f folded -o /dev/full")
        .exits_with(1)
        .says(&["disk is full"]);
    let piped = sandbox.shell(&format!(
        "mkfifo pipe; '{PROFILER}' export -f folded -o pipe & cat pipe; wait"
    ));
    assert_eq!(piped.stdout, expected);
    assert!(
        fs::metadata(sandbox.path("pipe"))
            .unwrap()
            .file_type()
            .is_fifo()
    );
    let linked = sandbox.shell(&format!(
        "touch real; ln -s real link.folded; '{PROFILER}' export -o link.folded; cat real"
    ));
    assert_eq!(linked.stdout, expected);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        sandbox.profiler("script").stdout(writer).succeeds().stderr,
        ""
    );
    Ok(())
}

fn mistakes_leave_files_as_they_were() -> Outcome {
    let sandbox = with_recording();
    sandbox.write("old.svg", "earlier");
    sandbox.profiler("export missing -o old.svg").exits_with(1);
    sandbox
        .profiler("export -o profile.pb.gz --focus hot")
        .exits_with(2)
        .says(&["both the input and the output"]);
    sandbox
        .profiler("export -o a.json")
        .exits_with(2)
        .says(&["--format"]);
    sandbox
        .profiler("export -o nowhere/a.svg")
        .exits_with(1)
        .says(&["create its directory"]);
    assert_eq!(
        sandbox.shell("ls -A; cat old.svg").stdout,
        "old.svg\nprofile.pb.gz\nearlier"
    );
    Ok(())
}

fn a_full_disk_leaves_the_earlier_file_and_no_litter() -> Outcome {
    need::root()?;
    need::tools(&["unshare"])?;
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=8k none disk; echo earlier > disk/a.html
         ! '{PROFILER}' export -o disk/a.html; ls -A disk; cat disk/a.html"
    );
    let ran = with_recording()
        .command("unshare")
        .args(["-m", "sh", "-ec", &script])
        .succeeds();
    assert_eq!(ran.says(&["disk is full"]).stdout, "a.html\nearlier\n");
    Ok(())
}

fn a_recording_is_private_to_the_user_behind_sudo() -> Outcome {
    need::root()?;
    let sandbox = with_recording();
    sandbox
        .profiler("export -o copy.pb.gz")
        .envs([("SUDO_UID", "4242"), ("SUDO_GID", "4343")])
        .succeeds();
    let file = fs::metadata(sandbox.path("copy.pb.gz")).unwrap();
    assert_eq!(
        (file.uid(), file.gid(), file.mode() & 0o777),
        (4242, 4343, 0o600)
    );
    Ok(())
}

fn hostile_names_stay_text() -> Outcome {
    let sandbox = with_recording();
    sandbox.write(
        "input",
        format!("main;a\x1b[2J\0<b>&\" 900\nmain;{} 9\n", "函数".repeat(40)),
    );
    let svg = sandbox.profiler("export input -f svg").succeeds().stdout;
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    assert!(
        document
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.contains("<b>&\"")))
    );
    for command in ["export input", "script input"] {
        let text = sandbox.profiler(command).succeeds().stdout;
        assert!(text.contains(r"a\u{1b}[2J\u{0}<b>"), "{text}");
    }
    Ok(())
}
