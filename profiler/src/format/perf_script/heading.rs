//! The first line of a sample. Which parts it has depends on perf's version and its `-F`.
//!
//! ```text
//! pool worker 1  4152/4160 [003] 75695.008865:     250000 cycles:u: FIELDS, THEN PERHAPS A FRAME
//! ```
//!
//! Several parts are bare numbers. Only the widths that perf pads them to tell them apart.

use smallvec::SmallVec;

use super::line::{FrameLine, Word, is_digits, starts_extras, without_extras, words};

/// With the space before it. Ids are padded to less.
const PERIOD_WIDTH: usize = 11;
/// Likewise. A narrower number is the end of a name, such as `worker 1`.
const ID_WIDTH: usize = 6;
const TIME_WIDTH: usize = 14;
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
    /// With the spaces before it.
    pub rest: &'a str,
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

/// The letters of `-F +misc`, for the mode that the CPU was in.
fn is_mode(word: Word) -> bool {
    let flags = word.text.strip_prefix(['K', 'U', 'H', 'G', 'g']);
    flags
        .unwrap_or(word.text)
        .chars()
        .all(|flag| "MESp".contains(flag))
}

fn is_place(word: Word) -> bool {
    ids(word.text).is_some() || cpu(word.text).is_some()
}

/// Either half of `-F +tod`: `2026-01-31 12:01:44.311980`.
fn is_time_of_day(word: &Word) -> bool {
    match word.text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] | [_, _, b':', _, _, b':', _, _, b'.', ..] => {
            word.text.split(['-', ':', '.']).all(is_digits)
        }
        _ => false,
    }
}

/// For a heading without a time: where one would stand among `words`.
fn place_of_time(words: &[Word]) -> Option<usize> {
    let ends_in_place = |words: &[Word]| match *words {
        [.., place, mode] if is_mode(mode) => is_place(place),
        [.., last] => is_place(last),
        [] => false,
    };
    let is_event = |at: &usize| words[*at].text.ends_with(':') && ends_in_place(&words[..*at]);
    let end = (1..words.len()).find(is_event).unwrap_or(words.len());
    let (last, before) = words[..end].split_last()?;
    // After a CPU or a pair of ids, a number is no id.
    let follows_ids = before
        .last()
        .is_some_and(|&word| is_place(word) && !is_digits(word.text));
    let is_period = is_digits(last.text) && (last.width >= PERIOD_WIDTH || follows_ids);
    (is_period || ends_in_place(&words[..end])).then_some(end - usize::from(is_period))
}

impl<'a> Heading<'a> {
    /// Names may hold spaces, digits and brackets, so this works outward from the time or event.
    pub fn parse(line: &'a str) -> Option<Self> {
        // The first word can be a name, which is padded like an address.
        let mut all = words(line).take(MAX_WORDS);
        let all = all
            .next()
            .into_iter()
            .chain(all.take_while(|word| !word.is_address()));
        let words: SmallVec<[Word; MAX_WORDS]> = all.filter(|word| !is_time_of_day(word)).collect();
        let mut heading = Self::default();
        let (mut before, mut after) =
            match words.iter().position(|word| time_ns(word.text).is_some()) {
                Some(at) => {
                    heading.time_ns = time_ns(words[at].text);
                    (at, at + 1)
                }
                None => place_of_time(&words).map(|at| (at, at))?,
            };

        if words[..before].last().is_some_and(|&word| is_mode(word)) {
            before -= 1;
        }
        if let Some(number) = words[..before].last().and_then(|word| cpu(word.text)) {
            (heading.cpu, before) = (Some(number), before - 1);
        }
        let has_perfs_widths = words[before..].iter().any(|word| match time_ns(word.text) {
            Some(_) => word.width >= TIME_WIDTH,
            None => is_digits(word.text) && word.width >= PERIOD_WIDTH,
        });
        let is_of_name = |word: &Word| {
            let follows_space = line[..word.end - word.text.len()].ends_with(' ');
            has_perfs_widths
                && before > 1
                && follows_space
                && word.width < ID_WIDTH
                && is_digits(word.text)
        };
        if let Some(found) = words[..before]
            .last()
            .filter(|word| !is_of_name(word))
            .and_then(|word| ids(word.text))
        {
            ((heading.pid, heading.tid), before) = (found, before - 1);
        }
        heading.comm = words[..before]
            .last()
            .map_or("", |word| line[..word.end].trim_ascii_start());

        let is_event = |at: usize| {
            (words.get(at))
                .is_some_and(|word| word.text.ends_with(':') && !word.text.starts_with(RECORD))
        };
        if let Some(period) = words.get(after).filter(|word| {
            word.width >= PERIOD_WIDTH || is_event(after + 1) || after + 1 == words.len()
        }) {
            heading.period = period.text.parse().ok();
            after += usize::from(heading.period.is_some());
        }
        if is_event(after) {
            (heading.event, after) = (words[after].text.strip_suffix(':'), after + 1);
        }
        let end = words[after.checked_sub(1)?].end;
        let dates = self::words(&line[end..]).take_while(is_time_of_day);
        heading.rest = &line[end + dates.last().map_or(0, |word| word.end)..];
        Some(heading)
    }

    /// The rest as fields, and the frame that a sample without a stack has after them.
    pub fn fields_and_frame(&self) -> (&'a str, Option<FrameLine<'a>>) {
        // A data address or a weight comes before the frame, and looks like it.
        let mut start = None;
        for word in words(self.rest) {
            if start.is_some() && starts_extras(word.text) {
                break;
            }
            if word.is_address() {
                start = Some(word.end - word.text.len());
            }
        }
        let (fields, last) = self.rest.split_at(start.unwrap_or(0));
        let is_sure =
            |frame: &FrameLine| start.is_some() || !frame.object.is_empty() || last.contains("+0x");
        match FrameLine::parse(without_extras(last)).filter(is_sure) {
            None => (self.rest.trim_ascii(), None),
            frame => (fields.trim_ascii(), frame),
        }
    }

    /// Whether the line holds a whole sample, as it does without `perf record -g`.
    pub fn is_flat(&self) -> bool {
        words(self.rest).any(|word| word.is_address())
    }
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
            (
                "a 1 b:    44 5.25:        999",
                "a 1 b:",
                44,
                Some(999),
                None,
            ),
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
    fn branch_records_are_no_part_of_the_frame() {
        for extras in [
            " 0x4b/0x33/P/-/-/1  0x4c/0x34/M/X/A/12/COND",
            " f+0x1(/b)/g+0x0(/b)/-/-/-/0",
            " \t IPC: 0.50 (1/2)",
        ] {
            let line = format!("a 1 5.5: cycles:            401135 f+0x1 (/b){extras}");
            let (fields, frame) = Heading::parse(&line).unwrap().fields_and_frame();
            let FrameLine { symbol, object, .. } = frame.unwrap();
            assert_eq!((fields, symbol, object), ("", "f", "/b"));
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
}
