//! The query string of a route that reads a range of a store.

use anyhow::{Result, ensure};
use axum::{
    extract::{self, FromRequestParts},
    http::request::Parts,
};
use serde::Deserialize;

use super::reply::Refusal;
use crate::{
    profile::label,
    store::{Query, time::parse_range},
};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    since: Option<String>,
    until: Option<String>,
    host: Option<String>,
    event: Option<String>,
    comm: Option<String>,
    /// For the page: the range to compare with.
    baseline_since: Option<String>,
    baseline_until: Option<String>,
    /// For `/debug/pprof/profile`.
    pub seconds: Option<u64>,
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let parsed = extract::Query::try_from_uri(&parts.uri);
        Ok(parsed
            .map_err(|why| Refusal::bad_request(anyhow::Error::msg(why.body_text())))?
            .0)
    }
}

impl Parameters {
    /// The part of `scope` that was asked for.
    pub fn query(&self, scope: &Query) -> Result<Query, Refusal> {
        self.narrow(scope, &self.since, &self.until)
            .map_err(Refusal::bad_request)
    }

    pub fn baseline(&self, scope: &Query) -> Result<Option<Query>, Refusal> {
        let (since, until) = (&self.baseline_since, &self.baseline_until);
        let query = (since.is_some() || until.is_some()).then(|| self.narrow(scope, since, until));
        query.transpose().map_err(Refusal::bad_request)
    }

    fn narrow(
        &self,
        scope: &Query,
        since: &Option<String>,
        until: &Option<String>,
    ) -> Result<Query> {
        let (since_ns, until_ns) = parse_range(since.as_deref(), until.as_deref())?;
        let mut filter = scope.filter.clone();
        if let Some(host) = &self.host {
            choose(host, filter.labels.entry(label::HOST.into()).or_default())?;
        }
        if let Some(comm) = &self.comm {
            choose(comm, &mut filter.comms)?;
        }
        if let Some(event) = &self.event {
            choose(
                event,
                &mut Vec::from_iter(filter.event.replace(event.clone())),
            )?;
        }
        let query = Query {
            since_ns: since_ns.max(scope.since_ns),
            until_ns: until_ns.into_iter().chain(scope.until_ns).min(),
            filter,
        };
        ensure!(
            query
                .since_ns
                .zip(query.until_ns)
                .is_none_or(|(since, until)| since < until),
            "that range is outside the server's --since and --until"
        );
        Ok(query)
    }
}

/// Leaves only `wanted` in `allowed`, where no entry means any.
fn choose(wanted: &String, allowed: &mut Vec<String>) -> Result<()> {
    ensure!(
        allowed.is_empty() || allowed.contains(wanted),
        "the server's own filters leave out {wanted}"
    );
    *allowed = vec![wanted.clone()];
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_cannot_widen_the_servers_scope() {
        let mut scope = Query {
            since_ns: Some(5),
            until_ns: Some(9),
            ..Query::default()
        };
        scope.filter.comms = vec!["a".into(), "b".into()];
        let ask = |comm: &str| {
            let (until, comm) = (Some("now".into()), Some(comm.into()));
            Parameters {
                until,
                comm,
                ..Parameters::default()
            }
            .query(&scope)
            .ok()
        };
        let query = ask("b").unwrap();
        assert_eq!((query.since_ns, query.until_ns), (Some(5), Some(9)));
        assert_eq!(query.filter.comms, ["b"]);
        assert!(ask("c").is_none());
    }
}
