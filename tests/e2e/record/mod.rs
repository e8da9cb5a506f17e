//! `record` as a command: what it measures, its targets, how it stops, and how it fails.

mod awkward;
mod faults;
mod launching;
mod measures;
mod privileges;
mod secrets;
mod stopping;
mod targets;
mod vm;

use crate::support::Test;

pub fn tests() -> Vec<Test> {
    [
        measures::tests(),
        targets::tests(),
        stopping::tests(),
        launching::tests(),
        awkward::tests(),
        secrets::tests(),
        faults::tests(),
        privileges::tests(),
        vm::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
