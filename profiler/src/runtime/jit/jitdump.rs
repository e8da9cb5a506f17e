//! `jit-PID.dump`, as in Linux's tools/perf/Documentation/jitdump-specification.txt.

use std::{
    ffi::CStr,
    fs::File,
    io::{self, BufReader, Read},
};

use bytes::Buf;

use super::{Change, tail::Position};

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// A record's kind, size and time. The file's own header starts with its magic, version and size.
const HEAD: u64 = 16;
/// The rest of a long record is machine code.
const LONGEST_READ: u64 = 64 << 10;

pub fn read(
    reader: &mut BufReader<&File>,
    position: Position,
) -> io::Result<Option<(u64, Option<Change>)>> {
    let left = position.file_size - position.at;
    if left < HEAD {
        return Ok(None);
    }
    let mut head = [0; HEAD as usize];
    reader.read_exact(&mut head)?;
    let mut head = &head[..];
    let (kind, second, third) = (head.get_u32_le(), head.get_u32_le(), head.get_u32_le());
    let size = u64::from(if position.at == 0 { third } else { second });
    if position.at == 0 && kind != MAGIC {
        return Err(io::Error::other("no jitdump header"));
    }
    let Some(body_size) = size.checked_sub(HEAD) else {
        return Err(io::Error::other("a damaged record"));
    };
    if size > left {
        return Ok(None);
    }
    let mut body = vec![0; body_size.min(LONGEST_READ) as usize];
    reader.read_exact(&mut body)?;
    reader.seek_relative((body_size - body.len() as u64) as i64)?;
    Ok(Some((size, parse(kind, &body))))
}

fn parse(kind: u32, body: &[u8]) -> Option<Change> {
    // Both kinds start with a pid, a tid and an address that the next one repeats.
    let mut fields = body.get(16..)?;
    let mut word = || fields.try_get_u64_le().ok();
    match kind {
        CODE_LOAD => {
            let (start, size, _index) = (word()?, word()?, word()?);
            let name = CStr::from_bytes_until_nul(fields)
                .ok()
                .filter(|name| !name.is_empty())?;
            Some(Change::Load {
                addresses: start..start.checked_add(size)?,
                name: name.to_string_lossy().into(),
            })
        }
        CODE_MOVE => {
            let (from, to, size) = (word()?, word()?, word()?);
            Some(Change::Move {
                from,
                to: to..to.checked_add(size)?,
            })
        }
        _ => None,
    }
}
