//! The server for one profile.

use std::fs;

use super::{pages::APP, server::Server};
use crate::support::{CommandExt, Outcome, Sandbox, Test, tests, wait_until};

pub fn tests() -> Vec<Test> {
    tests![
        serve_gives_the_exported_page_and_the_profile,
        another_sites_name_is_refused,
        a_token_guards_everything_but_health,
        a_public_address_needs_a_token,
        a_port_in_use_is_explained,
        stalled_clients_are_bounded_and_stop_nobody,
    ]
}

fn with_app() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.txt", APP);
    sandbox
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
