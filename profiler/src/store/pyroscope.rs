//! Sending intervals to Pyroscope: its `push.v1` service, as JSON over the Connect protocol.

use std::{collections::BTreeMap, env, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{CRASH_EVENT, http::Server, timeline::CLOCKS};
use crate::{
    format::pprof,
    profile::{Event, EventId, Profile, Table, label},
};

const ROUTE: &str = "/push.v1.PusherService/Push";
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Pyroscope {
    server: Server,
    tenant: Option<String>,
    labels: Vec<(String, String)>,
}

impl Pyroscope {
    pub fn new(url: &str, labels: &[(String, String)]) -> Result<Self> {
        let server = Server::new(url, "PYROSCOPE", TIMEOUT)?;
        Ok(Self {
            server,
            tenant: env::var("PYROSCOPE_TENANT").ok(),
            labels: labels.to_vec(),
        })
    }

    /// Whether there is anything in `slice` to send.
    pub fn wants(slice: &Profile) -> bool {
        (slice.samples.iter()).any(|sample| slice.events[sample.event].name != CRASH_EVENT)
    }

    pub fn push(&self, slice: &Profile) -> Result<()> {
        let has_samples = |id| slice.samples.iter().any(|sample| sample.event == id);
        let events = slice
            .events
            .iter()
            .filter(|&(id, event)| event.name != CRASH_EVENT && has_samples(id));
        let series = events
            .map(|(id, _)| self.series(slice, id))
            .collect::<Result<Vec<_>>>()?;
        let mut request = (self.server.request(&format!(
            "{}{ROUTE}",
            self.server.path.trim_end_matches(ROUTE)
        )))
        .content_type("application/json")
        .header("Connect-Protocol-Version", "1");
        if let Some(tenant) = &self.tenant {
            request = request.header("X-Scope-OrgID", tenant);
        }
        self.server
            .send(request, &serde_json::to_vec(&json!({ "series": series }))?)
            .map(drop)
    }

    fn series(&self, slice: &Profile, id: EventId) -> Result<Value> {
        let event = &slice.events[id];
        let (name, sample_type) = match CLOCKS.contains(&event.name.as_str()) {
            true => ("process_cpu".to_owned(), "cpu".to_owned()),
            false => (identifier(&event.name), identifier(&event.name)),
        };
        let mut part = slice.clone();
        part.retain_events(
            &slice
                .events
                .iter()
                .map(|(other, _)| other == id)
                .collect::<Vec<_>>(),
        );
        part.events = Table::default();
        part.events.intern(Event {
            name: sample_type,
            ..event.clone()
        });
        let mut bytes = Vec::new();
        pprof::write(&part, &mut bytes)?;

        let mut labels = BTreeMap::from([
            ("service_name".to_owned(), "profiler"),
            (label::HOST.to_owned(), &slice.about.host),
        ]);
        labels.extend(
            self.labels
                .iter()
                .map(|(key, value)| (identifier(key), value.as_str())),
        );
        labels.insert("__name__".into(), &name);
        let labels: Vec<_> = labels
            .iter()
            .map(|(name, value)| json!({ "name": name, "value": value }))
            .collect();
        Ok(
            json!({ "labels": labels, "samples": [{ "ID": uuid(), "rawProfile": BASE64_STANDARD.encode(bytes) }] }),
        )
    }
}

/// Names follow Prometheus's rules, and a colon would split the name of a profile type.
fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}
