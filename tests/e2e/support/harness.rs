//! Runs the tests, and reports those that cannot run as skipped, with the reason.

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Completion, Trial};

/// Why a test cannot run here.
#[derive(Debug)]
pub enum Skip {
    /// Something that `cargo xtask test` provides, so under it this is a failure.
    Lacks(String),
    /// Something that no set-up can provide, such as hardware counters.
    Unobtainable(String),
}

/// A test fails by panicking.
pub type Outcome = Result<(), Skip>;

pub struct Test {
    pub name: String,
    pub run: fn() -> Outcome,
}

/// Lists test functions under the name of their module.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        vec![$($crate::support::Test {
            name: format!("{}::{}", module_path!().trim_start_matches("e2e::"), stringify!($test)),
            run: $test,
        }),*]
    };
}
pub(crate) use tests;

pub fn run(groups: impl IntoIterator<Item = Vec<Test>>) -> ExitCode {
    let strict = env::var_os("PROFILER_TEST_STRICT").is_some();
    let mut arguments = Arguments::from_args();
    // Tests that compare shares of CPU time would disturb each other.
    arguments.test_threads.get_or_insert(1);
    let trials = groups.into_iter().flatten().map(|test| {
        Trial::ignorable_test(test.name, move || match (test.run)() {
            Ok(()) => Ok(Completion::Completed),
            Err(Skip::Lacks(what)) if strict => Err(format!("cannot run: needs {what}").into()),
            Err(Skip::Lacks(what) | Skip::Unobtainable(what)) => {
                Ok(Completion::ignored_with(format!("needs {what}")))
            }
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
