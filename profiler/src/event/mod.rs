//! Events by name: what `-e` accepts and what this machine has.

pub mod counting;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod generic;
pub mod inventory;
mod modifiers;
mod pmu;
pub mod probe;
mod spec;
mod support;
pub mod tracepoint;

use anyhow::{Context, Result};
use perf_event::{Builder, SampleFlag, events::Raw};

pub use self::{
    spec::{nearest, resolve},
    support::why_unsupported,
    tracepoint::Tracepoint,
};

/// The values of `perf_event_attr.type` that are the same on every machine.
mod kind {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// As the user wrote it, modifiers included, with any glob expanded.
    pub name: String,
    /// In pprof's spelling: `nanoseconds` or `count`.
    pub unit: &'static str,
    pub source: Source,
    /// Whether occurrences in user code count.
    pub user: bool,
    pub kernel: bool,
    /// Why this is not the event that was asked for.
    pub note: Option<String>,
    modifiers: modifiers::Modifiers,
    /// Whether it is one type of core's share of an event that the user named for all.
    is_share: bool,
    /// A uprobe's id as a tracepoint, once it has been defined.
    pub defined_as: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Hardware, cache, raw, software, sysfs and breakpoint events.
    Counter(Counter),
    Tracepoint(Tracepoint),
    Uprobe {
        object: String,
        function: String,
    },
    KernelFunction(String),
}

/// An event that its `perf_event_attr` fully describes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counter {
    kind: u32,
    /// `config` to `config3`. A breakpoint's address and length are the second and third.
    config: [u64; 4],
    /// A breakpoint's `bp_type`.
    access: u32,
    /// The CPUs that have this counter, if not all do.
    cpus: Option<Vec<u32>>,
    /// It belongs to a socket or a device, and cannot follow a task.
    machine_wide: bool,
    /// What one count is worth, and of what: `(2.3e-10, "Joules")`.
    worth: Option<(f64, String)>,
}

impl Counter {
    fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config: [config, 0, 0, 0],
            ..Self::default()
        }
    }

    fn builder(&self) -> Builder<'static> {
        let mut builder = Builder::new(Raw::new(self.config[0]));
        let attributes = builder.attrs_mut();
        attributes.type_ = self.kind;
        attributes.bp_type = self.access;
        attributes.config1 = self.config[1];
        attributes.config2 = self.config[2];
        attributes.config3 = self.config[3];
        builder
    }

    fn is_clock(&self) -> bool {
        self.kind == kind::SOFTWARE && self.config[0] <= 1
    }

    /// Whether it is on the processor's own PMU.
    fn is_processor(&self) -> bool {
        matches!(self.kind, kind::HARDWARE | kind::CACHE | kind::RAW)
    }
}

/// The events that `specs` name, each checked to be one that this machine can sample.
///
/// With no `specs` that is cpu-clock, which also stands in for `cycles` where there is no PMU.
pub fn parse(specs: &[String]) -> Result<Vec<Event>> {
    if specs.is_empty() {
        return resolve(&["cpu-clock".to_owned()]);
    }
    let checked = resolve(specs)?.into_iter().map(support::for_sampling);
    Ok(distinct(checked.collect::<Result<Vec<_>>>()?))
}

/// Keeps the first event of each name, and any note.
fn distinct(events: Vec<Event>) -> Vec<Event> {
    let mut by_name = indexmap::IndexMap::new();
    for event in events {
        let note = event.note.clone();
        let kept = by_name.entry(event.name.clone()).or_insert(event);
        kept.note = kept.note.take().or(note);
    }
    by_name.into_values().collect()
}

impl Event {
    fn counter(&self) -> Option<&Counter> {
        match &self.source {
            Source::Counter(counter) => Some(counter),
            _ => None,
        }
    }

    /// Whether it counts nanoseconds: cpu-clock and task-clock.
    pub fn is_clock(&self) -> bool {
        self.counter().is_some_and(Counter::is_clock)
    }

    /// Whether it can be opened on `cpu`. A hybrid processor has a PMU for each type of core, and
    /// one CPU stands for a whole socket's counters.
    pub fn exists_on(&self, cpu: u32) -> bool {
        let cpus = self.counter().and_then(|counter| counter.cpus.as_ref());
        cpus.is_none_or(|cpus| cpus.contains(&cpu))
    }

    /// For one of the events that a plain name stands for on a hybrid processor: that name with its
    /// modifiers, and the type of core.
    pub fn of_core_type(&self) -> Option<(String, &str)> {
        let (core, rest) = self.name.split_once('/').filter(|_| self.is_share)?;
        let (name, letters) = rest.split_once('/')?;
        let colon = if letters.is_empty() { "" } else { ":" };
        Some((format!("{name}{colon}{letters}"), core))
    }

    pub fn is_machine_wide(&self) -> bool {
        self.counter().is_some_and(|counter| counter.machine_wide)
    }

    /// What one count is worth and in which unit, if the kernel says.
    pub fn worth(&self) -> Option<(f64, &str)> {
        let (scale, unit) = self.counter()?.worth.as_ref()?;
        Some((*scale, unit))
    }

    /// The usual name of the generic event that this is, however it was spelled.
    pub fn generic_name(&self) -> Option<&'static str> {
        generic::name_of(self.counter()?)
    }

    /// The same with `:u`, if it is a counter whose levels the user left open.
    fn in_user_code(&self) -> Option<Self> {
        let is_open = self.user && self.kernel && self.counter().is_some();
        let colon = if self.name.ends_with('/') || !self.modifiers.is_empty() {
            ""
        } else {
            ":"
        };
        is_open.then(|| Self {
            name: format!("{}{colon}u", self.name),
            kernel: false,
            modifiers: self.modifiers.with_user(),
            ..self.clone()
        })
    }

    /// The generic event `name` among `others`, counted at the same levels on the same CPUs.
    pub fn partner(&self, name: &str, others: &[Self]) -> Option<usize> {
        let place = |event: &Self| {
            (
                event.user,
                event.kernel,
                event.counter().map(|c| c.cpus.clone()),
            )
        };
        (others.iter())
            .position(|other| other.generic_name() == Some(name) && place(other) == place(self))
    }

    /// A disabled event with what to count set. The caller chooses whom, where and how often.
    pub fn builder(&self) -> Result<Builder<'static>> {
        let mut builder = match &self.source {
            Source::Counter(counter) => counter.builder(),
            Source::Tracepoint(tracepoint) => {
                Counter::new(kind::TRACEPOINT, tracepoint.id).builder()
            }
            Source::Uprobe { .. } => {
                let id = self.defined_as.context("the uprobe is not defined")?;
                Counter::new(kind::TRACEPOINT, id).builder()
            }
            Source::KernelFunction(name) => probe::kprobe(name)?,
        };
        builder
            .exclude_user(!self.user)
            .exclude_kernel(!self.kernel);
        let on_processor = self.counter().is_some_and(Counter::is_processor);
        self.modifiers.apply(&mut builder, on_processor);
        if builder.attrs().precise_ip() > 0 {
            // Else the kernel refuses a BPF program that asks for the kernel's stack.
            builder.sample(SampleFlag::CALLCHAIN);
        }
        Ok(builder)
    }
}
