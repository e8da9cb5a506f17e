//! From a batch of raw samples to a named profile.

use std::{fs, sync::Arc, time::Duration};

use profiler_common::{frame::MAX_KERNEL_FRAMES, step::End};
use rustc_hash::FxHashMap;

use super::{edits::Edits, origin, state::States};
use crate::{
    capture::{Arrival, Batch, Feed, Labeller, Probe, RawSample, Target, UserStack},
    process::Code,
    profile::{
        About, Event, FrameId, LabelValue, Labels, LabelsId, Profile, Sample, StackId, TRUNCATED,
        label,
    },
    runtime::{self, Reach},
    symbols::{Namer, Sources},
};

/// Functions that run a BPF program for an event. They and their callees are ours, not the sample's.
const DISPATCHERS: [&str; 7] = [
    "bpf_trace_run",
    "__bpf_trace_",
    "trace_call_bpf",
    "perf_trace_run_bpf_submit",
    "__traceiter_",
    "bpf_trampoline_",
    "bpf_get_stack",
];

/// How often a JIT is checked for having reused an address.
const JIT_POLL: Duration = Duration::from_millis(50);

/// What a [`Slicer`] is made from. Unlike that, it can be sent to another thread.
pub struct Recipe {
    /// Each with the position of its probe's labeller.
    events: Vec<(Event, usize)>,
    labellers: Vec<Option<Labeller>>,
    middlemen: Vec<&'static [&'static str]>,
    /// What all its profiles have in common.
    about: About,
    sources: Sources,
    reach: Reach,
    pub(super) jit_poll: Duration,
}

pub struct Slicer {
    recipe: Recipe,
    namer: Namer,
    /// A kernel stack this long may have been cut.
    max_kernel_frames: usize,
    has_seen_jit: bool,
    edits: Edits,
}

/// The named frames of one batch.
#[derive(Default)]
struct Frames {
    user: FxHashMap<(*const Code, u64), FrameId>,
    kernel: FxHashMap<u64, FrameId>,
}

impl Recipe {
    /// Also gives a command that is to be launched the settings that its runtime needs.
    pub fn new(target: &mut Target, probes: &[&mut dyn Probe], sources: Sources) -> Self {
        if let Some(command) = target
            .command
            .as_mut()
            .filter(|_| target.runtime_hints && target.scope.follows_command)
        {
            runtime::add_hints(&mut command.environment);
        }
        let reach = match (target.runtime_hints, target.scope.is_machine_wide()) {
            (false, _) => Reach::Nobody,
            (true, false) => Reach::Everybody,
            (true, true) => Reach::Prepared,
        };
        let numbered = probes.iter().enumerate();
        let events = numbered
            .flat_map(|(n, probe)| probe.events().into_iter().map(move |event| (event, n)))
            .collect();
        Self {
            events,
            labellers: probes.iter().map(|probe| probe.labeller()).collect(),
            middlemen: probes.iter().map(|probe| probe.middlemen()).collect(),
            about: origin::about(target),
            sources,
            reach,
            jit_poll: JIT_POLL,
        }
    }
}

impl Slicer {
    pub fn new(recipe: Recipe) -> Self {
        let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack").ok();
        let limit = limit
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(MAX_KERNEL_FRAMES);
        let mut namer = Namer::new(recipe.sources.clone());
        namer.set_reach(recipe.reach);
        namer.warm_up();
        Self {
            recipe,
            namer,
            max_kernel_frames: limit.min(MAX_KERNEL_FRAMES),
            has_seen_jit: false,
            edits: Edits::default(),
        }
    }

    /// Waits for the next batch, and meanwhile gets ready to name it. `None` after the last.
    pub fn next_batch(&mut self, feed: &mut Feed) -> Option<Batch> {
        loop {
            match feed.wait(if self.has_seen_jit {
                self.recipe.jit_poll
            } else {
                Duration::MAX
            })? {
                Arrival::Batch(batch) => return Some(batch),
                Arrival::Code(code) => {
                    self.has_seen_jit |= matches!(*code, Code::Anonymous { .. });
                    self.namer.watch(&code);
                }
                Arrival::Farewell(farewell) => self.namer.take_leave(farewell),
                Arrival::Nothing if self.namer.code_was_replaced() => feed.ask_for_batch(),
                Arrival::Nothing => {}
            }
        }
    }

    /// Unless some had no time, the profile's samples are those of the batch, one for one.
    pub fn slice(&mut self, batch: Batch) -> Profile {
        let mut profile = Profile {
            about: batch.about,
            ..Profile::default()
        };
        profile.about.absorb(&self.recipe.about);
        let events: Vec<_> = self
            .recipe
            .events
            .iter()
            .map(|(event, _)| profile.events.intern(event.clone()))
            .collect();
        let frames = self.name_frames(&mut profile, &batch.samples);
        self.edits.note(&batch.samples, &mut profile.about);
        let (mut stacks, mut states) = (FxHashMap::default(), States::default());
        for sample in &batch.samples {
            let Some(&event) = events.get(sample.key.event as usize) else {
                continue;
            };
            let (_, probe) = self.recipe.events[sample.key.event as usize];
            let (stack, cut) = *stacks
                .entry((sample.key.kernel_stack, sample.key.user_stack, probe))
                .or_insert_with(|| self.stack(&mut profile, sample, &frames));
            if let Some(cause) = cut {
                profile.about.count_loss(cause, sample.count);
            }
            if sample
                .kernel
                .as_ref()
                .is_some_and(|stack| stack.len() >= self.max_kernel_frames)
            {
                profile.about.count_loss("cut_kernel_stack", sample.count);
            }
            if sample.user.as_ref().is_some_and(|stack| stack.lacks_python) {
                profile.about.count_loss("cut_python_frames", sample.count);
            }
            let labels = self.labels(&mut profile, sample);
            let stack = states.mark(&mut profile, stack, labels);
            let (value, time_ns) = (
                sample.weight as i64,
                sample.moment.map(|(time_ns, _)| time_ns),
            );
            profile.samples.push(Sample {
                event,
                stack,
                labels,
                count: sample.count,
                value,
                time_ns,
            });
        }
        profile.combine_samples();
        drop(batch.samples);
        self.namer.forget_unused();
        profile
    }

    /// Names each address once, file by file.
    fn name_frames(&mut self, profile: &mut Profile, samples: &[RawSample]) -> Frames {
        let user: FxHashMap<_, _> = samples
            .iter()
            .filter_map(|s| Some((s.key.user_stack, s.user.as_ref()?)))
            .collect();
        let mut by_code =
            indexmap::IndexMap::<_, (_, Vec<u64>), rustc_hash::FxBuildHasher>::default();
        for (code, offset) in user.values().flat_map(|stack| &stack.frames) {
            by_code
                .entry(Arc::as_ptr(code))
                .or_insert((code, Vec::new()))
                .1
                .push(*offset);
        }
        let mut frames = Frames::default();
        for (pointer, (code, mut offsets)) in by_code {
            offsets.sort_unstable();
            offsets.dedup();
            let named = self.namer.user_frames(profile, code, &offsets);
            frames
                .user
                .extend(offsets.iter().map(|&offset| (pointer, offset)).zip(named));
        }
        let kernel: FxHashMap<_, _> = samples
            .iter()
            .filter_map(|s| Some((s.key.kernel_stack, s.kernel.as_ref()?)))
            .collect();
        let mut addresses: Vec<_> = kernel
            .values()
            .flat_map(|stack| kernel_addresses(stack))
            .collect();
        addresses.sort_unstable();
        addresses.dedup();
        if !addresses.is_empty() {
            let named = self.namer.kernel_frames(profile, &addresses);
            frames.kernel.extend(addresses.into_iter().zip(named));
        }
        frames
    }

    /// Also gives the cause, if its user frames are cut.
    fn stack(
        &self,
        profile: &mut Profile,
        sample: &RawSample,
        named: &Frames,
    ) -> (StackId, Option<&'static str>) {
        let kernel = sample.kernel.as_deref().unwrap_or_default();
        let mut frames: Vec<_> = kernel_addresses(kernel)
            .map(|address| named.kernel[&address])
            .collect();
        frames.drain(..own_frames(profile, &frames));
        if kernel.len() >= self.max_kernel_frames {
            frames.push(profile.bare_frame(TRUNCATED));
        }
        let mut cut = None;
        if let Some(user) = &sample.user {
            let (_, probe) = self.recipe.events[sample.key.event as usize];
            let middlemen = self.recipe.middlemen[probe];
            let all = user.frames.iter();
            let all = all.map(|(code, offset)| named.user[&(Arc::as_ptr(code), *offset)]);
            let mut shown = Vec::from_iter(
                all.skip_while(|&frame| middlemen.contains(&name_of(profile, frame))),
            );
            if !runtime::python::tidy(profile, &mut shown) {
                cut = cause_of_cut(user);
            }
            frames.extend(shown);
            frames.extend(cut.map(|_| profile.bare_frame(TRUNCATED)));
        }
        (profile.stacks.intern(frames.into()), cut)
    }

    fn labels(&mut self, profile: &mut Profile, sample: &RawSample) -> LabelsId {
        let mut others = Vec::new();
        if let Some(cgroup) = &sample.cgroup {
            for (key, value) in [
                (label::CONTAINER, &cgroup.container),
                (label::UNIT, &cgroup.unit),
            ] {
                others.extend(
                    value
                        .iter()
                        .map(|value| (profile.text(key), LabelValue::Text(profile.text(value)))),
                );
            }
        }
        if let Some((_, cpu)) = sample.moment {
            others.push((profile.text(label::CPU), LabelValue::Number(cpu.into())));
        }
        let (_, probe) = self.recipe.events[sample.key.event as usize];
        if let Some(labeller) = &mut self.recipe.labellers[probe] {
            labeller(sample, profile, &mut others);
        }
        let comm = profile.text(&sample.comm());
        profile.labels.intern(Labels {
            comm,
            pid: Some(sample.key.pid),
            tid: Some(sample.key.tid),
            others,
        })
    }
}

/// The leaf as it is, and each caller within its call instruction.
fn kernel_addresses(stack: &[u64]) -> impl Iterator<Item = u64> {
    stack
        .iter()
        .enumerate()
        .map(|(depth, address)| address.wrapping_sub((depth > 0).into()))
}

/// Of the function that holds any inlined ones.
fn name_of(profile: &Profile, frame: FrameId) -> &str {
    let outermost = profile.frames[frame].lines.last();
    outermost.map_or("", |line| profile.function_name(line.function))
}

/// How many frames at the leaf of a kernel stack belong to the act of taking it.
fn own_frames(profile: &Profile, frames: &[FrameId]) -> usize {
    let name = |frame: &FrameId| name_of(profile, *frame);
    let is_dispatcher = |frame: &FrameId| {
        DISPATCHERS
            .iter()
            .any(|prefix| name(frame).starts_with(prefix))
    };
    // The kernel calls a program `bpf_prog_TAG_NAME`, and our entry points are called `on_EVENT`.
    let is_ours = |frame: &FrameId| {
        name(frame)
            .strip_prefix("bpf_prog_")
            .is_some_and(|rest| rest.contains("_on_"))
    };
    if !frames.iter().take(2).any(is_ours) {
        return 0;
    }
    frames
        .iter()
        .take_while(|frame| name(frame).starts_with("bpf_prog_") || is_dispatcher(frame))
        .count()
}

fn cause_of_cut(stack: &UserStack) -> Option<&'static str> {
    Some(match stack.end {
        End::Whole => return None,
        End::TooDeep => "cut_too_deep",
        End::NoUnwindData => "cut_no_unwind_data",
        End::UnsupportedRule => "cut_unsupported_rule",
        End::UnreadableStack => "cut_unreadable_stack",
        End::NotCode => "cut_bad_return_address",
        End::Not64Bit => "cut_32_bit",
        End::RingFull | End::Unfinished => "cut_ring_full",
    })
}
