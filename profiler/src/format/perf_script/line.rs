//! The two kinds of line. Which parts each has depends on perf's version and its `-F`.
//!
//! ```text
//! pool worker 1  4152/4160 [003] 75695.008865:     250000 cycles:u: FIELDS OR ONE FRAME
//!         7fa68b1f2d84 std::function<void (int)>::operator()+0x4 (/usr/lib/libx.so (deleted))
//! ```

use smallvec::SmallVec;

/// perf pads the period to this width, the space before it included, and ids to less.
const PERIOD_WIDTH: usize = 11;
/// The same for an address.
const ADDRESS_WIDTH: usize = 17;
/// What `--show-task-events` and the like print in place of a sample's event.
pub const RECORD: &str = "PERF_RECORD_";
/// A name has at most 15 bytes, so the parts of a heading are among its first words.
const MAX_WORDS: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct Heading<'a> {
    pub comm: &'a str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
    pub time_ns: Option<u64>,
    pub period: Option<i64>,
    pub event: Option<&'a str>,
    pub rest: &'a str,
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    end: usize,
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn time_ns(word: &str) -> Option<u64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10u64.pow(9u32.checked_sub(u32::try_from(fraction.len()).ok()?)?);
    (is_digits(seconds) && is_digits(fraction)).then_some(())?;
    seconds
        .parse::<u64>()
        .ok()?
        .checked_mul(1_000_000_000)?
        .checked_add(fraction.parse::<u64>().ok()? * scale)
}

fn cpu(word: &str) -> Option<u32> {
    word.strip_prefix('[')?
        .strip_suffix(']')
        .filter(|digits| digits.len() >= 3)?
        .parse()
        .ok()
}

/// A lone id is the thread's or the process's, and nothing says which.
fn ids(word: &str) -> Option<(Option<u32>, Option<u32>)> {
    let id = |text: &str| {
        if text == "-1" {
            Some(None)
        } else {
            text.parse().ok().map(Some)
        }
    };
    let (pid, tid) = word.split_once('/').unwrap_or((word, word));
    Some((id(pid)?, id(tid)?))
}

impl<'a> Heading<'a> {
    /// Names may hold spaces, digits and brackets, so this works outward from the time or event.
    pub fn parse(line: &'a str) -> Option<Self> {
        let words: SmallVec<[Word; MAX_WORDS]> = (line.split_ascii_whitespace().take(MAX_WORDS))
            .map(|text| Word {
                text,
                end: text.as_ptr().addr() - line.as_ptr().addr() + text.len(),
            })
            .collect();
        let mut heading = Self::default();
        let is_place = |word: Word| ids(word.text).is_some() || cpu(word.text).is_some();
        let (mut before, mut after) =
            if let Some(at) = words.iter().position(|word| time_ns(word.text).is_some()) {
                heading.time_ns = time_ns(words[at].text);
                (at, at + 1)
            } else if let Some(at) = (1..words.len())
                .find(|&at| words[at].text.ends_with(':') && is_place(words[at - 1]))
            {
                let has_period =
                    at >= 2 && is_place(words[at - 2]) && is_digits(words[at - 1].text) && {
                        !is_digits(words[at - 2].text)
                            || words[at - 1].end - words[at - 2].end >= PERIOD_WIDTH
                    };
                (at - usize::from(has_period), at - usize::from(has_period))
            } else {
                let last = *words.last().filter(|last| last.end == line.len())?;
                let start = words.iter().rev().nth(1).map_or(0, |word| word.end + 1);
                let is_period = is_digits(last.text) && last.end - start >= PERIOD_WIDTH - 1;
                let at = words.len() - usize::from(is_period);
                is_place(last).then_some((at, at))?
            };

        // The letters of `-F +misc`, for the mode that the CPU was in.
        if let [.., place, misc] = words[..before]
            && is_place(place)
            && misc.text.chars().all(|letter| "KUHGgMESp".contains(letter))
        {
            before -= 1;
        }
        if let Some(number) = words[..before].last().and_then(|word| cpu(word.text)) {
            (heading.cpu, before) = (Some(number), before - 1);
        }
        if let Some(found) = words[..before].last().and_then(|word| ids(word.text)) {
            ((heading.pid, heading.tid), before) = (found, before - 1);
        }
        heading.comm = words[..before]
            .last()
            .map_or("", |word| line[..word.end].trim_ascii_start());

        let is_event = |at: usize| {
            (words.get(at))
                .is_some_and(|word| word.text.ends_with(':') && !word.text.starts_with(RECORD))
        };
        if let Some(period) = words
            .get(after)
            .filter(|_| is_event(after + 1) || after + 1 == words.len())
        {
            heading.period = period.text.parse().ok();
            after += usize::from(heading.period.is_some());
        }
        if is_event(after) {
            (heading.event, after) = (words[after].text.strip_suffix(':'), after + 1);
        }
        heading.rest = line[words[after - 1].end..].trim_ascii_start();
        Some(heading)
    }

    /// The rest as fields, and the frame that a sample without a stack has after them.
    pub fn fields_and_frame(&self) -> (&'a str, Option<FrameLine<'a>>) {
        let (mut start, mut end) = (0, 0);
        for word in self.rest.split_ascii_whitespace() {
            let at = word.as_ptr().addr() - self.rest.as_ptr().addr();
            if at + word.len() - end >= ADDRESS_WIDTH && u64::from_str_radix(word, 16).is_ok() {
                start = at;
            }
            end = at + word.len();
        }
        let (fields, last) = self.rest.split_at(start);
        let frame = FrameLine::parse(last);
        match frame.filter(|frame| !frame.object.is_empty() || last.contains("+0x")) {
            None => (self.rest, None),
            frame => (fields.trim_ascii_end(), frame),
        }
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
    fn headings_keep_whole_names_whichever_parts_they_have() {
        for (line, comm, tid, period, event) in [
            (
                "pool worker 1  77 [003] 5.000001:   10 cycles:u: ",
                "pool worker 1",
                77,
                Some(10),
                Some("cycles:u"),
            ),
            (
                "[net 0] 7/8 5.000001: cpu-clock:",
                "[net 0]",
                8,
                None,
                Some("cpu-clock"),
            ),
            (
                "kworker/0:1 9 5.5: sched:sched_switch: a=1 b: 2",
                "kworker/0:1",
                9,
                None,
                Some("sched:sched_switch"),
            ),
            (
                "worker 1 19983 cycles:",
                "worker 1",
                19983,
                None,
                Some("cycles"),
            ),
            (
                "java 19983       1000 cycles:",
                "java",
                19983,
                Some(1000),
                Some("cycles"),
            ),
            ("a 1 b: 44 5.25:        999", "a 1 b:", 44, Some(999), None),
            ("dd 44 [001]", "dd", 44, None, None),
            ("dd    44     250000", "dd", 44, Some(250_000), None),
            (
                "worker 1  5819 U      5.25: cycles:",
                "worker 1",
                5819,
                None,
                Some("cycles"),
            ),
            (
                "dd 44 5.25: PERF_RECORD_COMM: dd:44/44",
                "dd",
                44,
                None,
                None,
            ),
        ] {
            let heading = Heading::parse(line).unwrap();
            assert_eq!(
                (heading.comm, heading.tid, heading.period, heading.event),
                (comm, Some(tid), period, event)
            );
        }
    }

    #[test]
    fn the_frame_of_a_heading_comes_after_a_data_address() {
        let line =
            "a 1 5.5: page-faults:     7fd8a7 table+0x0 (/a)     7fd8a7179a37 start+0x1 (/b)";
        let (fields, frame) = Heading::parse(line).unwrap().fields_and_frame();
        assert_eq!(
            (fields, frame.unwrap().symbol),
            ("7fd8a7 table+0x0 (/a)", "start")
        );
    }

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
