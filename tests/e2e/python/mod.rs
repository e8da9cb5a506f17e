//! Tests of python.

use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![]
}
