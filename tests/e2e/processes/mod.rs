//! A sample is read against the mappings of its own moment, and named from the very file mapped.

mod containers;
mod files;
mod lives;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [lives::tests(), files::tests(), containers::tests()]
        .into_iter()
        .flatten()
        .collect()
}
