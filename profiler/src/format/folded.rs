//! Folded stacks: a line for each stack, `root;...;leaf WEIGHT`.

use std::io::{self, BufRead, Write};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Import, bounded_stack, text};
use crate::{
    profile::{
        CodeKind, Event, EventId, Frame, FrameId, Labels, Line, Object, Profile, Rate, Sample,
        StackId,
    },
    terminal::{grouped, printable},
};

const KERNEL_MARK: &str = "_[k]";
const JIT_MARK: &str = "_[j]";
const MAX_DECIMALS: usize = 6;
/// In nanoseconds, the shortest at which a clock can be sampled.
const SHORTEST_PERIOD: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// In the event's unit.
    Value,
    Samples,
}

pub fn write(
    profile: &Profile,
    event: EventId,
    weight: Weight,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut sums: FxHashMap<_, i128> = FxHashMap::default();
    for sample in profile
        .samples
        .iter()
        .filter(|sample| sample.event == event)
    {
        *sums
            .entry((profile.labels[sample.labels].comm, sample.stack))
            .or_default() += match weight {
            Weight::Value => i128::from(sample.value),
            Weight::Samples => i128::from(sample.count),
        };
    }
    let frames: Vec<_> = profile
        .frames
        .iter()
        .map(|(_, frame)| frame_text(profile, frame))
        .collect();
    let mut lines: Vec<_> = (sums.into_iter())
        .map(|((comm, stack), sum)| {
            let comm = field(&profile.texts[comm]);
            let mut fields = Vec::from_iter((!comm.is_empty()).then_some(comm.as_str()));
            fields.extend(
                profile.stacks[stack]
                    .iter()
                    .rev()
                    .map(|frame| frames[frame.index()].as_str()),
            );
            (fields.join(";"), sum)
        })
        .collect();
    lines.sort_unstable();
    for same in lines.chunk_by(|a, b| a.0 == b.0) {
        let stack = if same[0].0.is_empty() {
            "[unknown]"
        } else {
            &same[0].0
        };
        let sum: i128 = same.iter().map(|(_, sum)| sum).sum();
        if sum != 0 {
            writeln!(out, "{stack} {sum}")?;
        }
    }
    Ok(())
}

/// The format has no quoting, so a name must not hold its separators.
fn field(name: &str) -> String {
    printable(name).replace(';', ":")
}

fn frame_text(profile: &Profile, frame: &Frame) -> String {
    let in_kernel = frame
        .object
        .is_some_and(|object| profile.objects[object].kind == CodeKind::Kernel);
    let names = frame.lines.iter().rev().map(|line| {
        let name = field(profile.function_name(line.function));
        if in_kernel && !name.ends_with(KERNEL_MARK) {
            name + KERNEL_MARK
        } else {
            name
        }
    });
    names.collect::<Vec<_>>().join(";")
}

/// A weight as it was written: `digits` times ten to the power of minus `decimals`.
#[derive(Clone, Copy)]
struct Decimal {
    digits: i64,
    decimals: u32,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if fraction.is_empty() {
            return whole.parse().ok().map(|digits| Self {
                digits,
                decimals: 0,
            });
        }
        fraction
            .bytes()
            .all(|byte| byte.is_ascii_digit())
            .then_some(())?;
        let fraction = fraction[..fraction.len().min(MAX_DECIMALS)].trim_end_matches('0');
        Some(Self {
            digits: format!("{whole}{fraction}").parse().ok()?,
            decimals: fraction.len() as u32,
        })
    }

    fn rounded(self) -> u64 {
        let one = 10u64.pow(self.decimals);
        (self.digits.unsigned_abs() + one / 2) / one
    }
}

/// Splits `text` into what comes before its last word, and that word as a weight.
fn split_weight(text: &str) -> Option<(&str, Decimal)> {
    let (stack, weight) = text.rsplit_once([' ', '\t'])?;
    Some((stack.trim_ascii_end(), Decimal::parse(weight)?))
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    frames: FxHashMap<Box<str>, FrameId>,
    scratch: Vec<FrameId>,
}

impl Reader {
    fn stack(&mut self, text: &str, weight: Decimal) -> StackId {
        self.scratch.clear();
        for name in text.rsplit(';').filter(|name| !name.is_empty()) {
            let frame = self
                .frames
                .get(name)
                .copied()
                .unwrap_or_else(|| self.new_frame(name));
            self.scratch.push(frame);
        }
        bounded_stack(&mut self.profile, &self.scratch, weight.rounded())
    }

    fn new_frame(&mut self, name: &str) -> FrameId {
        let marks = [
            (KERNEL_MARK, "[kernel.kallsyms]", CodeKind::Kernel),
            (JIT_MARK, "[jit]", CodeKind::Jit),
        ];
        let object =
            marks
                .iter()
                .find(|(mark, ..)| name.ends_with(mark))
                .map(|&(_, path, kind)| {
                    self.profile.objects.intern(Object {
                        path: path.into(),
                        build_id: String::new(),
                        kind,
                    })
                });
        let lines = smallvec![Line {
            function: self.profile.function(name, ""),
            number: 0
        }];
        let frame = self.profile.frames.intern(Frame {
            object,
            offset: 0,
            lines,
        });
        self.frames.insert(name.into(), frame);
        frame
    }

    fn event(&mut self, name: &str) -> EventId {
        self.profile.events.intern(Event {
            name: name.into(),
            unit: "count".into(),
            rate: Rate::Unknown,
        })
    }
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

pub fn read(input: impl BufRead) -> Result<Import> {
    let mut reader = Reader::default();
    let mut skipped = text::Skipped::default();
    let mut rows = Vec::new();
    // A difference has two weights on every line. Such lines wait until one shows that it is none.
    let mut undecided = Some(Vec::new());
    text::for_each_line(input, |number, line| {
        let line = line.trim_ascii_start();
        if line.is_empty() || line == "#" || line.starts_with("# ") {
            return;
        }
        let Some((stack, weight)) = split_weight(line) else {
            return skipped.add(number, line);
        };
        if let Some(waiting) = undecided.as_mut().filter(|_| split_weight(stack).is_some()) {
            return waiting.push((stack.to_owned(), weight));
        }
        for (stack, weight) in undecided.take().unwrap_or_default() {
            rows.push((0, reader.stack(&stack, weight), weight));
        }
        rows.push((0, reader.stack(stack, weight), weight));
    })?;

    let mut warnings = Vec::new();
    let waiting = undecided.unwrap_or_default();
    warnings.extend(skipped.verdict((rows.len() + waiting.len()) as u64, "a folded stack")?);
    let events = if waiting.len() > 1 {
        warnings.push(
            "every line has two weights, which were read as the events `before` and `after`".into(),
        );
        for (text, after) in &waiting {
            let (text, before) = split_weight(text).expect("checked when it was set aside");
            let stack = reader.stack(text, *after);
            rows.extend([(0, stack, *after), (1, stack, before)]);
        }
        vec![reader.event("after"), reader.event("before")]
    } else {
        rows.extend(
            waiting
                .iter()
                .map(|(text, weight)| (0, reader.stack(text, *weight), *weight)),
        );
        vec![reader.event("samples")]
    };

    let decimals = rows
        .iter()
        .map(|(.., weight)| weight.decimals)
        .max()
        .unwrap_or(0);
    if decimals > 0 {
        warnings.push(format!(
            "some weights have fractions, so all were multiplied by {}",
            10u64.pow(decimals)
        ));
    }
    let weights = rows.iter().map(|(.., weight)| weight.rounded());
    if let period @ SHORTEST_PERIOD.. = weights.fold(0, common_divisor)
        && rows.len() > 1
    {
        warnings.push(format!(
            "every weight is a multiple of {}, so they may not count samples, as margins and \
             significance assume; `export --samples` writes counts",
            grouped(period)
        ));
    }
    let mut profile = reader.profile;
    let comm = profile.text("");
    let labels = profile.labels.intern(Labels {
        comm,
        pid: None,
        tid: None,
        others: Vec::new(),
    });
    for (event, stack, weight) in rows.into_iter().filter(|(.., weight)| weight.digits != 0) {
        let value = weight
            .digits
            .checked_mul(10i64.pow(decimals - weight.decimals));
        profile.samples.push(Sample {
            event: events[event],
            stack,
            labels,
            count: weight.rounded().max(1),
            value: value.context("a weight is too large")?,
            time_ns: None,
        });
    }
    profile.combine_samples();
    Ok(Import { profile, warnings })
}
