//! Who may ask: the users who could read what is served or, if there is a token, whoever presents it.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::Semaphore;

use super::{Readers, peer::Peer};

/// So that a user who is turned away cannot keep every CPU busy.
const CHECKS_AT_ONCE: usize = 2;

pub struct Door {
    token: Option<String>,
    readers: Readers,
    turns: Arc<Semaphore>,
}

impl Door {
    pub fn new(token: Option<String>, readers: Readers) -> Self {
        let turns = Arc::new(Semaphore::new(CHECKS_AT_ONCE));
        Self {
            token,
            readers,
            turns,
        }
    }

    async fn admits(self: &Arc<Self>, peer: Peer) -> bool {
        let (door, turn) = (self.clone(), self.turns.clone().acquire_owned().await);
        let check = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            peer.user().is_some_and(|uid| door.readers.include(uid))
        });
        check.await.unwrap_or(false)
    }
}

pub async fn guard(
    State(door): State<Arc<Door>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let is_about_us = matches!(request.uri().path(), "/healthz" | "/metrics");
    let mut response = match &door.token {
        // A health check carries no credentials, and learns nothing about the programs.
        Some(_) if request.uri().path() == "/healthz" => next.run(request).await,
        Some(token) if !presents(request.headers(), token) => (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, r#"Basic realm="profiler""#)],
            "this server needs its token, as a bearer token or as the password\n",
        )
            .into_response(),
        None if !names_loopback(request.headers()) => (
            StatusCode::FORBIDDEN,
            "without a token, this server answers only to localhost, 127.0.0.1 and [::1]\n",
        )
            .into_response(),
        None if !is_about_us && !door.admits(peer).await => (
            StatusCode::FORBIDDEN,
            "this server answers only to users who may read its file or store: ask as one of them, \
             or start it with --token-file\n",
        )
            .into_response(),
        _ => next.run(request).await,
    };
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A web site can point its own name at 127.0.0.1, but the browser then sends that name.
/// Any port will do, since a tunnel may change it.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority =
        (headers.get(header::HOST)).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
    })
}

fn presents(headers: &HeaderMap, token: &str) -> bool {
    // Every byte is compared, so that the time taken does not tell how many were right.
    offered(headers).is_some_and(|offered| {
        let differences = offered.bytes().zip(token.bytes()).map(|(a, b)| a ^ b);
        offered.len() == token.len()
            && differences.fold(0, |all, bits| std::hint::black_box(all | bits)) == 0
    })
}

fn offered(headers: &HeaderMap) -> Option<String> {
    let (scheme, credentials) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?;
            pair.split_once(':')
                .map(|(_user, password)| password.to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: header::HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    #[test]
    fn only_names_of_loopback_are_accepted() {
        for host in [
            "localhost",
            "LOCALHOST:1",
            "127.0.0.1:7878",
            "127.0.0.2",
            "[::1]:80",
        ] {
            assert!(names_loopback(&with(header::HOST, host)), "{host}");
        }
        for host in [
            "",
            "site.test",
            "localhost.site.test",
            "127.0.0.1.site.test:80",
            "0.0.0.0",
        ] {
            assert!(!names_loopback(&with(header::HOST, host)), "{host}");
        }
        assert!(!names_loopback(&HeaderMap::new()));
    }

    #[test]
    fn only_the_whole_token_is_accepted() {
        let accepts = |value: &str| presents(&with(header::AUTHORIZATION, value), "se:cret");
        assert!(accepts("Bearer se:cret"));
        assert!(accepts(&format!(
            "basic {}",
            BASE64_STANDARD.encode("anyone:se:cret")
        )));
        for value in [
            "Bearer ",
            "Bearer se",
            "Bearer se:crets",
            "Bearer se:creT",
            "se:cret",
            "Basic se:cret",
        ] {
            assert!(!accepts(value), "{value}");
        }
    }
}
