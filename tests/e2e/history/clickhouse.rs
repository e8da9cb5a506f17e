//! ClickHouse servers on loopback, for one test each.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
};

use crate::support::{CommandExt, Running, Sandbox, harness::Skip, need, wait_until};

/// The password of the user `agent` in `clickhouse.xml`. The user `default` has none.
pub const PASSWORD: &str = "correct-horse";

#[derive(Clone, Copy)]
pub struct Ports {
    pub http: u16,
    native: u16,
}

impl Ports {
    pub fn free() -> Self {
        Self::distinct::<1>()[0]
    }

    pub fn distinct<const SERVERS: usize>() -> [Self; SERVERS] {
        let listen = |()| TcpListener::bind("127.0.0.1:0").unwrap();
        [[(); 2]; SERVERS].map(|pair| pair.map(listen)).map(|pair| {
            let [http, native] = pair.map(|listener| listener.local_addr().unwrap().port());
            Self { http, native }
        })
    }

    pub fn url(self, database: &str) -> String {
        format!("http://127.0.0.1:{}/{database}", self.http)
    }

    #[track_caller]
    pub fn ask(self, sql: &str) -> String {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        let mut answer = config.new_agent().post(self.url("")).send(sql).unwrap();
        let text = answer.body_mut().read_to_string().unwrap();
        assert!(answer.status().is_success(), "{sql}: {text}");
        text.trim().to_owned()
    }

    fn await_listener(self) {
        wait_until("ClickHouse", || {
            TcpStream::connect(("127.0.0.1", self.http)).is_ok()
        });
    }

    /// Debian's server, which knows `shards` as the cluster `fleet`.
    pub fn serve(self, sandbox: &Sandbox, shards: &[Ports]) -> Result<Running, Skip> {
        need::tools(&["clickhouse-server"])?;
        let Self { http, native } = self;
        let shard = |ports: &Ports| {
            format!(
                "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>",
                ports.native
            )
        };
        let shards: String = shards
            .iter()
            .chain([&self].into_iter().filter(|_| shards.is_empty()))
            .map(shard)
            .collect();
        let directory = sandbox.path(&format!("clickhouse-{http}"));
        let cluster = format!("<remote_servers><fleet>{shards}</fleet></remote_servers>");
        let config = include_str!("clickhouse.xml")
            .replace("HTTP_PORT", &http.to_string())
            .replace("NATIVE_PORT", &native.to_string())
            .replace("<remote_servers/>", &cluster);
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("config.xml"), config).unwrap();
        let server = sandbox
            .command("clickhouse-server")
            .current_dir(directory)
            .arg("--config-file=config.xml")
            .start();
        self.await_listener();
        Ok(server)
    }

    /// The current engine, which its makers publish as the Python package `chdb`.
    pub fn serve_current(self, sandbox: &Sandbox) -> Result<Running, Skip> {
        need::tools(&["python3"])?;
        let script =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/e2e/history/current_engine.py");
        let probe =
            "import importlib.util, sys; sys.exit(importlib.util.find_spec('chdb') is None)";
        if !sandbox
            .command("python3")
            .args(["-c", probe])
            .status()
            .unwrap()
            .success()
        {
            return Err(Skip::Lacks("the Python package chdb".into()));
        }
        let mut server = sandbox
            .command("python3")
            .arg(script)
            .arg(self.http.to_string())
            .start();
        server.await_phrase("ready");
        Ok(server)
    }
}
