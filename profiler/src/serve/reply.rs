//! Answers that more than one route gives.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;

use crate::{format, profile::Profile};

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
