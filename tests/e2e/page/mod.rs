//! The web page and its server.

mod browser;
mod file;
mod server;
mod store;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [file::tests(), store::tests()]
        .into_iter()
        .flatten()
        .collect()
}
