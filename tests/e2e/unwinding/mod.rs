//! Stacks reach their thread's entry, whatever made the code.

mod frames;
mod real_programs;
mod toolchains;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [frames::tests(), toolchains::tests(), real_programs::tests()]
        .into_iter()
        .flatten()
        .collect()
}
