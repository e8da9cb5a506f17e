//! Gzip, one member at a time, with a bound on how far it may expand.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Real profiles expand less than a hundredfold; deflate can reach a thousandfold.
const MAX_RATIO: u64 = 200;
const FREE_EXPANSION: u64 = 64 << 20;

/// Reads to the end of the current member.
pub struct Members<R> {
    /// `None` only while moving to the next member.
    decoder: Option<GzDecoder<Counted<R>>>,
    expanded: u64,
}

impl<R: BufRead> Members<R> {
    pub fn new(input: R) -> Self {
        Self {
            decoder: Some(GzDecoder::new(Counted { input, consumed: 0 })),
            expanded: 0,
        }
    }

    /// Moves past the member that has been read. False if it was the last.
    pub fn advance(&mut self) -> io::Result<bool> {
        let Some(mut rest) = self.decoder.take().map(GzDecoder::into_inner) else {
            return Ok(false);
        };
        if !rest.fill_buf()?.is_empty() {
            self.decoder = Some(GzDecoder::new(rest));
        }
        Ok(self.decoder.is_some())
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(0);
        };
        let length = decoder.read(buffer)?;
        self.expanded += length as u64;
        if self.expanded > FREE_EXPANSION + MAX_RATIO * decoder.get_ref().consumed {
            let why = format!("it expands more than {MAX_RATIO} times, which is past the limit");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        Ok(length)
    }
}

/// All members as one stream.
pub struct Joined<R>(pub Members<R>);

impl<R: BufRead> Read for Joined<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || !self.0.advance()? {
                return Ok(length);
            }
        }
    }
}

struct Counted<R> {
    input: R,
    consumed: u64,
}

impl<R: BufRead> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.consumed += length as u64;
        Ok(length)
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.consumed += length as u64;
        self.input.consume(length);
    }
}
