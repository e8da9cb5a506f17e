//! Being a client of other servers.

mod proxy;
mod server;
#[cfg(test)]
pub mod stand_in;

use std::env;

use anyhow::Result;
pub use server::{Refusal, Server, SlowDown, TooLarge, is_url};
use ureq::{
    Agent,
    config::ConfigBuilder,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

/// For requests to `uri`, with the system's certificates and the environment's proxy.
pub fn config(uri: &Uri) -> Result<ConfigBuilder<AgentScope>> {
    #[expect(deprecated, reason = "the other provider needs a far heavier build")]
    let provider = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    Ok(Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy::for_uri(uri, |name| env::var(name).ok())?)
        .user_agent(concat!("profiler/", env!("CARGO_PKG_VERSION"))))
}
