//! Two functions are one row only if they are one function.

use super::rows;
use crate::support::{CommandExt, Outcome, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        inlined_lambdas_and_methods_have_their_scopes,
        static_functions_of_two_files_are_two_rows,
        scripts_of_one_name_are_two_rows_in_a_diff,
    ]
}

/// The rows with much self time, sorted.
fn hot_functions(sandbox: &Sandbox) -> Vec<String> {
    let mut report = sandbox.profiler("report --no-children --sort symbol --percent-limit 6");
    let rows = rows(&report.succeeds().stdout);
    let names = rows.iter().filter_map(|row| row.split_once("[.] "));
    let mut names: Vec<_> = names.map(|(_, name)| name.to_owned()).collect();
    names.sort();
    names
}

fn inlined_lambdas_and_methods_have_their_scopes() -> Outcome {
    // A file that anybody may write goes to the other DWARF reader.
    for (flags, mode) in [("", 755), ("", 777), ("-gz", 755), ("-flto", 755)] {
        let sandbox = Sandbox::with("namesakes.cpp", &format!("g++ -O2 -g {flags}"))?;
        sandbox.shell(&format!("chmod {mode} namesakes"));
        sandbox.record("-- ./namesakes");
        let expected = [
            "(anonymous namespace)::Reader::work",
            "(anonymous namespace)::Writer::work",
            "jobs::encode::{lambda#1}::operator()",
            "jobs::encode::{lambda#2}::operator()",
            "verify::{lambda#1}::operator()",
        ];
        assert_eq!(hot_functions(&sandbox), expected, "{flags} {mode}");
    }
    Ok(())
}

fn static_functions_of_two_files_are_two_rows() -> Outcome {
    need::root()?;
    need::tools(&["gcc"])?;
    let sandbox = Sandbox::new();
    let pump = "static void pump(void) { for (volatile int i = 0; i < 40000000; i++); }";
    for part in ["net", "disk"] {
        let text = format!("{pump}\nvoid {part}(void) {{ pump(); }}\n");
        sandbox.write(&format!("{part}.c"), text);
    }
    sandbox.write(
        "main.c",
        "void net(), disk(); int main() { net(); disk(); }",
    );
    for flags in ["-O0 -g", "-O2 -g"] {
        sandbox.shell(&format!("gcc {flags} main.c net.c disk.c -o app"));
        sandbox.record("-F 4999 -- ./app");
        assert_eq!(hot_functions(&sandbox), ["pump (disk.c)", "pump (net.c)"]);
    }
    let mut callers = sandbox.profiler("report --json --callers");
    let found = callers.arg("pump (net.c)").succeeds().json()["functions"].take();
    assert_eq!(found.as_array().unwrap().len(), 1);
    assert_eq!(found[0]["symbol"], "pump");
    assert_eq!(found[0]["place"], "net.c");
    assert_eq!(found[0]["callers"][0]["symbol"], "net");
    Ok(())
}

fn scripts_of_one_name_are_two_rows_in_a_diff() -> Outcome {
    need::root()?;
    need::tools(&["python3"])?;
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir cart news");
    let module = "import time\ndef show(seconds):\n    end = time.thread_time() + seconds\n    \
                  while time.thread_time() < end: sum(range(9999))\n";
    sandbox.write("cart/page.py", module);
    sandbox.write("news/page.py", module);
    for (file, cart, news) in [("before", 0.2, 0.02), ("after", 0.02, 0.2)] {
        let main =
            format!("import cart.page, news.page\ncart.page.show({cart})\nnews.page.show({news})");
        sandbox.write("main.py", main);
        let words = format!("record -o {file} -- python3 main.py");
        sandbox.profiler(&words).succeeds();
    }
    let mut diff = sandbox.profiler("diff before after --json");
    let diff = diff.succeeds().json();
    let growth = |name: &str| {
        let mut rows = diff["rows"].as_array().unwrap().iter();
        let row = rows.find(|row| row["symbol"] == name).expect(name);
        row["after_children"].as_f64().unwrap() - row["before_children"].as_f64().unwrap()
    };
    assert!(growth("show (cart/page.py)") < -30.0 && growth("show (news/page.py)") > 30.0);
    Ok(())
}
