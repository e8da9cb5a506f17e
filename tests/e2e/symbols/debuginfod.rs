//! Debug files from a server.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use super::{
    lookup::{build_id, spread_over_text, write_question},
    with_stripped_app,
};
use crate::support::{CommandExt, Outcome, PROFILER, Sandbox, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_download_names_the_program_and_is_cached,
        a_silent_server_costs_one_wait,
        a_wrong_answer_stays_out_of_the_cache,
        a_cache_in_a_users_home_stays_theirs,
    ]
}

fn ask_about_app(sandbox: &Sandbox) {
    let app = sandbox.path("app");
    write_question(sandbox, &app, &spread_over_text(&app, 100));
}

fn with_server<'a>(command: &'a mut Command, sandbox: &Sandbox, url: &str) -> &'a mut Command {
    command
        .env("DEBUGINFOD_URLS", url)
        .env("NO_PROXY", "127.0.0.1")
        .env("XDG_CACHE_HOME", sandbox.path("cache"))
        .env_remove("DEBUGINFOD_CACHE_PATH")
}

fn a_download_names_the_program_and_is_cached() -> Outcome {
    need::root()?;
    need::tools(&["debuginfod", "debuginfod-find", "unshare", "ip"])?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    ask_about_app(&sandbox);
    let id = build_id(&sandbox.path("app"));
    // The server listens on every interface, so it gets a network with nothing but loopback.
    let script = format!(
        "ip link set lo up
         DEBUGINFOD_URLS= debuginfod -d :memory: -p 8002 -F $PWD/kept >&2 & server=$!
         until rm -rf probe; DEBUGINFOD_CACHE_PATH=probe debuginfod-find debuginfo {id} >&2; do
           [ $((tries += 1)) -lt 300 ]; sleep 0.1
         done
         '{PROFILER}' export asked.pb --format folded
         kill -KILL $server
         '{PROFILER}' export asked.pb --format folded -o cached.folded"
    );
    let mut command = sandbox.command("unshare");
    with_server(
        command.args(["--net", "sh", "-ec", &script]),
        &sandbox,
        "http://127.0.0.1:8002/",
    );
    let ran = command.start().finish();
    assert!(
        ran.status == Some(0) && ran.stdout.contains("outer;middle;inner"),
        "{ran:#?}"
    );
    assert_eq!(sandbox.shell("cat cached.folded").stdout, ran.stdout);
    sandbox.shell(&format!(
        "cmp kept/app.debug cache/debuginfod_client/{id}/debuginfo"
    ));
    Ok(())
}

fn a_silent_server_costs_one_wait() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let mut record = sandbox.profiler("record -- sh -c");
    with_server(record.arg("./app; ./other"), &sandbox, &url).env("DEBUGINFOD_TIMEOUT", "1");
    sandbox.install(crate::support::compile("inlined.c", "gcc -O1")?, "other");
    record.succeeds().says(&[
        "sending build ids to the debuginfod server",
        "failed: timeout",
    ]);
    sandbox
        .folded()
        .of_comm("other")
        .assert_through("main;outer", 80.0);
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
    Ok(())
}

fn a_wrong_answer_stays_out_of_the_cache() -> Outcome {
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    ask_about_app(&sandbox);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        let mut request = BufReader::new(&client).lines().map_while(Result::ok);
        request.find(String::is_empty);
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nPlease log in")
    });
    with_server(&mut sandbox.profiler("report asked.pb"), &sandbox, &url)
        .succeeds()
        .stdout
        .find("it sent the wrong file")
        .expect("a note");
    assert_eq!(sandbox.shell("find cache -type f").stdout, "");
    Ok(())
}

fn a_cache_in_a_users_home_stays_theirs() -> Outcome {
    need::root()?;
    let sandbox = with_stripped_app("gcc -O2 -g")?;
    ask_about_app(&sandbox);
    let id = build_id(&sandbox.path("app"));
    sandbox.shell(&format!(
        "install -D kept/app.debug served/buildid/{id}/debuginfo; install -d -o 4242 cache"
    ));
    let url = format!("file://{}", sandbox.path("served").display());
    let export = |urls: &str| {
        with_server(&mut sandbox.profiler("export asked.pb"), &sandbox, urls).succeeds()
    };
    let refused = export(&format!("ima:enforcing {url}"));
    assert!(!refused.stdout.contains("outer;middle;inner"));
    assert!(export(&url).stdout.contains("outer;middle;inner"));
    assert_eq!(sandbox.shell("find cache ! -uid 4242").stdout, "");
    Ok(())
}
