//! ClickHouse's HTTP interface, and the tables that we expect behind it.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, de::DeserializeOwned};

use super::sql;
use crate::{
    error::{Usage, hinted},
    store::http::{Refusal, Server},
};

const VERSION: u32 = 1;
const DEFAULT_DATABASE: &str = "profiler";
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    server: Server,
    database: String,
}

/// A 64-bit integer, which some servers put in quotes.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Hash)]
#[serde(try_from = "serde_json::Value")]
pub struct Wide(pub u64);

impl TryFrom<serde_json::Value> for Wide {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let number = value
            .as_str()
            .map_or_else(|| value.as_number()?.as_i128(), |text| text.parse().ok());
        number
            .map(|number| Self(number as u64))
            .ok_or("expected an integer")
    }
}

impl Client {
    /// The URL's path names the database.
    pub fn new(url: &str) -> Result<Self> {
        let server = Server::new(url, "CLICKHOUSE", TIMEOUT)?;
        let database = server
            .path
            .strip_prefix('/')
            .unwrap_or(DEFAULT_DATABASE)
            .to_owned();
        if !database
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            let what = format!("`{database}` cannot name a database");
            return Err(hinted(
                Usage(what),
                "write http://HOST:8123/DATABASE, with letters, digits and _",
            ));
        }
        Ok(Self { server, database })
    }

    fn post(&self, database: &str, sql: &str) -> Result<Vec<u8>> {
        log::trace!("{sql}");
        // Otherwise an error that comes late would follow a status of 200.
        let request = self
            .server
            .request("/")
            .query("database", database)
            .query("wait_end_of_query", "1");
        self.server.send(request, sql.as_bytes())
    }

    fn rows_in<Row: DeserializeOwned>(&self, database: &str, sql: &str) -> Result<Vec<Row>> {
        #[derive(Deserialize)]
        struct Answer<Row> {
            data: Vec<Row>,
        }
        let body = self.post(database, &format!("{sql} FORMAT JSONCompact"))?;
        let answer: Answer<Row> = serde_json::from_slice(&body)
            .context("the answer is not what ClickHouse would give")?;
        Ok(answer.data)
    }

    /// Each row is a tuple.
    pub(super) fn rows<Row: DeserializeOwned>(&self, sql: &str) -> Result<Vec<Row>> {
        self.rows_in(&self.database, sql)
    }

    /// `rows` has a JSON object on each line.
    pub(super) fn insert(&self, table: &str, rows: &[u8]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut body = GzEncoder::new(Vec::new(), Compression::fast());
        body.write_all(rows)?;
        let request = (self.server.request("/"))
            .query("database", &self.database)
            .query("query", format!("INSERT INTO {table} FORMAT JSONEachRow"))
            // A Distributed table must not answer before the shards have the rows.
            .query("insert_distributed_sync", "1")
            .header("Content-Encoding", "gzip");
        self.server.send(request, &body.finish()?).map(drop)
    }

    /// Whether the database holds a store. It is an error if that is newer than we know.
    pub(super) fn has_store(&self) -> Result<bool> {
        let tables = format!(
            "SELECT name FROM tables WHERE database = {} AND name = 'version'",
            sql::text(&self.database)
        );
        if self.rows_in::<(String,)>("system", &tables)?.is_empty() {
            return Ok(false);
        }
        match self.rows::<(u32,)>("SELECT version FROM version ORDER BY version DESC LIMIT 1")?[..]
        {
            [] => Ok(false),
            [(VERSION,)] => Ok(true),
            [(version,), ..] => Err(hinted(
                Refusal(format!(
                    "it is a store of version {version}, and this profiler knows up to version {VERSION}"
                )),
                "use a newer profiler, or another database",
            )),
        }
    }

    /// Makes the database and its tables, unless they are there.
    pub(super) fn prepare(&self) -> Result<()> {
        if self.has_store()? {
            return Ok(());
        }
        self.post(
            "system",
            &format!("CREATE DATABASE IF NOT EXISTS `{}`", self.database),
        )?;
        for statement in include_str!("schema.sql").split(';') {
            self.post(&self.database, statement)?;
        }
        self.insert("version", format!("{{\"version\":{VERSION}}}\n").as_bytes())
    }
}
