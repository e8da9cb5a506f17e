//! A server on loopback that answers as a test says.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

pub struct StandIn {
    pub url: String,
    taken: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl StandIn {
    /// `answer` gets a request's number and body. It gives the status, and any further headers.
    pub fn start(answer: impl Fn(usize, &[u8]) -> &'static str + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            taken: Arc::default(),
        };
        let taken = this.taken.clone();
        thread::spawn(move || {
            for (number, stream) in listener.incoming().enumerate() {
                let mut stream = BufReader::new(stream.unwrap());
                let lines = stream.by_ref().lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let length = head
                    .iter()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
                stream.read_exact(&mut body).unwrap();
                let status = answer(number, &body);
                if status == "200 OK" {
                    taken.lock().unwrap().push(body);
                }
                let text =
                    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
                stream.get_mut().write_all(text.as_bytes()).unwrap();
            }
        });
        this
    }

    /// The bodies that got a plain 200.
    pub fn taken(&self) -> Vec<Vec<u8>> {
        self.taken.lock().unwrap().clone()
    }
}
