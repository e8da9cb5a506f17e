//! The flame graph as a picture.

use std::io::{self, Write};

use crate::profile::{EventId, Profile};

pub fn write(_profile: &Profile, _event: EventId, _out: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
