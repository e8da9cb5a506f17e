//! Several hosts in ClickHouse.

use super::{
    QUICKLY, await_growth, await_loss_in_metrics,
    clickhouse::{PASSWORD, Ports},
    stacks, start, with_workload,
};
use crate::support::{CommandExt, Folded, Outcome, Sandbox, Test, tests, wait_until};

pub fn tests() -> Vec<Test> {
    tests![
        two_shards_hold_exactly_what_was_spooled,
        the_current_engine_holds_exactly_what_was_spooled,
        an_outage_is_bridged_and_credentials_stay_secret,
        the_spool_keeps_to_its_bound_and_counts_what_it_drops,
    ]
}

const HOSTILE: &str = r"x')--\";

/// What waits in the spool, by comm and stack.
fn spooled(sandbox: &Sandbox, spool: &str) -> Folded {
    let files = sandbox
        .shell(&format!("ls {spool}/*/*.pb.gz | grep -v -e -0.pb.gz"))
        .stdout;
    Folded(
        files
            .lines()
            .flat_map(|file| stacks(sandbox, file).0)
            .collect(),
    )
}

/// Records on two hosts while `url` is down, and gives what each has spooled.
fn record_two_hosts(sandbox: &Sandbox, url: &str) -> [Folded; 2] {
    [("a", "120 0"), ("b", "0 120")].map(|(host, work)| {
        let options = format!(
            "--store {url} --spool spool-{host} --host {host} --label zone={host}{HOSTILE}"
        );
        sandbox
            .profiler(&format!("{QUICKLY} {options} -- ./shares {work}"))
            .succeeds()
            .says(&["the spool keeps"]);
        spooled(sandbox, &format!("spool-{host}"))
    })
}

/// Sends each spool twice, as after answers that were lost, and reads the result in every way.
fn deliver_twice_and_read(sandbox: &Sandbox, url: &str, [a, b]: [Folded; 2]) {
    for host in ["a", "b", "a", "b"] {
        sandbox.shell(&format!(
            "rm -rf copy; cp -r spool-{host} copy; ls copy/*/* > waiting"
        ));
        let _daemon = sandbox
            .profiler(&format!(
                "{QUICKLY} --store {url} --spool copy --host {host} -- sleep 600"
            ))
            .start();
        wait_until("the spool to be sent", || {
            sandbox.shell("ls $(cat waiting) || true").stdout.is_empty()
        });
    }
    let totals = |stacks: &Folded| {
        [
            stacks.of_comm("shares").total(),
            stacks.through("main;hot").total(),
        ]
    };
    let read = |options: &str| totals(&stacks(sandbox, &format!("{url} {options}")));
    assert_eq!(
        read("--since 1h"),
        totals(&Folded([a.0.clone(), b.0.clone()].concat()))
    );
    assert_eq!(read("--host a"), totals(&a));
    assert_eq!(
        read(&format!("--label zone=b{HOSTILE} --comm shares")),
        totals(&b)
    );
    for filter in ["--comm", "--container", "--unit", "--pid 1 --comm"] {
        sandbox
            .profiler(&format!("export {url} {filter} {HOSTILE}"))
            .exits_with(1)
            .says(&["pass the filters"]);
    }
    sandbox
        .profiler(&format!("export {url} --host {HOSTILE}"))
        .exits_with(1)
        .says(&["on a, b"]);

    let mut page = sandbox.profiler(&format!("serve {url} --listen 0")).start();
    page.await_phrase("/\n");
    let get = |route: &str| {
        let mut answer = ureq::get(format!("{}{route}", page.printed().stdout.trim()))
            .call()
            .unwrap();
        serde_json::from_str::<serde_json::Value>(&answer.body_mut().read_to_string().unwrap())
            .unwrap()
    };
    let timeline = get("api/v1/timeline");
    let shares = timeline["processes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|series| series["name"] == "shares")
        .unwrap();
    let cpus: f64 = shares["cpus"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cpus| cpus.as_f64().unwrap())
        .sum();
    assert!(cpus > 0.0, "{timeline}");
}

fn two_shards_hold_exactly_what_was_spooled() -> Outcome {
    let sandbox = with_workload()?;
    let shards = Ports::distinct::<2>();
    let spools = record_two_hosts(&sandbox, &shards[0].url("fleet"));
    let _servers = [
        shards[0].serve(&sandbox, &shards)?,
        shards[1].serve(&sandbox, &shards)?,
    ];
    let schema = include_str!("../../../profiler/src/store/clickhouse/schema.sql");
    for shard in shards {
        shard.ask("CREATE DATABASE profiler");
        schema
            .split(';')
            .for_each(|table| drop(shard.ask(&table.replace("EXISTS ", "EXISTS profiler."))));
        shard.ask("INSERT INTO profiler.version VALUES (1)");
        // Or merges could remove the repeats before a query has to.
        shard.ask("SYSTEM STOP MERGES");
    }
    let manual = include_str!("../../../docs/fleet.md");
    let statements = manual
        .split("```sql\n")
        .find(|block| block.starts_with("CREATE DATABASE fleet"))
        .unwrap();
    statements
        .split_once(";\n```")
        .unwrap()
        .0
        .split(';')
        .for_each(|statement| drop(shards[0].ask(statement)));

    deliver_twice_and_read(&sandbox, &shards[0].url("fleet"), spools);
    assert_eq!(
        shards.map(|shard| shard.ask("SELECT uniqExact(host) FROM profiler.samples")),
        ["1", "1"]
    );
    crashes_are_chosen_by_their_own_time(&sandbox, &shards[0].url("fleet"));
    Ok(())
}

/// The range holds the middle of one host's interval, and only the start of another's.
fn crashes_are_chosen_by_their_own_time(sandbox: &Sandbox, url: &str) {
    let run = |host: &str, script: &str| {
        let daemon = format!("daemon --store {url} --spool spool --host {host} --interval 1h");
        sandbox
            .profiler(&format!("{daemon} -- sh -c"))
            .arg(script)
            .succeeds();
    };
    let since = super::now();
    run("quiet", "true");
    run(
        "crashing",
        "ulimit -c 0; sh -c 'kill $$'; sh -c 'kill -SEGV $$'; date +%s.%N > until; sleep 1",
    );
    let until = sandbox.shell("cat until").stdout;
    let crashes = format!("{url} --since {since} --until {until} --event crash");
    assert_eq!(stacks(sandbox, &crashes).total(), 1);
    sandbox
        .profiler(&format!("export {crashes} -o crashes.pb.gz"))
        .succeeds();
    assert_eq!(stacks(sandbox, "crashes.pb.gz --host crashing").total(), 1);
}

fn the_current_engine_holds_exactly_what_was_spooled() -> Outcome {
    let (sandbox, ports) = (with_workload()?, Ports::free());
    let spools = record_two_hosts(&sandbox, &ports.url("history"));
    let _server = ports.serve_current(&sandbox)?;
    deliver_twice_and_read(&sandbox, &ports.url("history"), spools);
    crashes_are_chosen_by_their_own_time(&sandbox, &ports.url("history"));
    Ok(())
}

fn an_outage_is_bridged_and_credentials_stay_secret() -> Outcome {
    let (sandbox, ports) = (with_workload()?, Ports::free());
    let (url, server) = (ports.url(""), ports.serve(&sandbox, &[])?);
    sandbox
        .profiler(&format!("report {url}"))
        .exits_with(1)
        .says(&["holds no store"]);
    let daemon = |password: &str| {
        sandbox.write("password", format!("{password}\n"));
        let mut command = sandbox.profiler(&format!(
            "-vv {QUICKLY} --store {url} --spool spool -- sh job"
        ));
        command
            .envs([
                ("CLICKHOUSE_USER", "agent"),
                ("CLICKHOUSE_PASSWORD_FILE", "password"),
            ])
            .start()
    };
    let refused = daemon("wrong-horse").finish();
    assert!(
        !refused
            .says(&["401", "CLICKHOUSE_USER"])
            .stderr
            .contains("horse")
    );

    let mut daemon = daemon(PASSWORD);
    await_growth(&sandbox, &url);
    drop(server);
    daemon.await_phrase("sampling goes on");
    let _server = ports.serve(&sandbox, &[])?;
    daemon.await_phrase(&format!("can write to {url} again"));
    await_growth(&sandbox, &url);
    assert!(!daemon.printed().stderr.contains(PASSWORD));
    drop(daemon);
    let missing = "SELECT max(sequence) - uniqExact(sequence) FROM profiler.intervals";
    assert_eq!(ports.ask(missing), "0");

    ports.ask("INSERT INTO profiler.version VALUES (99)");
    sandbox
        .profiler(&format!("daemon --store {url} --spool spool -- true"))
        .exits_with(1)
        .says(&["version 99"]);
    Ok(())
}

fn the_spool_keeps_to_its_bound_and_counts_what_it_drops() -> Outcome {
    let sandbox = with_workload()?;
    let daemon = start(
        &sandbox,
        &format!(
            "--store {} --spool spool --retain 500ms --listen 0",
            Ports::free().url("")
        ),
    );
    wait_until("a loss to be counted", || {
        let script = format!(
            "'{}' report --json $(ls spool/*/*.pb.gz | tail -1) || true",
            crate::support::PROFILER
        );
        sandbox.shell(&script).stdout.contains("spool_dropped")
    });
    await_loss_in_metrics(&daemon, "spool_dropped");
    assert!(sandbox.shell("ls spool/*").stdout.lines().count() < 12);
    Ok(())
}
