//! What the readers of text share: lines of bounded length, and a tally of those not understood.

use std::io::{BufRead, Read};

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::budget::Budget;
use crate::{error::failure, terminal::grouped};

const MAX_LINE: usize = 16 << 20;

pub const READABLE: &str =
    "give a recording, a pprof file, folded stacks or the text of `perf script`";

/// `input` as valid UTF-8.
pub fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(input)
}

/// Calls `each` with the number and text of every line, less the white space at its end.
/// `input` has been [`decoded`]. A line ends in LF, CR or both.
pub fn for_each_line(
    mut input: impl BufRead,
    budget: &Budget,
    mut each: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let (mut line, mut number, mut last_end) = (Vec::new(), 1, 0);
    loop {
        let buffer = input.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
        if line.len() > MAX_LINE {
            let limit = MAX_LINE >> 20;
            let what = format!("line {number} is longer than the limit of {limit} MiB");
            return Err(failure(what, READABLE));
        }
        let Some(end) = end else {
            let length = buffer.len();
            if length == 0 && line.is_empty() {
                return Ok(());
            } else if length == 0 {
                return each(number, str::from_utf8(line.trim_ascii_end())?);
            }
            input.consume(length);
            continue;
        };
        if !(line.is_empty() && [last_end, buffer[end]] == *b"\r\n") {
            each(number, str::from_utf8(line.trim_ascii_end())?)?;
            budget.check()?;
            number += 1;
        }
        last_end = buffer[end];
        line.clear();
        input.consume(end + 1);
    }
}

#[derive(Default)]
pub struct Skipped {
    lines: u64,
    /// Those of `lines` that came before any was understood.
    title_lines: u64,
    first: String,
    understood: u64,
}

impl Skipped {
    pub fn add(&mut self, number: u64, line: &str) {
        if self.lines == 0 {
            self.first = format!("line {number}: {:.60}", line.trim());
        }
        self.lines += 1;
        self.title_lines += u64::from(self.understood == 0);
    }

    pub fn understand(&mut self, lines: u64) {
        self.understood += lines;
    }

    /// A warning if lines were skipped; an error if so many were that this is some other text.
    /// Unless what was understood `is_distinctive`, only a short title may have been skipped.
    pub fn verdict(self, is_distinctive: bool, format: &str) -> Result<Option<String>> {
        let Self {
            lines,
            title_lines,
            first,
            understood,
        } = self;
        let (most_in_title, most_below) = match is_distinctive {
            true => (10 * understood, understood),
            false => (understood, 0),
        };
        if title_lines > most_in_title || lines - title_lines > most_below {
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
