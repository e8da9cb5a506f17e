//! `diff`.

use std::fs;

use super::{rows, with_shares};
use crate::support::{CommandExt, Outcome, Sandbox, Test, compile, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        only_changes_beyond_noise_are_marked,
        fail_above_needs_a_significant_growth_of_that_size,
        the_picture_is_red_where_a_share_grew,
        a_function_that_went_from_a_quarter_to_half_is_significant,
        stripped_functions_are_compared_only_within_one_build,
        two_ranges_of_one_store_are_compared,
        a_new_caller_fails_only_the_gate_on_totals,
        markdown_keeps_names_as_text,
        an_empty_side_and_unlike_events_are_refused,
        compare_names_what_grew_and_passes_what_did_not,
    ]
}

fn with_pair() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("before", "main;hot 250\nmain;rest 650\nmain;same 100\n");
    sandbox.write("after", "main;hot 1000\nmain;rest 780\nmain;same 220\n");
    sandbox
}

fn only_changes_beyond_noise_are_marked() -> Outcome {
    assert_eq!(
        rows(&with_pair().profiler("diff before after").succeeds().stdout),
        [
            "65.00% 39.00% -26.00 * 650 780 +130 [.] rest",
            "25.00% 50.00% +25.00 * 250 1,000 +750 [.] hot",
            "10.00% 11.00% +1.00 100 220 +120 [.] same",
        ]
    );
    Ok(())
}

fn fail_above_needs_a_significant_growth_of_that_size() -> Outcome {
    let sandbox = with_pair();
    let run = |words: &str, status| sandbox.profiler(words).exits_with(status);
    let failed = run("diff before after --json --fail-above 0.5", 1);
    assert!(!failed.says(&["hot (+25.00)"]).stderr.contains("same"));
    assert_eq!(failed.json()["rows"][1]["after"], 50.0);
    run("diff before after --fail-above 25.5", 0);
    run("diff before before --fail-above 0", 0);
    Ok(())
}

fn the_picture_is_red_where_a_share_grew() -> Outcome {
    let sandbox = with_pair();
    sandbox.profiler("diff before after -o out.svg").succeeds();
    let svg = fs::read_to_string(sandbox.path("out.svg")).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let redness = |name: &str| {
        let mut titles = document.descendants().filter(|n| n.has_tag_name("title"));
        let title = titles
            .find(|n| n.text().unwrap().starts_with(name))
            .unwrap();
        let fill = title
            .next_sibling_element()
            .unwrap()
            .attribute("fill")
            .unwrap();
        let channels = hex::decode(&fill[1..]).unwrap();
        i32::from(channels[0]) - i32::from(channels[2])
    };
    assert!(redness("hot") > 100 && redness("rest") < -100 && redness("same").abs() < 10);

    sandbox
        .profiler("diff before after -o out.txt")
        .exits_with(2)
        .says(&[".html or .svg"]);
    sandbox
        .profiler("diff before out.svg -o out.svg")
        .exits_with(2)
        .says(&["one of the inputs"]);
    Ok(())
}

fn a_function_that_went_from_a_quarter_to_half_is_significant() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.install(compile("shares.c", "gcc -O1")?, "rebuilt");
    sandbox
        .profiler("record -o before -- ./shares 100 300")
        .succeeds();
    sandbox
        .profiler("record -o after -- ./rebuilt 200 200")
        .succeeds();
    let diff = sandbox
        .profiler("diff before after --json")
        .succeeds()
        .json();
    let mut rows = diff["rows"].as_array().unwrap().iter();
    let hot = rows.find(|row| row["symbol"] == "hot").unwrap();
    let near = |key: &str, share: f64| (hot[key].as_f64().unwrap() - share).abs() < 8.0;
    assert!(near("before", 25.0) && near("after", 50.0), "{hot}");
    assert_eq!(hot["significant"], true);
    Ok(())
}

fn stripped_functions_are_compared_only_within_one_build() -> Outcome {
    need::tools(&["strip"])?;
    let sandbox = with_shares()?;
    let record = |words: &str| {
        sandbox.shell("strip shares");
        sandbox.profiler(&format!("record -o {words}")).succeeds();
    };
    record("before -- ./shares 30 170");
    record("after -- ./shares 170 30");
    sandbox.install(compile("shares.c", "gcc -O1")?, "shares");
    record("rebuilt -- ./shares 30 170");
    let diff = |words| rows(&sandbox.profiler(words).succeeds().stdout);

    let same_build = diff("diff before after");
    let marked = |row: &&String| row.contains(" * ") && row.contains("[.] shares+0x");
    assert_eq!(
        same_build.iter().filter(marked).count(),
        2,
        "{same_build:#?}"
    );
    let rebuilt = diff("diff before rebuilt").join("\n");
    assert!(
        rebuilt.contains("shares (unnamed code)") && !rebuilt.contains("shares+0x"),
        "{rebuilt}"
    );
    Ok(())
}

fn two_ranges_of_one_store_are_compared() -> Outcome {
    let sandbox = with_shares()?;
    let run = |words: &str| sandbox.profiler(words).succeeds();
    run("daemon --store store -F 999 -- ./shares 150 0");
    let between = jiff::Timestamp::now();
    run("daemon --store store -F 999 -- ./shares 0 150");
    let diff = run(&format!("diff store@..{between} store@{between}.. --json")).json();
    let mut rows = diff["rows"].as_array().unwrap().iter();
    let hot = rows.find(|row| row["symbol"] == "hot").unwrap();
    let share = |side: &str| hot[side].as_f64().unwrap();
    assert!(share("before") > 70.0 && share("after") < 5.0, "{hot}");
    assert_eq!(hot["significant"], true);
    Ok(())
}

fn a_new_caller_fails_only_the_gate_on_totals() -> Outcome {
    let sandbox = Sandbox::new();
    let stacks = |caller: &str, count: u32| {
        String::from_iter((0..40).map(|step| format!("main;{caller};step{step} {count}\n")))
    };
    sandbox.write("before", stacks("reply", 100));
    sandbox.write("after", stacks("reply", 90) + &stacks("audit", 20));
    let run = |words: &str| sandbox.profiler(&format!("diff before after {words}"));
    run("--fail-above 0").succeeds();
    let failed = run("--fail-above-total 5 --json").exits_with(1);
    let diff = failed.says(&["with its callees", "audit (+18.18)"]).json();
    assert_eq!(
        diff["findings"][0]["stack"],
        serde_json::json!(["main", "audit"])
    );
    let table = rows(&run("--children --fail-above-total 19").succeeds().stdout);
    assert!(
        table.contains(&"0.00% 18.18% +18.18 * 0 800 +800 [.] audit".into()),
        "{table:#?}"
    );
    Ok(())
}

fn markdown_keeps_names_as_text() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("before", "main;a|`<b>@c 100\nmain;rest 900\n");
    sandbox.write("after", "main;a|`<b>@c 400\nmain;rest 600\n");
    let mut diff = sandbox.profiler("diff before after --markdown --fail-above 1");
    let text = diff.exits_with(1).stdout;
    for line in [
        "**The gate failed.**",
        "- `a|'<b>@c` +30.0 ±2.2 points, under `main`",
        r"| `a\|'<b>@c` | 100 | 400 | +300 | **+30.00** \* |",
    ] {
        assert!(text.lines().any(|it| it == line), "no {line} in:\n{text}");
    }
    Ok(())
}

fn an_empty_side_and_unlike_events_are_refused() -> Outcome {
    let sandbox = with_pair();
    sandbox.write("other", "main;rest 5\n");
    let mut empty = sandbox.profiler("diff other after --focus hot");
    empty.exits_with(1).says(&["no samples of other"]);
    sandbox.write(
        "faults",
        "app 7 1.0: 1 page-faults:\n\t400000 main (/app)\n\n",
    );
    let mut unlike = sandbox.profiler("diff before faults");
    unlike
        .exits_with(1)
        .says(&["unlike things", "faults has page-faults"]);
    Ok(())
}

fn compare_names_what_grew_and_passes_what_did_not() -> Outcome {
    let sandbox = super::with_shares()?;
    let compare = |new: &str| {
        let mut compare = sandbox.profiler("compare -q -r 3 --fail-above 10 --json");
        compare.args(["./shares 60 60", new]);
        compare
    };
    let slower = compare("./shares 120 60").exits_with(1).json();
    assert_eq!(slower["rows"][0]["symbol"], "hot", "{slower:#}");
    compare("./shares 60 20").succeeds();
    sandbox.add("shares.c", "gcc -O2 -g -Dhot=renamed", "other")?;
    compare("./other 60 60").succeeds();
    // Our own shell's wait for the command is no part of its time.
    let mut wall = sandbox.profiler("compare -q -r 2 --wall --json");
    let verdict = wall.args(["./shares 60 0"; 2]).succeeds().json();
    let mut rows = verdict["rows"].as_array().unwrap().iter();
    let hot = rows.find(|row| row["symbol"] == "hot").unwrap()["was"].as_f64();
    assert!(
        hot > verdict["total"]["was"].as_f64().map(|all| 0.6 * all),
        "{verdict:#}"
    );
    compare("./shares 60 60; exit 3")
        .exits_with(3)
        .says(&["failed with status 3"]);
    Ok(())
}
