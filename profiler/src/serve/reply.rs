//! Answers that more than one route gives.

use std::fmt;

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde_json::json;

use crate::{
    error::{Usage, causes},
    format,
    profile::Profile,
};

pub fn encode_pprof(profile: &Profile) -> std::io::Result<Bytes> {
    let mut bytes = Vec::new();
    format::pprof::write(profile, &mut bytes)?;
    Ok(bytes.into())
}

pub fn pprof(encoded: Bytes) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (
            header::CONTENT_DISPOSITION,
            r#"attachment; filename="profile.pb.gz""#,
        ),
    ];
    (headers, encoded).into_response()
}

pub fn health(ailment: Option<String>) -> (StatusCode, String) {
    match ailment {
        Some(ailment) => (StatusCode::SERVICE_UNAVAILABLE, format!("{ailment}\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

/// What was asked for is not there.
#[derive(Debug)]
pub struct Absent(pub String);

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Absent {}

/// An error, as JSON.
pub struct Refusal(StatusCode, anyhow::Error);

impl Refusal {
    pub fn bad_request(error: anyhow::Error) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<Usage>() {
            Self::bad_request(error)
        } else if error.is::<Absent>() {
            Self(StatusCode::NOT_FOUND, error)
        } else {
            Self(StatusCode::SERVICE_UNAVAILABLE, error)
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": causes(&self.1) }))).into_response()
    }
}
