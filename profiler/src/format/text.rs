//! What the readers of text share: lines of bounded length, and a tally of those not understood.

use std::{
    borrow::Cow,
    io::{BufRead, Read},
};

use anyhow::{Result, ensure};

use crate::{error::failure, terminal::grouped};

const MAX_LINE: usize = 64 << 20;

pub const READABLE: &str =
    "give a recording, a pprof file, folded stacks or the text of `perf script`";

/// The byte that ends lines in a text that starts with `head`.
pub fn line_end(head: &[u8]) -> u8 {
    if head.contains(&b'\r') && !head.contains(&b'\n') {
        b'\r'
    } else {
        b'\n'
    }
}

/// Calls `each` with the number and text of every line, less the white space at its end.
pub fn for_each_line(mut input: impl BufRead, mut each: impl FnMut(u64, &str)) -> Result<()> {
    let end = line_end(input.fill_buf()?);
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        if input
            .by_ref()
            .take(MAX_LINE as u64)
            .read_until(end, &mut bytes)?
            == 0
        {
            break;
        }
        ensure!(
            bytes.len() < MAX_LINE,
            "line {number} is longer than the limit of {} MiB",
            MAX_LINE >> 20
        );
        let line = bytes.trim_ascii_end();
        // The strict check is several times faster, and nearly always passes.
        let line =
            str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
        each(number, &line);
    }
    Ok(())
}

#[derive(Default)]
pub struct Skipped {
    lines: u64,
    first: String,
}

impl Skipped {
    pub fn add(&mut self, number: u64, line: &str) {
        if self.lines == 0 {
            self.first = format!("line {number}: {:.60}", line.trim());
        }
        self.lines += 1;
    }

    /// A warning if lines were skipped; an error if so many were that this is some other text.
    pub fn verdict(self, understood: u64, format: &str) -> Result<Option<String>> {
        let Self { lines, first } = self;
        if lines > 10 * understood {
            return Err(failure(format!("it is not a profile ({first})"), READABLE));
        }
        Ok(match lines {
            0 => None,
            1 => Some(format!("skipped 1 line that is not {format} ({first})")),
            _ => Some(format!(
                "skipped {} lines that are not {format} (first, {first})",
                grouped(lines)
            )),
        })
    }
}
