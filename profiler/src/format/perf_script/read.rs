//! Reading the text of `perf script`.

use std::io::BufRead;

use anyhow::Result;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{
    FIELDS, INLINED, UNKNOWN,
    line::{FrameLine, Heading, RECORD},
};
use crate::{
    error::failure,
    format::{Import, MAX_DEPTH, bounded_stack, budget::Budget, kind_of_path, text, unnamed_line},
    profile::{
        CodeKind, Event, EventId, Frame, FrameId, LabelValue, Labels, LabelsId, Line, Object,
        Profile, Rate, Sample, StackId, label,
    },
    terminal::grouped,
};

const KERNEL_START: u64 = 0xffff_0000_0000_0000;
/// Past this many lines of frames, a stack is taken for one that will never end.
const MAX_FRAME_LINES: u64 = 1_000_000;

/// Whether `head` has a heading that no folded stack would be taken for.
pub fn begins(head: &str) -> bool {
    let lines = || {
        head.split(['\n', '\r'])
            .map(str::trim_ascii_end)
            .filter(|line| !line.is_empty())
            .chain([""])
    };
    head.starts_with("# ========")
        || lines().zip(lines().skip(1)).any(|(line, next)| {
            Heading::parse(line).is_some_and(|heading| {
                let is_frame =
                    next.starts_with(['\t', ' ']) || heading.event.is_some() && next.ends_with(')');
                heading.time_ns.is_some() && heading.event.is_some()
                    || is_frame && FrameLine::parse(next).is_some()
            })
        })
}

pub fn read(input: impl BufRead, budget: &Budget) -> Result<Import> {
    let mut reader = Reader::default();
    text::for_each_line(input, budget, |number, line| {
        reader.line(number, line);
        if reader.frame_lines > MAX_FRAME_LINES {
            let limit = grouped(MAX_FRAME_LINES);
            return Err(failure(
                format!("the stack at line {number} has more frames than the limit of {limit}"),
                "cut the stacks with `perf script --max-stack N`",
            ));
        }
        Ok(())
    })?;
    if let Some((number, line)) = reader.unfinished.take() {
        reader.skipped.add(number, &line);
    } else {
        reader.end_sample();
    }
    let Reader {
        mut profile,
        skipped,
        ..
    } = reader;
    let warnings = Vec::from_iter(skipped.verdict(true, "part of a sample")?);
    let times = || profile.samples.iter().filter_map(|sample| sample.time_ns);
    if let Some((first, last)) = times().min().zip(times().max()) {
        profile.about.duration_ns = last - first;
    }
    Ok(Import { profile, warnings })
}

#[derive(Clone, Copy)]
struct Known {
    frame: FrameId,
    address: u64,
    is_inlined: bool,
}

/// A sample whose heading has been read.
struct Open {
    event: Option<EventId>,
    /// Until a frame shows that it is one, a heading without a time may be any line of prose.
    doubt: Option<(u64, String, Event)>,
    labels: LabelsId,
    value: i64,
    time_ns: Option<u64>,
    /// The frame on the heading's own line.
    only_frame: Option<FrameId>,
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    /// Most lines are repeats, so this spares most of the parsing.
    known: FxHashMap<Box<str>, Known>,
    open: Option<Open>,
    /// Of the open sample, up to the first that is too deep to keep.
    frames: Vec<FrameId>,
    frame_lines: u64,
    /// Samples without a time are summed as they come. This has the position of each sum.
    sums: FxHashMap<(EventId, StackId, LabelsId), usize>,
    /// The address of the last of `frames`, if it was inlined.
    inlined_at: Option<u64>,
    has_objects: bool,
    /// The last line, if it lacks the object that other frames have. The file was cut there, unless
    /// more follows.
    unfinished: Option<(u64, String)>,
    skipped: text::Skipped,
}

impl Reader {
    fn line(&mut self, number: u64, line: &str) {
        self.unfinished = None;
        if line.is_empty() {
            // Some files have an empty line between a heading and its frames, or after every line.
            return;
        }
        if let Some(&known) = self.known.get(line).filter(|_| self.open.is_some()) {
            return self.push(known);
        }
        let heading = Heading::parse(line)
            .filter(|heading| !line.starts_with('\t') || heading.time_ns.is_some());
        let heading = heading.filter(|heading| !line.starts_with('#') || heading.time_ns.is_some());
        let is_sure = heading
            .as_ref()
            .is_some_and(|heading| heading.event.is_some() || heading.time_ns.is_some());
        let may_be_frame = self.open.is_some()
            && !is_sure
            && (line.starts_with(['\t', ' ']) || line.ends_with(')'));
        if let Some(frame) = FrameLine::parse(line).filter(|_| may_be_frame) {
            self.has_objects |= !frame.object.is_empty();
            if self.has_objects && frame.object.is_empty() {
                self.unfinished = Some((number, line.to_owned()));
            }
            if self.frames.len() > MAX_DEPTH {
                self.frame_lines += 1;
                return;
            }
            let known = self.frame(&frame);
            self.known.insert(line.into(), known);
            self.push(known);
        } else if let Some(heading) = heading {
            self.end_sample();
            self.begin_sample(number, line, &heading);
        } else if let Some(comment) = line.strip_prefix('#') {
            self.comment(comment);
        } else {
            // Frames that follow a heading we cannot read must not join the sample before it.
            if !line.starts_with(['\t', ' ']) {
                self.end_sample();
            }
            self.skipped.add(number, line);
        }
    }

    fn comment(&mut self, comment: &str) {
        let about = &mut self.profile.about;
        match comment
            .split_once(" : ")
            .map(|(key, value)| (key.trim(), value.trim().to_owned()))
        {
            Some(("hostname", host)) => about.host = host,
            Some(("os release", release)) => about.kernel_release = release,
            Some(("cmdline", line)) => about.command_line = line,
            _ => {}
        }
    }

    fn begin_sample(&mut self, number: u64, line: &str, heading: &Heading) {
        if let Some(record) = heading.rest.strip_prefix(RECORD) {
            let lost = record
                .strip_prefix("LOST lost ")
                .and_then(|count| count.parse().ok());
            self.skipped.understand(1);
            return self
                .profile
                .about
                .count_loss("lost_by_perf", lost.unwrap_or(0));
        }
        let (fields, frame) = heading.fields_and_frame();
        let only_frame = frame.map(|frame| self.frame(&frame).frame);
        let profile = &mut self.profile;
        let mut others = Vec::from_iter(
            heading
                .cpu
                .map(|cpu| (profile.text(label::CPU), LabelValue::Number(cpu.into()))),
        );
        if !fields.is_empty() {
            others.push((profile.text(FIELDS), LabelValue::Text(profile.text(fields))));
        }
        let labels = Labels {
            comm: profile.text(heading.comm),
            pid: heading.pid,
            tid: heading.tid,
            others,
        };

        let name = heading.event.unwrap_or("samples");
        let is_timed = heading.period.is_some()
            && ["cpu-clock", "task-clock"]
                .iter()
                .any(|clock| name.starts_with(clock));
        let event = Event {
            name: name.into(),
            unit: if is_timed { "nanoseconds" } else { "count" }.into(),
            rate: Rate::Unknown,
        };
        let id = match heading.time_ns {
            Some(_) => Some(profile.events.intern(event.clone())),
            None => profile
                .events
                .find(&event)
                .filter(|_| heading.event.is_some()),
        };
        self.open = Some(Open {
            event: id,
            doubt: id.is_none().then(|| (number, line.to_owned(), event)),
            labels: profile.labels.intern(labels),
            value: heading.period.unwrap_or(1),
            time_ns: heading.time_ns,
            only_frame,
        });
    }

    fn end_sample(&mut self) {
        let Some(mut open) = self.open.take() else {
            return;
        };
        if self.frames.is_empty() {
            self.frames.extend(open.only_frame);
        }
        match open.doubt {
            Some((number, line, _)) if self.frames.is_empty() => self.skipped.add(number, &line),
            Some((.., event)) => open.event = Some(self.profile.events.intern(event)),
            None => {}
        }
        if let Open {
            event: Some(event),
            labels,
            value,
            time_ns,
            ..
        } = open
        {
            let stack = bounded_stack(&mut self.profile, &self.frames, 1);
            self.add(Sample {
                event,
                stack,
                labels,
                count: 1,
                value,
                time_ns,
            });
            self.skipped.understand(1 + self.frames.len() as u64);
        }
        self.frames.clear();
        (self.inlined_at, self.frame_lines) = (None, 0);
    }

    fn add(&mut self, sample: Sample) {
        let samples = &mut self.profile.samples;
        let key = (sample.event, sample.stack, sample.labels);
        let position = match sample.time_ns {
            Some(_) => samples.len(),
            None => *self.sums.entry(key).or_insert(samples.len()),
        };
        match samples.get_mut(position) {
            Some(sum) => {
                sum.count += 1;
                sum.value = sum.value.saturating_add(sample.value);
            }
            None => samples.push(sample),
        }
    }

    /// Inlined functions have lines of their own, before that of the function that holds them.
    fn push(&mut self, known: Known) {
        const MAX_INLINED: usize = 256;
        self.frame_lines += 1;
        if self.frames.len() > MAX_DEPTH {
            return;
        }
        let frames = &mut self.profile.frames;
        match self.frames.last_mut() {
            Some(last)
                if self.inlined_at == Some(known.address)
                    && frames[*last].lines.len() < MAX_INLINED =>
            {
                let mut joined = frames[known.frame].clone();
                joined.lines.insert_from_slice(0, &frames[*last].lines);
                *last = frames.intern(joined);
            }
            _ => self.frames.push(known.frame),
        }
        self.inlined_at = known.is_inlined.then_some(known.address);
    }

    fn frame(&mut self, line: &FrameLine) -> Known {
        let profile = &mut self.profile;
        let is_inlined = line.object == INLINED;
        let path = Some(line.object).filter(|path| !["", UNKNOWN, INLINED].contains(path));
        let in_kernel = line.address >= KERNEL_START;
        let object = path
            .or(in_kernel.then_some("[kernel.kallsyms]"))
            .map(|path| {
                let kind = if in_kernel {
                    CodeKind::Kernel
                } else {
                    kind_of_path(path)
                };
                profile.objects.intern(Object {
                    path: path.into(),
                    build_id: String::new(),
                    kind,
                })
            });
        let function = match (line.symbol, object) {
            ("" | UNKNOWN, None) => unnamed_line(profile, UNKNOWN),
            ("" | UNKNOWN, Some(object)) => {
                let stand_in = format!("{}+{:#x}", profile.objects[object].name(), line.address);
                unnamed_line(profile, &stand_in)
            }
            // perf demangles every other kind of name itself.
            (name, _) if name.starts_with("_R") => Line {
                function: profile.function(&format!("{:#}", rustc_demangle::demangle(name)), ""),
                number: 0,
            },
            (name, _) => Line {
                function: profile.function(name, ""),
                number: 0,
            },
        };
        let frame = profile.frames.intern(Frame {
            object,
            offset: line.address,
            lines: smallvec![function],
        });
        Known {
            frame,
            address: line.address,
            is_inlined,
        }
    }
}
