//! `--push`, against a stand-in that speaks Pyroscope's published protocol.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{QUICKLY, await_growth, stacks, start, with_workload};
use crate::support::{CommandExt, Outcome, Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        intervals_arrive_as_push_requests,
        a_server_that_never_answers_holds_up_nothing
    ]
}

/// The head, in lower case, and the body of the next request.
fn receive(listener: &TcpListener) -> (String, Value) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let lines = stream
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    stream
        .get_mut()
        .write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}")
        .unwrap();
    (head, serde_json::from_slice(&body).unwrap())
}

fn intervals_arrive_as_push_requests() -> Outcome {
    let sandbox = with_workload()?;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!(
        "--push http://{} --host web-1 --label service_name=shop",
        listener.local_addr().unwrap()
    );
    let mut daemon = sandbox
        .profiler(&format!("{QUICKLY} {options} -- ./shares 60000 0"))
        .env("PYROSCOPE_TENANT", "team")
        .start();
    daemon.await_phrase("ready");
    let (head, body) = std::iter::repeat_with(|| receive(&listener))
        .nth(2)
        .unwrap();
    for line in [
        "post /push.v1.pusherservice/push http/1.1",
        "content-type: application/json",
        "x-scope-orgid: team",
    ] {
        assert!(head.lines().any(|found| found == line), "{head}");
    }
    let labels = [
        ("__name__", "process_cpu"),
        ("host", "web-1"),
        ("service_name", "shop"),
    ];
    assert_eq!(
        body["series"][0]["labels"],
        json!(labels.map(|(name, value)| json!({"name": name, "value": value})))
    );
    let sample = &body["series"][0]["samples"][0];
    assert_eq!(sample["ID"].as_str().unwrap().len(), 36);
    sandbox.write(
        "pushed",
        BASE64_STANDARD
            .decode(sample["rawProfile"].as_str().unwrap())
            .unwrap(),
    );
    stacks(&sandbox, "pushed --event cpu").assert_through("main;hot", 50.0);
    Ok(())
}

fn a_server_that_never_answers_holds_up_nothing() -> Outcome {
    let sandbox = with_workload()?;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut daemon = start(
        &sandbox,
        &format!(
            "--store store --push http://{}",
            listener.local_addr().unwrap()
        ),
    );
    daemon.await_phrase("cannot push to Pyroscope");
    await_growth(&sandbox, "store");
    Ok(())
}
