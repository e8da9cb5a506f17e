//! The page and the server for one profile.

use std::fs;

use super::{browser, server::Server};
use crate::support::{CommandExt, Outcome, Sandbox, Test, tests, wait_until};

pub fn tests() -> Vec<Test> {
    tests![
        the_page_works_in_chromium,
        serve_gives_the_exported_page_and_the_profile,
        another_sites_name_is_refused,
        a_token_guards_everything_but_health,
        a_public_address_needs_a_token,
        a_port_in_use_is_explained,
        stalled_clients_are_bounded_and_stop_nobody,
    ]
}

const APP: &str = "\
main;parse;hash 400
main;read;copy_page_[k] 300
main;walk;walk 200
main;walk;walk;hash 100
";

const THREADS: &str = "\
server 10/10 1.0: 30 cycles:\n\t1 listen (/bin/server)\n
worker 10/11 1.1: 60 cycles:\n\t2 work (/bin/server)\n
server 20/20 1.2: 10 cycles:\n\t3 query (/bin/db)\n
worker 10/11 1.3: 1 page-faults:\n\t4 touch (/bin/server)\n
";

fn with_app() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.txt", APP);
    sandbox
}

fn the_page_works_in_chromium() -> Outcome {
    browser::need_tools()?;
    let sandbox = Sandbox::new();
    let names = format!(
        "</script><img src=x> 40\n__proto__ 30\na\x1b[2J\u{202e}b 20\n{} 10\n",
        "函数😀".repeat(200)
    );
    let deep = format!("{}leaf 1\n", "step;".repeat(300));
    for (name, text) in [
        ("app", APP),
        ("threads", THREADS),
        ("names", &names),
        ("deep", &deep),
    ] {
        sandbox.write(name, text);
        sandbox
            .profiler(&format!("export {name} -o {name}.html"))
            .succeeds();
    }
    sandbox.write("before", "main;hot 250\nmain;gone 248\nmain;steady 502\n");
    sandbox.write("after", "main;hot 1000\nmain;steady 1000\n");
    sandbox
        .profiler("diff before after -o diff.html")
        .succeeds();
    browser::run(&sandbox, "page.js", &[]);
    Ok(())
}

fn serve_gives_the_exported_page_and_the_profile() -> Outcome {
    let sandbox = with_app();
    let server = Server::start(&mut sandbox.profiler("serve app.txt"));
    sandbox.profiler("export app.txt -o app.html").succeeds();
    assert!(server.get("/").text(200) == fs::read_to_string(sandbox.path("app.html")).unwrap());
    sandbox.write("profile.pb.gz", server.get("/api/v1/pprof").body);
    assert_eq!(
        sandbox.profiler("export --format folded").succeeds().stdout,
        APP
    );
    assert_eq!(server.get("/app.txt").status, 404);
    Ok(())
}

fn another_sites_name_is_refused() -> Outcome {
    let sandbox = with_app();
    let server = Server::start(&mut sandbox.profiler("serve app.txt"));
    assert!(
        server
            .get_with("/", "Host: site.test")
            .text(403)
            .contains("localhost")
    );
    assert_eq!(server.get_with("/", "Host: localhost:9000").status, 200);
    Ok(())
}

fn a_token_guards_everything_but_health() -> Outcome {
    let sandbox = with_app();
    sandbox.write("token", "\u{feff}sesame\r\n");
    let server = Server::start(&mut sandbox.profiler("serve app.txt --token-file token"));
    for path in ["/", "/api/v1/pprof", "/debug/pprof/profile"] {
        let status = |token| {
            server
                .get_with(
                    path,
                    &format!("Host: site.test\r\nAuthorization: Bearer {token}"),
                )
                .status
        };
        assert_eq!(
            [server.get(path).status, status("wrong"), status("sesame")],
            [401, 401, 200]
        );
    }
    assert_eq!(server.get("/healthz").text(200), "ok\n");
    assert!(!format!("{:?}", server.process.printed()).contains("sesame"));

    sandbox.write("token", "\n");
    let mut empty = sandbox.profiler("serve app.txt --listen 0 --token-file token");
    empty.exits_with(1).says(&["does not hold a token"]);
    Ok(())
}

fn a_public_address_needs_a_token() -> Outcome {
    // With no profile to read, nothing would be served even if the check were broken.
    let sandbox = Sandbox::new();
    let mut serve = sandbox.profiler("serve --listen 0.0.0.0:0");
    serve
        .env_remove("PROFILER_TOKEN")
        .exits_with(2)
        .says(&["needs a token", "--token-file"]);
    Ok(())
}

fn a_port_in_use_is_explained() -> Outcome {
    let sandbox = with_app();
    let first = Server::start(&mut sandbox.profiler("serve app.txt"));
    let mut second = sandbox.profiler(&format!("serve app.txt --listen {}", first.address));
    second
        .exits_with(1)
        .says(&["cannot listen on", "in use", "--listen 0"]);
    Ok(())
}

fn stalled_clients_are_bounded_and_stop_nobody() -> Outcome {
    let sandbox = with_app();
    let server = Server::start(&mut sandbox.profiler("serve app.txt"));
    let _stalled: Vec<_> = (0..120)
        .map(|_| server.send("GET / HTTP/1.1\r\nHo"))
        .collect();
    assert_eq!(server.get("/").status, 200);
    let descriptors = || {
        fs::read_dir(format!("/proc/{}/fd", server.process.pid()))
            .unwrap()
            .count()
    };
    wait_until("the oldest connections to close", || descriptors() < 80);
    Ok(())
}
