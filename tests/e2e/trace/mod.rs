//! Tests of trace.

use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![]
}
