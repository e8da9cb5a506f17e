//! The web page and its server.

mod browser;
mod file;
mod pages;
mod server;
mod store;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [file::tests(), pages::tests(), store::tests()]
        .into_iter()
        .flatten()
        .collect()
}
