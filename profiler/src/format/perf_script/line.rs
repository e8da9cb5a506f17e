//! The lines below a heading: a frame, its source line, and extras such as registers.
//!
//! ```text
//!         7fa68b1f2d84 std::function<void (int)>::operator()+0x4 (/usr/lib/libx.so (deleted))
//!   std_function.h:591 (inlined)
//!  ABI:2    AX:0x439a  ilen: 3 insn: 48 01 c2       1234abcd0 4K
//! ```

/// perf pads an address to this width. A space comes before that, but not before a physical one.
pub const ADDRESS_WIDTH: usize = 16;

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub end: usize,
    /// With the spaces before it. One that starts its line is taken to follow a space.
    pub width: usize,
}

pub fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut last_end = None;
    line.split_ascii_whitespace().map(move |text| {
        let end = text.as_ptr().addr() - line.as_ptr().addr() + text.len();
        let width = last_end.replace(end).map_or(end + 1, |last| end - last);
        Word { text, end, width }
    })
}

impl Word<'_> {
    pub fn is_address(&self) -> bool {
        // No address has that many digits and no letter, but a huge period does.
        let is_period = self.text.len() >= ADDRESS_WIDTH && is_digits(self.text);
        self.width > ADDRESS_WIDTH && is_hex(self.text) && !is_period
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str) -> bool {
    u64::from_str_radix(text, 16).is_ok()
}

/// Whether `word` begins registers, an instruction or branch records.
pub fn starts_extras(word: &str) -> bool {
    // FROM/TO/PREDICTED/IN-TRANSACTION/ABORTED/CYCLES
    let is_branch = |part: &[u8]| {
        matches!(
            part,
            [
                b'/',
                b'P' | b'M' | b'N' | b'-',
                b'/',
                b'X' | b'-',
                b'/',
                b'A' | b'-',
                b'/'
            ]
        )
    };
    ["ilen:", "insn:", "IPC:"].contains(&word)
        || word.strip_prefix("ABI:").is_some_and(is_digits)
        || word.as_bytes().windows(7).any(is_branch)
}

/// `text` without what `-F` can add after a sample's frames.
pub fn without_extras(text: &str) -> &str {
    let first = words(text).find(|word| starts_extras(word.text));
    let mut text =
        text[..first.map_or(text.len(), |word| word.end - word.text.len())].trim_ascii_end();
    let is_page_size =
        |word: &str| word == "N/A" || word.strip_suffix(['K', 'M', 'G']).is_some_and(is_digits);
    while let Some((rest, _)) = text.rsplit_once(' ').filter(|(_, last)| is_page_size(last)) {
        text = rest;
    }
    let physical = text
        .len()
        .checked_sub(ADDRESS_WIDTH)
        .and_then(|at| text.split_at_checked(at));
    match physical {
        Some((rest, last))
            if last.starts_with(' ')
                && is_hex(last.trim_ascii_start())
                && !rest.ends_with([' ', '\t']) =>
        {
            rest
        }
        _ => text,
    }
}

/// A line that says nothing of the stack: extras, or that of `-F +srccode` or `+metric`.
pub fn is_aside(line: &str) -> bool {
    let code = line
        .strip_prefix('|')
        .and_then(|rest| rest.split(' ').next());
    code.is_some_and(is_digits) || line.contains("\tmetric: ") || without_extras(line).is_empty()
}

/// What `-F +srcline` puts below a frame.
pub struct SourceLine<'a> {
    /// The file and the line in it, if perf found them.
    pub place: Option<(&'a str, u32)>,
    pub is_inlined: bool,
}

impl<'a> SourceLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let text = without_extras(
            line.strip_prefix("  ")
                .filter(|text| !text.starts_with(' '))?,
        );
        let inlined = text.strip_suffix(" (inlined)");
        let text = inlined.unwrap_or(text);
        let place = match text
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
        {
            Some((_, offset)) if is_hex(offset) => None,
            _ => {
                let (file, number) = text.rsplit_once(':')?;
                Some((file, number.parse().ok()?)).filter(|&(_, number)| number != 0)
            }
        };
        Some(Self {
            place,
            is_inlined: inlined.is_some(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct FrameLine<'a> {
    pub address: u64,
    /// Without its offset. Empty if not printed, as is `object`.
    pub symbol: &'a str,
    pub object: &'a str,
}

impl<'a> FrameLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (address, rest) = line.split_once(' ').unwrap_or((line, ""));
        let address = u64::from_str_radix(address, 16).ok()?;
        let (symbol, object) = split_object(rest.trim_ascii_start());
        let is_offset =
            |(_, digits): &(&str, &str)| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let symbol = symbol
            .rsplit_once("+0x")
            .filter(is_offset)
            .map_or(symbol, |(name, _)| name);
        Some(Self {
            address,
            symbol,
            object,
        })
    }
}

/// The object is in the last balanced parentheses, if a space comes before them.
fn split_object(text: &str) -> (&str, &str) {
    let mut depth = 0;
    for (at, byte) in text
        .bytes()
        .enumerate()
        .rev()
        .filter(|_| text.ends_with(')'))
    {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        if depth == 0 {
            let is_apart = at == 0 || text[..at].ends_with(' ');
            return if is_apart {
                (text[..at].trim_ascii_end(), &text[at + 1..text.len() - 1])
            } else {
                (text, "")
            };
        }
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_keep_their_parentheses() {
        for (line, symbol, object) in [
            (
                "\t 4f f<void (int)>::g(int)+0x1c (/a (deleted))",
                "f<void (int)>::g(int)",
                "/a (deleted)",
            ),
            (
                "4f (anonymous namespace)::run (/a)",
                "(anonymous namespace)::run",
                "/a",
            ),
            ("4f operator+(int)", "operator+(int)", ""),
            ("4f (/a)", "", "/a"),
        ] {
            assert_eq!(
                FrameLine::parse(line),
                Some(FrameLine {
                    address: 0x4f,
                    symbol,
                    object
                })
            );
        }
    }
}
