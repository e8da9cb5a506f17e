//! Where a capturing command prints its tables and lines.

use std::{
    io::{self, Write},
    os::fd::RawFd,
    path::Path,
};

use anyhow::Result;

use crate::{
    capture::{Streams, Target},
    output::{self, Access},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Results {
    Stdout,
    Stderr,
}

impl Results {
    /// A launched command has stdout to itself, unless the user asked for it, as with `--json`.
    pub fn beside(target: &mut Target, takes_stdout: bool) -> Self {
        match &mut target.command {
            None => Self::Stdout,
            Some(command) if takes_stdout => {
                command.streams = Streams::Shared;
                Self::Stdout
            }
            Some(_) => {
                console::set_colors_enabled(console::colors_enabled_stderr());
                Self::Stderr
            }
        }
    }

    pub fn path(self) -> &'static Path {
        Path::new(match self {
            Self::Stdout => "-",
            Self::Stderr => output::STDERR,
        })
    }

    pub fn descriptor(self) -> RawFd {
        match self {
            Self::Stdout => libc::STDOUT_FILENO,
            Self::Stderr => libc::STDERR_FILENO,
        }
    }

    pub fn print(self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        output::write(self.path(), Access::Shared, |out| Ok(fill(out)?)).map(drop)
    }
}
