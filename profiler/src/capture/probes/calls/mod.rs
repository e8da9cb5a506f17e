//! Exact counts and times of calls to chosen functions.

mod graph;
pub(super) mod objects;
pub(super) mod points;
mod select;
pub(super) mod x86_64;

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::Result;
use aya::maps::{Array, HashMap};
pub use graph::SitePlaces;
use indexmap::{IndexMap, IndexSet};
use profiler_common::{
    calls::{CallSettings, MAX_SITES, Site, Thread, event},
    counts::{SampleKey, Tally},
    frame::NO_STACK,
    trace::latency,
};
use rustix::time::{ClockId, clock_gettime};
pub use select::Pattern;

use self::{
    points::{Layout, Points, Programs},
    select::Selection,
    x86_64::{Exit, Method, Need, Planner},
};
use crate::{
    capture::{Kernel, Labeller, Ledger, Probe, Scope, Setup},
    error::failure,
    profile::{
        Event, LabelValue, Rate,
        call_graph::{CallGraph, Function},
    },
    shield::shielded,
    symbols::Sources,
    terminal::listed,
};

const SITE_LABEL: &str = "site";
const MAX_THREADS: u32 = 1 << 15;
const PROGRAMS: Programs = Programs {
    at_point: "on_call_point",
    at_return: "on_call_return",
};

/// What can be amiss with a function's figures.
mod caveat {
    pub const UNPROBED: &str = "not probed, for want of an instruction that can take a probe";
    pub const GO: &str = "counted but not timed, since Go moves a call from stack to stack and from thread to thread";
    pub const NO_RETURNS: &str = "counted but not timed, since their returns could not be found";
    pub const SHARED: &str = "counted together with any function that shares their code";
    pub const TAIL_CALL: &str =
        "timed only up to a tail call into another object or through a pointer";
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub times: bool,
    /// Whether to use them even where the callees are not known to be safe.
    pub return_probes: bool,
    /// Whether every call is also a sample, with its whole stack.
    pub stacks: bool,
}

pub struct CallsProbe {
    selections: Vec<Selection>,
    wanted: Wanted,
    first_event: u32,
    layouts: Vec<Layout>,
    functions: Vec<(Function, Method)>,
    unprobed: Vec<String>,
    points: Points,
    sites: Vec<Site>,
    latencies: Vec<[u64; latency::BUCKETS]>,
    stopped_ns: u64,
}

impl CallsProbe {
    pub fn new(
        patterns: &[Pattern],
        scope: &Scope,
        sources: &Sources,
        wanted: Wanted,
    ) -> Result<Self> {
        Ok(Self {
            selections: shielded(|| select::select(patterns, scope, sources))?,
            wanted,
            first_event: 0,
            layouts: Vec::new(),
            functions: Vec::new(),
            unprobed: Vec::new(),
            points: Points::default(),
            sites: Vec::new(),
            latencies: Vec::new(),
            stopped_ns: 0,
        })
    }

    /// Once the capture is over.
    pub fn graph(&self, places: &SitePlaces) -> CallGraph {
        let functions = self.functions.iter().map(|(function, _)| function.clone());
        CallGraph::new(functions.collect(), &self.latencies, &self.sites, places)
    }

    /// Functions of one name, such as overloads and a compiler's copies, become one.
    fn plan(&mut self, selection: &Selection) -> Result<()> {
        let Selection { object, binary, .. } = selection;
        let symbols = selection.functions.values();
        let mut planner =
            Planner::new((object, binary), symbols.clone(), self.wanted.return_probes)?;
        let need = if self.wanted.times {
            Need::Time
        } else {
            Need::Count
        };
        let mut planned = IndexMap::<&str, (Function, Method)>::new();
        for symbol in symbols {
            let position = planned.get_index_of(&*symbol.name).unwrap_or(planned.len());
            let number = (self.functions.len() + position) as u32;
            let Some(method) = planner.add(symbol, number, need) else {
                self.unprobed.push(symbol.name.clone());
                continue;
            };
            let function = Function {
                name: symbol.name.clone(),
                object: object.name.clone(),
                is_timed: method.exit != Exit::Unseen,
                ..Function::default()
            };
            let (function, _) = planned.entry(&symbol.name).or_insert((function, method));
            function.caveat = function.caveat.or(match method.exit {
                Exit::Unseen if self.wanted.times && planner.is_go => Some(caveat::GO),
                Exit::Unseen if self.wanted.times => Some(caveat::NO_RETURNS),
                _ if symbol.indirect => Some(caveat::SHARED),
                _ => method.jumps_away.then_some(caveat::TAIL_CALL),
            });
        }
        self.functions.extend(planned.into_values());
        self.layouts.push(planner.layout());
        Ok(())
    }

    /// Leaves out the caveats of functions that were never called.
    fn notes(&self) -> Vec<String> {
        let mut names = IndexMap::<&str, IndexSet<&str>>::new();
        for name in &self.unprobed {
            names.entry(caveat::UNPROBED).or_default().insert(name);
        }
        for site in self.sites.iter().filter(|site| site.calls > 0) {
            if let Some((function, _)) = self.functions.get(site.function as usize)
                && let Some(caveat) = function.caveat
            {
                names.entry(caveat).or_default().insert(&function.name);
            }
        }
        let note = |(caveat, names)| format!("{caveat}: {}", listed(names, 5));
        names.into_iter().map(note).collect()
    }

    /// One more than the functions: the stand-ins have a number too.
    fn numbers(&self) -> u32 {
        self.functions.len() as u32 + 1
    }

    fn read_sums(&mut self, kernel: &mut Kernel) -> Result<()> {
        let made: Array<_, u64> = kernel.map("SITES_MADE")?.try_into()?;
        let used = self.numbers() as usize + made.get(&0, 0)? as usize;
        let sites: Array<_, Site> = kernel.map("SITES")?.try_into()?;
        self.sites = sites.iter().take(used).collect::<Result<_, _>>()?;
        for (function, site) in (0..self.numbers().into()).zip(&mut self.sites) {
            site.function = function;
        }
        let latencies: Array<_, _> = kernel.map("CALL_LATENCIES")?.try_into()?;
        self.latencies = latencies.iter().collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Times the calls that `thread` is still in, up to the capture's end.
    fn end_calls(&mut self, mut thread: Thread, ledger: &mut Ledger) {
        let memory = File::open(format!("/proc/{}/mem", thread.key.tid));
        while let Some(call) = thread.innermost() {
            let mut word = [0; 8];
            let _ = (memory.as_ref()).map(|memory| memory.read_exact_at(&mut word, call.slot));
            if !call.is_under_way(u64::from_ne_bytes(word)) {
                thread.abandon();
            } else if let Some((call, ended)) = thread.end(self.stopped_ns)
                && let Some(site) = self.sites.get_mut(call.site as usize)
            {
                site.self_ns += ended.self_ns;
                site.total_ns += ended.total_ns;
                site.unfinished += 1;
                if call.stack != NO_STACK {
                    let key = SampleKey {
                        event: self.first_event + event::SELF_TIME,
                        user_stack: call.stack,
                        ..thread.key
                    };
                    let weight = ended.self_ns;
                    ledger.add_sample(key, Tally { count: 1, weight });
                }
            }
        }
    }
}

fn threads(kernel: &mut Kernel) -> Result<Vec<Thread>> {
    let threads: HashMap<_, u32, Thread> = kernel.map("CALLING_THREADS")?.try_into()?;
    // A thread may end while we read.
    Ok(threads.iter().flatten().map(|(_, one)| one).collect())
}

impl Probe for CallsProbe {
    fn events(&self) -> Vec<Event> {
        let all = [("calls", "count"), ("self-time", "nanoseconds")];
        let event = |(name, unit): (&str, &str)| Event {
            name: name.into(),
            unit: unit.into(),
            rate: Rate::Exact,
        };
        let wanted = if self.wanted.stacks && self.wanted.times {
            all.len()
        } else {
            1
        };
        all.into_iter().take(wanted).map(event).collect()
    }

    fn labeller(&self) -> Option<Labeller> {
        Some(Box::new(|sample, profile, labels| {
            if sample.key.detail != 0 {
                let site = LabelValue::Number(sample.key.detail.into());
                labels.push((profile.text(SITE_LABEL), site));
            }
        }))
    }

    fn configure(&mut self, setup: &mut Setup, first_event: u32) -> Result<()> {
        self.first_event = first_event;
        points::configure(setup)?;
        for selection in std::mem::take(&mut self.selections) {
            shielded(|| self.plan(&selection))?;
        }
        if self.functions.is_empty() {
            return Err(failure(
                self.notes().join("; "),
                "probe a caller or a callee",
            ));
        }
        let settings = CallSettings {
            first_event,
            first_site: self.numbers(),
            has_stacks: self.wanted.stacks.into(),
        };
        setup.set_global("CALL_SETTINGS", &settings);
        setup.set_map_size("SITES", self.numbers() + MAX_SITES);
        setup.set_map_size("SITE_NUMBERS", MAX_SITES);
        setup.set_map_size("CALL_LATENCIES", self.numbers());
        setup.set_map_size("CALLING_THREADS", MAX_THREADS);
        if self.wanted.stacks {
            setup.expect_bursts();
        }
        Ok(())
    }

    fn attach(&mut self, kernel: &mut Kernel, scope: &Scope, _first_event: u32) -> Result<()> {
        kernel.attach_to_raw_tracepoint("on_caller_exit", "sched_process_exit")?;
        kernel.attach_to_raw_tracepoint("on_caller_exec", "sched_process_exec")?;
        let stand_in = self.numbers() - 1;
        let prices = (self.points).rehearse(kernel, PROGRAMS, stand_in)?;
        for (function, method) in &mut self.functions {
            function.probe_ns = prices.of(*method);
        }
        for layout in (0..).zip(&self.layouts) {
            self.points.attach(kernel, scope, PROGRAMS, layout)?;
        }
        Ok(())
    }

    fn stopping(&mut self, _kernel: &mut Kernel, _ledger: &mut Ledger) -> Result<()> {
        let now = clock_gettime(ClockId::Monotonic);
        self.stopped_ns = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        Ok(())
    }

    fn drain(&mut self, kernel: &mut Kernel, ledger: &mut Ledger, is_last: bool) -> Result<()> {
        if is_last {
            let about_scope = self.points.note();
            self.points.detach();
            self.read_sums(kernel)?;
            for note in self.notes().iter().map(String::as_str).chain(about_scope) {
                ledger.batch.about.add_note(note);
            }
            for thread in threads(kernel)? {
                self.end_calls(thread, ledger);
            }
        }
        Ok(())
    }

    fn held_keys(&mut self, kernel: &mut Kernel) -> Result<Vec<SampleKey>> {
        let mut keys = Vec::new();
        for thread in threads(kernel)? {
            keys.extend(thread.calls().map(|call| SampleKey {
                user_stack: call.stack,
                ..thread.key
            }));
        }
        Ok(keys)
    }
}
