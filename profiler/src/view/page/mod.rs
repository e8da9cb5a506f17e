//! The self-contained web page.

use std::io::{self, Write};

use crate::profile::Profile;

pub fn write(_profile: &Profile, _out: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The page, showing what changed from `before` to `after`.
pub fn write_diff(_before: &Profile, _after: &Profile, _out: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
