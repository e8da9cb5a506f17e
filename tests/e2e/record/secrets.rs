//! A command's arguments can be passwords.

use std::{fs, io::Read};

use crate::support::{CommandExt, Outcome, Sandbox, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![arguments_stay_in_the_recording_unless_they_are_asked_for]
}

const SECRET: &str = "hunter2";

fn holds_secret(sandbox: &Sandbox, file: &str) -> bool {
    let mut bytes = fs::read(sandbox.path(file)).unwrap();
    if file.ends_with(".html") {
        // A page's data is packed, and is its last long word.
        sandbox.shell(&format!(
            "grep -oE '[A-Za-z0-9+/=]{{200,}}' {file} | tail -n1 | base64 -d >data.gz"
        ));
        return holds_secret(sandbox, "data.gz");
    } else if file.ends_with(".gz") {
        let packed = std::mem::take(&mut bytes);
        flate2::read::MultiGzDecoder::new(&packed[..])
            .read_to_end(&mut bytes)
            .unwrap();
    }
    String::from_utf8_lossy(&bytes).contains(SECRET)
}

fn arguments_stay_in_the_recording_unless_they_are_asked_for() -> Outcome {
    let sandbox = Sandbox::with("chain.c", "gcc -O2")?;
    let run = |words: &str| sandbox.profiler(words).succeeds();
    let command = format!("-- ./chain 50 0 --password={SECRET}");
    run(&format!("record {command}"));
    assert!(holds_secret(&sandbox, "profile.pb.gz"));
    for file in ["out.svg", "out.html", "out.pb.gz", "out.speedscope.json"] {
        run(&format!("export -o {file}"));
        assert!(!holds_secret(&sandbox, file), "{file}");
    }
    run(&format!("record -o direct.svg {command}"));
    assert!(!holds_secret(&sandbox, "direct.svg"));
    for file in ["asked.svg", "asked.html"] {
        run(&format!("export --with-arguments -o {file}"));
        assert!(holds_secret(&sandbox, file), "{file}");
    }
    run(&format!("stat -o counts {command}"));
    assert!(!holds_secret(&sandbox, "counts"));
    run(&format!("daemon --store store -F 999 {command}"));
    sandbox.shell(&format!("! grep -rq {SECRET} store"));
    Ok(())
}
