//! `report` as text and as JSON.

use serde_json::json;

use super::{rows, with_shares};
use crate::support::{CommandExt, Outcome, Sandbox, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_table_has_children_self_samples_and_margins,
        json_has_the_promised_fields,
        the_call_tree_forks_and_folds_recursion,
        callers_and_callees_surround_the_function,
        a_thin_profile_says_so,
        mistakes_get_a_remedy,
        names_stay_text_in_every_view,
        a_very_deep_stack_goes_through_every_view,
        a_recording_shows_its_event_commands_and_objects,
        events_are_reported_apart,
    ]
}

const STACKS: &str = "\
main;parse;copy 500
main;render;copy 200
main;render 200
main;walk;walk;walk 100
";

fn report(stacks: &str, words: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("in", stacks);
    sandbox
        .profiler(&format!("report in {words}"))
        .succeeds()
        .stdout
}

fn the_table_has_children_self_samples_and_margins() -> Outcome {
    assert_eq!(
        rows(&report(STACKS, "-n")),
        [
            "100.00% 0.00% 0 ±0.00 ±0.00 [.] main",
            "70.00% 70.00% 700 ±1.45 ±1.45 [.] copy",
            "50.00% 0.00% 0 ±1.58 ±0.00 [.] parse",
            "40.00% 20.00% 200 ±1.55 ±1.26 [.] render",
            "10.00% 10.00% 100 ±0.95 ±0.95 [.] walk",
        ]
    );
    assert_eq!(
        rows(&report(STACKS, "--no-children --percent-limit 15")),
        ["70.00% ±1.45 [.] copy", "20.00% ±1.26 [.] render"]
    );
    Ok(())
}

fn json_has_the_promised_fields() -> Outcome {
    let report: serde_json::Value = serde_json::from_str(&report(STACKS, "--json")).unwrap();
    let heading = ["event", "unit", "samples", "total", "losses"].map(|key| &report[key]);
    assert_eq!(json!(heading), json!(["samples", "count", 1000, 1000, {}]));
    let row = &report["rows"][3];
    let fields = ["symbol", "object", "command", "self", "children"].map(|key| &row[key]);
    assert_eq!(json!(fields), json!(["render", "", "", 20.0, 40.0]));
    let deviation = (1000.0_f64 * 0.2 * 0.8).sqrt() / 10.0;
    assert!((row["margin"].as_f64().unwrap() - deviation).abs() < 1e-9);
    Ok(())
}

fn the_call_tree_forks_and_folds_recursion() -> Outcome {
    assert_eq!(
        rows(&report(STACKS, "-g")),
        [
            "100.00% 0.00% main",
            "50.00% 0.00% ├─ parse",
            "50.00% 50.00% │ copy",
            "40.00% 20.00% ├─ render",
            "20.00% 20.00% │ copy",
            "10.00% 10.00% └─ walk (recursive, up to 3 deep)",
        ]
    );
    assert_eq!(
        rows(&report(STACKS, "-g --no-children"))[..7],
        [
            "70.00% ±1.45 [.] copy",
            "50.00% ├─ parse",
            "50.00% │ main",
            "20.00% └─ render",
            "20.00% main",
            "20.00% ±1.26 [.] render",
            "20.00% main",
        ]
    );
    Ok(())
}

fn callers_and_callees_surround_the_function() -> Outcome {
    assert_eq!(
        rows(&report(STACKS, "--callers render")),
        [
            "40.00% ±1.55 100.0% 400 ┌─ [.] main",
            "40.00% ±1.55 100.0% 400 [.] render",
            "20.00% ±1.26 50.0% 200 ├─ (self)",
            "20.00% ±1.26 50.0% 200 └─ [.] copy",
        ]
    );
    let walk: serde_json::Value =
        serde_json::from_str(&report(STACKS, "--callers walk --json")).unwrap();
    let callee = &walk["functions"][0]["callees"][0];
    assert_eq!(
        json!([callee["symbol"], callee["share"]]),
        json!(["walk", 10.0])
    );
    Ok(())
}

fn a_thin_profile_says_so() -> Outcome {
    assert!(report("a 20\nb 5\n", "").contains("a share can be off by 20 points"));
    assert!(!report(STACKS, "").contains("Thin"));
    Ok(())
}

fn mistakes_get_a_remedy() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("in", STACKS);
    let run = |words, status| sandbox.profiler(words).exits_with(status);
    run("report in --sort colour", 2).says(&["cannot sort by `colour`", "srcline"]);
    run("report in --callers rendre", 1).says(&["did you mean render?"]);
    run("report in --stacks 1 --source-dir gone", 1).says(&["cannot read gone"]);
    run("annotate in -s copy", 1).says(&["no addresses for copy", "-g"]);
    Ok(())
}

const VIEWS: [&str; 9] = [
    "report in",
    "report in -g",
    "report in -g --no-children",
    "report in --sort srcline,dso",
    "report in --callers g",
    "report in --stacks 2",
    "report in --json",
    "diff in in -o out.svg",
    "export in --format svg",
];

fn names_stay_text_in_every_view() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("in", "g;<b>&\u{1b}[2J\u{7}函数 5\n");
    for words in VIEWS {
        let shown = sandbox.profiler(words).succeeds().stdout;
        assert!(shown.contains("函数"), "{words}: {shown}");
        assert!(!shown.contains(['\u{1b}', '\u{7}']), "{words}: {shown}");
    }
    roxmltree::Document::parse(&std::fs::read_to_string(sandbox.path("out.svg")).unwrap()).unwrap();
    Ok(())
}

fn a_very_deep_stack_goes_through_every_view() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("in", format!("{}leaf 1\n", "f;g;".repeat(10_000)));
    for words in VIEWS {
        let size = sandbox.profiler(words).succeeds().stdout.len();
        assert!((1..2 << 20).contains(&size), "{words}: {size} bytes");
    }
    Ok(())
}

fn a_recording_shows_its_event_commands_and_objects() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.record("-- ./shares 150 50");
    let text = sandbox.profiler("report --no-children").succeeds().stdout;
    assert!(
        text.contains("cpu-clock at 999 Hz") && text.contains("% whole stacks"),
        "{text}"
    );
    assert!(rows(&text)[0].ends_with("shares shares [.] hot"), "{text}");
    let by_line = sandbox
        .profiler("report --no-children --sort srcline")
        .succeeds();
    assert!(
        rows(&by_line.stdout)[0].ends_with("shares.c:6"),
        "{by_line:?}"
    );

    let drawn = sandbox
        .profiler("report --stacks 12 --focus ^hot$")
        .succeeds()
        .stdout;
    assert_eq!(
        drawn.matches("/* the costly call */").count(),
        12,
        "{drawn}"
    );
    Ok(())
}

fn events_are_reported_apart() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.record("-e cpu-clock -e page-faults -- ./shares 50 0");
    let text = sandbox
        .profiler("report --sort comm --comm shares")
        .succeeds()
        .stdout;
    assert!(
        text.contains("# cpu-clock") && text.contains("# page-faults"),
        "{text}"
    );
    assert_eq!(
        rows(&text),
        ["100.00% ±0.00 shares", "100.00% shares"],
        "{text}"
    );
    let json = sandbox
        .profiler("report --json --event page-faults")
        .succeeds()
        .json();
    assert_eq!(
        json!([json["event"], json["unit"]]),
        json!(["page-faults", "count"])
    );
    Ok(())
}
