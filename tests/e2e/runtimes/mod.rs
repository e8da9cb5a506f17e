//! Tests of runtimes.

use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![]
}
