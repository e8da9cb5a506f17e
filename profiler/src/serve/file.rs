//! The routes for one profile.

use axum::{Router, response::Html, routing::get};
use bytes::Bytes;

use super::reply;
use crate::{profile::Profile, view::page};

pub fn routes(profile: &Profile, origin: &page::Origin) -> anyhow::Result<Router> {
    let mut html = Vec::new();
    page::write(profile, origin, &mut html)?;
    let html = Html(Bytes::from(html));
    let encoded = reply::encode_pprof(profile)?;
    let pprof = get(async move || reply::pprof(encoded));
    Ok(Router::new()
        .route("/", get(html))
        .route("/api/v1/pprof", pprof.clone())
        .route("/debug/pprof/profile", pprof)
        .route("/healthz", get("ok\n")))
}
