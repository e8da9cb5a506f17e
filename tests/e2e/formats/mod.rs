//! Tests of formats.

use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![]
}
