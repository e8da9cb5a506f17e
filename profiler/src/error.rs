//! Errors that say what failed and what to try.

use std::{fmt, io, process::ExitCode};

use console::style;

use crate::terminal::printable;

/// A link in an error's chain that is shown apart from the causes.
#[derive(Debug)]
struct Remedy {
    text: String,
    cause: anyhow::Error,
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.text)
    }
}

impl std::error::Error for Remedy {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref())
    }
}

/// A command line that parses but makes no sense. Exits with status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Adds what to try to `cause`.
pub fn hinted(cause: impl Into<anyhow::Error>, hint: impl Into<String>) -> anyhow::Error {
    anyhow::Error::new(Remedy {
        text: hint.into(),
        cause: cause.into(),
    })
}

/// A new error, with what to try.
pub fn failure(what: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    hinted(anyhow::Error::msg(what.into()), hint)
}

pub trait Hint<T> {
    /// Adds what to try, if this is an error.
    fn hint(self, hint: impl Into<String>) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Hint<T> for Result<T, E> {
    fn hint(self, hint: impl Into<String>) -> anyhow::Result<T> {
        self.map_err(|cause| hinted(cause, hint))
    }
}

/// The causes of `error` on one line, without its hints.
pub fn causes(error: &anyhow::Error) -> String {
    let links = error.chain().filter(|link| !link.is::<Remedy>());
    links
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

pub fn hints(error: &anyhow::Error) -> impl Iterator<Item = &str> {
    error
        .chain()
        .filter_map(|link| Some(link.downcast_ref::<Remedy>()?.text.as_str()))
}

/// The operating system's error beneath `error`, if there is one.
pub fn io_cause(error: &anyhow::Error) -> Option<&io::Error> {
    error.chain().find_map(|link| link.downcast_ref())
}

/// Prints `error` and chooses the exit status. A reader that closed the pipe is not a failure.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if io_cause(error).is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    crate::terminal::say(style("error:").red().bold(), &printable(&causes(error)));
    for hint in hints(error) {
        crate::terminal::say(style("hint:").cyan().bold(), &printable(hint));
    }
    ExitCode::from(if error.chain().any(|link| link.is::<Usage>()) {
        2
    } else {
        1
    })
}
