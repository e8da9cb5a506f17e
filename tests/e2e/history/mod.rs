//! Tests of history.

use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![]
}
