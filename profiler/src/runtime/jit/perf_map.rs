//! `/tmp/perf-PID.map`: lines of `START SIZE NAME`, with numbers in hexadecimal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use super::{Change, tail::Position};

/// V8 puts a whole regular expression in its name.
const LONGEST_LINE: u64 = 1 << 20;

pub fn read(
    reader: &mut BufReader<&File>,
    _: Position,
) -> io::Result<Option<(u64, Option<Change>)>> {
    let mut line = Vec::new();
    let size = reader.take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
    match line.last() {
        Some(b'\n') => Ok(Some((size, parse(&String::from_utf8_lossy(&line))))),
        _ if size == LONGEST_LINE => Err(io::Error::other("a line is longer than 1 MiB")),
        _ => Ok(None),
    }
}

fn parse(line: &str) -> Option<Change> {
    let (start, rest) = number(line.trim_start_matches('\u{feff}').trim())?;
    let (size, name) = number(rest)?;
    Some(Change::Load {
        addresses: start..start.checked_add(size)?,
        name: name.into(),
    })
}

fn number(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_once([' ', '\t'])?;
    let number = u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()?;
    Some((number, rest.trim_start()))
}
