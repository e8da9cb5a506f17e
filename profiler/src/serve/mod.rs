//! The HTTP server behind `serve` and `daemon --listen`. `docs/web.md` lists its routes.

mod access;
pub mod file;
pub mod history;
mod listener;
mod metrics;
mod monitor;
mod page;
mod parameters;
mod peer;
mod readers;
mod reply;

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::Context;
use axum::{Router, middleware};
pub use monitor::Monitor;
pub use readers::Readers;

use crate::error::{Hint, Usage, hinted};

/// A socket that is bound, but not yet answering.
pub struct Server {
    socket: TcpListener,
    token: Option<String>,
}

impl Server {
    pub fn bind(address: SocketAddr, token: Option<String>) -> anyhow::Result<Self> {
        if token.is_none() && !address.ip().is_loopback() {
            return Err(hinted(
                Usage(format!(
                    "listening on {address}, which other machines can reach, needs a token"
                )),
                "give --token-file or set PROFILER_TOKEN, or stay on loopback and use `ssh -L`",
            ));
        }
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}"))
            .hint("choose another address with --listen; `--listen 0` takes any free port")?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, token })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Answers on this thread until the process ends. Without a token, it admits only `readers`.
    pub fn run(self, routes: Router, readers: Readers) -> anyhow::Result<()> {
        let door = Arc::new(access::Door::new(self.token, readers));
        let app = routes
            .layer(middleware::from_fn_with_state(door, access::guard))
            .into_make_service_with_connect_info::<peer::Peer>();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let socket = tokio::net::TcpListener::from_std(self.socket)?;
            Ok(axum::serve(listener::Bounded::new(socket), app).await?)
        })
    }
}
