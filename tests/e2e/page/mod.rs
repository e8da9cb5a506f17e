//! The web page and its server.

mod browser;
mod file;
mod server;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [file::tests()].into_iter().flatten().collect()
}
