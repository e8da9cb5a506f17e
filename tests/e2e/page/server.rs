//! A running server, and a client that sends exactly what a test says.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use crate::support::{CommandExt, Running};

pub struct Server {
    /// `127.0.0.1:PORT`.
    pub address: String,
    pub process: Running,
}

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Server {
    /// Starts `profiler serve` or `profiler daemon` on a free port.
    pub fn start(command: &mut Command) -> Self {
        let mut process = command
            .args(["--listen", "0"])
            .env_remove("PROFILER_TOKEN")
            .start();
        process.await_phrase("/\n");
        let printed = process.printed().stdout;
        let address = printed
            .trim()
            .trim_start_matches("http://")
            .trim_end_matches('/');
        assert!(address.starts_with("127.0.0.1:"), "{printed}");
        Self {
            address: address.to_owned(),
            process,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> Answer {
        self.get_with(path, &format!("Host: {}", self.address))
    }

    pub fn get_with(&self, path: &str, headers: &str) -> Answer {
        let mut answer = Vec::new();
        let request = format!("GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n");
        self.send(&request).read_to_end(&mut answer).unwrap();
        let body = memchr::memmem::find(&answer, b"\r\n\r\n").unwrap() + 4;
        Answer {
            status: str::from_utf8(&answer[9..12]).unwrap().parse().unwrap(),
            body: answer.split_off(body),
        }
    }
}

impl Answer {
    #[track_caller]
    pub fn text(&self, status: u16) -> String {
        let text = String::from_utf8_lossy(&self.body).into_owned();
        assert_eq!(self.status, status, "{text}");
        text
    }
}
