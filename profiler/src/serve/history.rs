//! The routes for a store.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    Monitor, metrics,
    parameters::Parameters,
    reply::{self, Refusal},
};
use crate::{
    error::causes,
    profile::{
        Profile,
        analysis::{Stacks, diff::prepare, table::Order},
    },
    store::{Crashes, Query, Store, time::now_ns},
    view::{page, text},
};

/// Each may hold a week's profile in memory, and keep a CPU busy.
const QUERIES_AT_ONCE: usize = 2;
const TIMELINE_STEPS: usize = 360;
/// As in Go's `net/http/pprof`.
const DEFAULT_SECONDS: u64 = 30;
const MOST_SECONDS: u64 = 3600;
/// An interval that ended longer ago does not pass for the present.
const STALE: Duration = Duration::from_secs(300);

type Reply = Result<Response, Refusal>;

#[derive(Clone)]
struct History {
    store: Store,
    scope: Query,
    monitor: Option<Monitor>,
    turns: Arc<Semaphore>,
}

/// Serves the part of `store` that `scope` selects. A daemon gives its `monitor`.
pub fn routes(store: Store, scope: Query, monitor: Option<Monitor>) -> Router {
    let turns = Arc::new(Semaphore::new(QUERIES_AT_ONCE));
    Router::new()
        .route("/", get(Html(Bytes::from(page::without_data()))))
        .route("/page-data", get(page_data))
        .route("/api/v1/history", get(extent))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/functions", get(functions))
        .route("/api/v1/crashes", get(crashes))
        .route("/api/v1/pprof", get(pprof))
        .route("/debug/pprof/profile", get(next_seconds))
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .with_state(History {
            store,
            scope,
            monitor,
            turns,
        })
}

impl History {
    /// Runs `read` off the server's thread. Its turn lasts until it ends, even if the client leaves.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let turn = self.turns.clone().acquire_owned().await?;
        let store = self.store.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            read(&store)
        });
        task.await?
    }

    async fn answer<T: IntoResponse>(
        &self,
        asked: &Parameters,
        answer: impl FnOnce(&Store, &Query) -> anyhow::Result<T> + Send + 'static,
    ) -> Reply {
        let query = asked.query(&self.scope)?;
        Ok(self
            .read(move |store| Ok(answer(store, &query)?.into_response()))
            .await?)
    }
}

async fn page_data(State(history): State<History>, asked: Parameters) -> Reply {
    let baseline = asked.baseline(&history.scope)?;
    let pack = move |store: &Store, query: &Query| {
        let mut after = store.profile(query)?;
        let mut before = baseline.map(|query| store.profile(&query)).transpose()?;
        if let Some(before) = &mut before {
            prepare(before, &mut after);
        }
        Ok(page::pack(before.as_ref(), &after)?)
    };
    history.answer(&asked, pack).await
}

async fn extent(State(history): State<History>, asked: Parameters) -> Reply {
    let describe = |store: &Store, query: &Query| {
        let span = store.span(query)?;
        Ok(Json(json!({
            "since_ms": span.as_ref().map(|span| span.start / 1_000_000),
            "until_ms": span.map(|span| span.end.div_ceil(1_000_000)),
            "hosts": store.hosts(query)?,
        })))
    };
    history.answer(&asked, describe).await
}

async fn timeline(State(history): State<History>, asked: Parameters) -> Reply {
    let chart = |store: &Store, query: &Query| {
        let timeline = store.timeline(query, TIMELINE_STEPS)?;
        let rounded =
            |values: &[f64]| Vec::from_iter(values.iter().map(|n| (n * 1e4).round() / 1e4));
        let processes = (timeline.series.iter())
            .map(|series| json!({ "name": series.name, "cpus": rounded(&series.cpus) }));
        Ok(Json(json!({
            "since_ms": timeline.start_ns / 1_000_000,
            "step_ms": timeline.step_ns as f64 / 1e6,
            "covered": rounded(&timeline.covered),
            "processes": Vec::from_iter(processes),
        })))
    };
    history.answer(&asked, chart).await
}

async fn functions(State(history): State<History>, asked: Parameters) -> Reply {
    let table = |store: &Store, query: &Query| {
        Ok(match function_table(&store.profile(query)?)? {
            Some(table) => ([(header::CONTENT_TYPE, "application/json")], table).into_response(),
            None => (
                StatusCode::NOT_FOUND,
                Json(json!({ "error": "no samples match" })),
            )
                .into_response(),
        })
    };
    history.answer(&asked, table).await
}

/// That of the first event that has samples.
fn function_table(profile: &Profile) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(event) = profile.samples.iter().map(|sample| sample.event).min() else {
        return Ok(None);
    };
    let options = text::report::Options {
        keys: Vec::new(),
        order: Order::Own,
        samples: false,
        values: false,
        call_tree: false,
        limit: None,
    };
    let stacks = Stacks::new(profile, event);
    let mut table = Vec::new();
    text::json::write_table(
        profile,
        &profile.events[event],
        &stacks,
        &options,
        &mut table,
    )?;
    Ok(Some(table))
}

async fn crashes(State(history): State<History>, asked: Parameters) -> Reply {
    let list = |store: &Store, query: &Query| {
        let Crashes { latest, total } = store.crashes(query)?;
        let crashes = latest.into_iter().map(|crash| {
            json!({
                "time_ms": crash.time_ns / 1_000_000,
                "host": crash.host,
                "comm": crash.comm,
                "pid": crash.pid,
                "tid": crash.tid,
                "signal": crash.signal,
                "stack": crash.stack,
            })
        });
        Ok(Json(json!({ "crashes": Vec::from_iter(crashes), "total": total })))
    };
    history.answer(&asked, list).await
}

async fn pprof(State(history): State<History>, asked: Parameters) -> Reply {
    history.answer(&asked, download).await
}

fn download(store: &Store, query: &Query) -> anyhow::Result<Response> {
    Ok(reply::pprof(reply::encode_pprof(&store.profile(query)?)?))
}

/// Does not wait for the open interval to end: `go tool pprof` gives up soon after `seconds`.
async fn next_seconds(State(history): State<History>, asked: Parameters) -> Reply {
    let seconds = asked.seconds.unwrap_or(DEFAULT_SECONDS);
    if !(1..=MOST_SECONDS).contains(&seconds) {
        return Err(Refusal::bad_request(anyhow!(
            "seconds must be from 1 to {MOST_SECONDS}"
        )));
    }
    let mut query = asked.query(&history.scope)?;
    let length = Duration::from_secs(seconds);
    let oldest_ns = now_ns().saturating_sub(STALE.as_nanos() as u64);
    tokio::time::sleep(length).await;
    let latest = move |store: &Store| {
        let lately = Query {
            since_ns: query.since_ns.max(Some(oldest_ns)),
            ..query.clone()
        };
        let span = store.span(&lately)?;
        let span = span.context("nothing has been stored lately; /api/v1/pprof gives the past")?;
        query.since_ns = query
            .since_ns
            .max(Some(span.end - length.as_nanos() as u64));
        query.until_ns = Some(span.end);
        download(store, &query)
    };
    Ok(history.read(latest).await?)
}

async fn metrics(State(history): State<History>) -> Reply {
    metrics::answer(history.monitor.as_ref())
}

async fn health(State(history): State<History>) -> (StatusCode, String) {
    let ailment = match &history.monitor {
        Some(monitor) => monitor.ailment(),
        None => {
            let span = history.read(|store| store.span(&Query::default())).await;
            // The details stay here, as this route needs no token.
            (span
                .inspect_err(|error| log::debug!("{}", causes(error)))
                .err())
            .map(|_| "the store cannot be read".into())
        }
    };
    reply::health(ailment)
}
