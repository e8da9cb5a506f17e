//! The page and the routes for a store.

use std::{fs, thread, time::Duration};

use serde_json::Value;

use super::{browser, server::Server};
use crate::support::{
    CommandExt, Outcome, Running, Sandbox, Test, compile, harness::Skip, need, tests, wait_until,
};

pub fn tests() -> Vec<Test> {
    tests![
        the_timeline_works_in_chromium,
        the_api_agrees_with_the_command_line,
        go_tool_pprof_fetches_the_next_seconds,
        a_daemon_reports_its_health_past_stalled_clients,
    ]
}

fn with_workload() -> Result<Sandbox, Skip> {
    need::root()?;
    let sandbox = Sandbox::new();
    sandbox.install(compile("shares.c", "gcc -O2")?, "shares");
    Ok(sandbox)
}

/// Host `old` runs `hot`; after a gap, host `new` runs `rest`, and its shell crashes.
fn with_store() -> Result<Sandbox, Skip> {
    let sandbox = with_workload()?;
    let run = |words| {
        sandbox.profiler(&format!(
            "daemon --store store -F 999 --interval 100ms {words}"
        ))
    };
    run("--host old -- ./shares 300 0").succeeds();
    thread::sleep(Duration::from_millis(200));
    run("--host new -- sh -c")
        .arg("./shares 0 300; ulimit -c 0; kill -SEGV $$")
        .exits_with(139);
    Ok(sandbox)
}

/// A daemon that watches a busy program.
fn live(sandbox: &Sandbox) -> (Server, Running) {
    let mut busy = sandbox.command("./shares").args(["120000", "0"]).start();
    busy.await_phrase("ready");
    let words = format!(
        "daemon --store store -F 199 --interval 200ms -p {}",
        busy.pid()
    );
    let server = Server::start(&mut sandbox.profiler(&words));
    wait_until("the first samples", || {
        server.get("/api/v1/functions").status == 200
    });
    (server, busy)
}

fn json(server: &Server, path: &str) -> Value {
    serde_json::from_str(&server.get(path).text(200)).unwrap()
}

fn the_timeline_works_in_chromium() -> Outcome {
    browser::need_tools()?;
    let sandbox = with_store()?;
    let server = Server::start(&mut sandbox.profiler("serve store"));
    browser::run(&sandbox, "history.js", &[&server.url("/")]);
    Ok(())
}

fn the_api_agrees_with_the_command_line() -> Outcome {
    let sandbox = with_store()?;
    let server = Server::start(&mut sandbox.profiler("serve store"));
    assert_eq!(
        json(&server, "/api/v1/history")["hosts"],
        serde_json::json!(["new", "old"])
    );
    let report = sandbox
        .profiler("report store --host old --json --no-children")
        .succeeds()
        .json();
    assert_eq!(
        json(&server, "/api/v1/functions?host=old&since=10m"),
        report
    );
    sandbox.write("profile.pb.gz", server.get("/api/v1/pprof?host=old").body);
    assert_eq!(
        sandbox.profiler("report --json").succeeds().json()["total"],
        report["total"]
    );

    let timeline = json(&server, "/api/v1/timeline?host=old");
    let steps = timeline["processes"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|series| series["cpus"].as_array().unwrap());
    let area_ms = steps.map(|cpus| cpus.as_f64().unwrap()).sum::<f64>()
        * timeline["step_ms"].as_f64().unwrap();
    assert!(
        (area_ms - report["total"].as_f64().unwrap() / 1e6).abs() < 1.0,
        "{area_ms}"
    );

    for (path, status, phrase) in [
        ("/api/v1/timeline?since=teatime", 400, "teatime"),
        ("/api/v1/crashes?sinse=10m", 400, "sinse"),
        ("/debug/pprof/profile?seconds=0", 400, "from 1 to"),
        (
            "/api/v1/functions?host=old'%20OR%201=1--",
            404,
            "no samples",
        ),
    ] {
        assert!(server.get(path).text(status).contains(phrase), "{path}");
    }
    assert_eq!(server.get("/healthz").status, 200);
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    assert_eq!(
        [
            server.get("/healthz").status,
            server.get("/api/v1/history").status
        ],
        [503, 503]
    );
    Ok(())
}

fn go_tool_pprof_fetches_the_next_seconds() -> Outcome {
    need::tools(&["go"])?;
    let sandbox = with_workload()?;
    let (server, _busy) = live(&sandbox);
    let mut pprof = sandbox.command("go");
    pprof.args([
        "tool",
        "pprof",
        "-top",
        "-timeout=120",
        &server.url("/debug/pprof/profile?seconds=1"),
    ]);
    let top = pprof.env("PPROF_TMPDIR", sandbox.dir()).succeeds().stdout;
    let first_row = top
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .nth(1);
    assert!(first_row.is_some_and(|row| row.ends_with(" hot")), "{top}");
    Ok(())
}

fn a_daemon_reports_its_health_past_stalled_clients() -> Outcome {
    need::tools(&["promtool"])?;
    let sandbox = with_workload()?;
    let (server, _busy) = live(&sandbox);
    let metric = |name: &str| -> f64 {
        let text = server.get("/metrics").text(200);
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        value
            .unwrap_or_else(|| panic!("no {name} in {text}"))
            .trim()
            .parse()
            .unwrap()
    };
    let stored = || {
        json(&server, "/api/v1/functions")["samples"]
            .as_f64()
            .unwrap()
    };

    let unread = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(200);
    let _stalled = [unread.as_str(), "GET / HTTP/1.1\r\nHo"].map(|text| server.send(text));
    let taken = metric(r#"profiler_samples_total{event="cpu-clock"}"#);
    wait_until("more samples in the store", || stored() > taken);
    assert_eq!(server.get("/healthz").text(200), "ok\n");
    assert!(metric("profiler_bpf_map_bytes") > 0.0);
    assert!(metric("profiler_sampling_cpu_seconds_total") > 0.0);
    assert_eq!(metric("profiler_store_failures_total"), 0.0);

    sandbox.write("metrics", server.get("/metrics").body);
    sandbox.shell("promtool check metrics < metrics");
    Ok(())
}
