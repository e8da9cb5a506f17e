//! Allocations by the malloc family, and which of them are never freed.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use aya::maps::{HashMap, PerCpuArray};
use profiler_common::{
    counts::{SampleKey, Tally},
    heap::{Allocation, Block, HeapCounts, HeapSettings, MAX_LIVE, Request, event, signature},
};
use rustc_hash::FxHashMap;

use super::calls::{
    objects::{self, Object},
    points::{self, Layout, Points, Programs},
    x86_64::{Need, Planner},
};
use crate::{
    capture::{Kernel, Ledger, Probe, Scope, Setup, UserStack},
    error::failure,
    event::probe::find_object,
    profile::{Event, Rate},
    shield::shielded,
    symbols::{FunctionSymbol, Sources},
    terminal::grouped,
};

const PROGRAMS: Programs = Programs {
    at_point: "on_heap_point",
    at_return: "on_heap_return",
};
/// Threads that can be in the allocator at once.
const MAX_REQUESTS: u32 = 8192;
/// An object that has one of these is an allocator: the C library, jemalloc (also as Rust links it),
/// tcmalloc or mimalloc.
const MALLOCS: [&str; 5] = [
    "malloc",
    "_rjem_malloc",
    "je_malloc",
    "tc_malloc",
    "mi_malloc",
];

pub struct HeapProbe {
    interval: u32,
    first_event: u32,
    points: Points,
    /// What the probes add to an allocation and to a free.
    costs_ns: [Option<u64>; 2],
}

impl HeapProbe {
    /// `interval` is the mean number of bytes from one sample to the next.
    pub fn new(interval: u32) -> Self {
        Self {
            interval,
            first_event: 0,
            points: Points::default(),
            costs_ns: [None; 2],
        }
    }

    /// Also prices the object's `malloc` and `free`, unless an earlier one has them.
    fn plan(&mut self, object: &Object, prices: &points::Prices) -> Result<Layout> {
        let binary = object.open(&Sources::default())?;
        let known = |function| Some((signature_of(&function)?, function));
        let functions: Vec<_> = binary.functions().into_iter().filter_map(known).collect();
        let symbols = functions.iter().map(|(_, function)| function);
        let mut planner = Planner::new((object, &binary), symbols, false)?;
        for &(signature, ref function) in &functions {
            let need = match signature {
                signature::FREE => Need::Arguments,
                _ if function.name.starts_with("operator") => Need::Result,
                _ => Need::ResultOfC,
            };
            if let Some(method) = planner.add(function, signature, need) {
                let is_free = signature == signature::FREE;
                if is_free || function.name.ends_with("malloc") {
                    self.costs_ns[usize::from(is_free)].get_or_insert(prices.of(method));
                }
            }
        }
        Ok(planner.layout())
    }

    /// Takes the allocator's own frame off new samples, so that the leaf is whoever allocated.
    fn credit_callers(&self, ledger: &mut Ledger) {
        let ours = self.first_event + event::ALLOCATED..=self.first_event + event::UNFREED;
        let mut shortened = FxHashMap::default();
        for sample in &mut ledger.batch.samples {
            let key = &mut sample.key;
            if let Some(stack) = &mut sample.user
                && ours.contains(&key.event)
                && key.detail == 0
                && stack.frames.len() > 1
            {
                let callers = shortened.entry(key.user_stack).or_insert_with(|| {
                    let frames = stack.frames[1..].into();
                    Arc::new(UserStack { frames, ..**stack })
                });
                // Stacks are told apart by their ids, and a batch can see several drains.
                (*stack, key.user_stack, key.detail) = (callers.clone(), !key.user_stack, 1);
            }
        }
    }

    fn add_unfreed(&self, kernel: &Kernel, ledger: &mut Ledger) -> Result<()> {
        let mut unfreed = FxHashMap::<SampleKey, Tally>::default();
        kernel.take_all("HEAP_BLOCKS", |_: Block, allocation: Allocation| {
            let tally = unfreed.entry(allocation.key).or_default();
            (tally.count, tally.weight) = (tally.count + 1, tally.weight + allocation.bytes);
        })?;
        for (mut key, tally) in unfreed {
            key.event += event::UNFREED;
            ledger.add_sample(key, tally);
        }
        Ok(())
    }

    fn add_costs(&self, kernel: &mut Kernel, ledger: &mut Ledger) -> Result<()> {
        let counts: PerCpuArray<_, HeapCounts> = kernel.map("HEAP_COUNTS")?.try_into()?;
        let counts = counts.get(&0, 0)?;
        let sum = |field: fn(&HeapCounts) -> u64| counts.iter().map(field).sum::<u64>();
        let (allocations, frees) = (sum(|cpu| cpu.allocations), sum(|cpu| cpu.frees));
        let [allocation_ns, free_ns] = self.costs_ns.map(|cost| cost.unwrap_or(0));
        let about = &mut ledger.batch.about;
        about.count_loss("unfreed_map_full", sum(|cpu| cpu.unfollowed));
        if allocations == 0 {
            about.add_note(
                "nothing called malloc; for a runtime with a heap of its own, such as Go or Java, \
                 `-e page-faults` shows where memory is first touched",
            );
            return Ok(());
        }
        about.add_note(&format!(
            "the probes cost about {} ns per allocation and {} ns per free, sampled or not: {:.1?} \
             in all (allocations: {}, frees: {})",
            grouped(allocation_ns),
            grouped(free_ns),
            Duration::from_nanos(allocations * allocation_ns + frees * free_ns),
            grouped(allocations),
            grouped(frees),
        ));
        Ok(())
    }
}

fn signature_of(function: &FunctionSymbol) -> Option<u32> {
    let prefixes = MALLOCS.iter().map(|name| name.trim_end_matches("malloc"));
    let mut names = prefixes.filter_map(|prefix| function.name.strip_prefix(prefix));
    // Placement `new` and `delete` take an address, and touch no heap. A cold piece is not called.
    let symbol = &function.symbol;
    if ["mPv", "PvS_", ".cold"]
        .iter()
        .any(|end| symbol.ends_with(end))
        || symbol.contains(".part.")
    {
        return None;
    }
    names.find_map(|name| {
        Some(match name {
            "malloc" | "valloc" | "pvalloc" | "mallocx" | "zalloc" | "malloc_aligned"
            | "zalloc_aligned" | "operator new" | "operator new[]" => signature::MALLOC,
            "calloc" => signature::CALLOC,
            "realloc" | "rallocx" | "realloc_aligned" => signature::REALLOC,
            "reallocarray" => signature::REALLOCARRAY,
            "memalign" | "aligned_alloc" => signature::MEMALIGN,
            "posix_memalign" => signature::POSIX_MEMALIGN,
            "free" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx"
            | "operator delete" | "operator delete[]" => signature::FREE,
            _ => return None,
        })
    })
}

/// The target's own, and the system's C library for whatever the target may go on to run.
fn allocators(scope: &Scope) -> Vec<Object> {
    let mut objects = objects::of_scope(scope);
    let libc = find_object("libc").and_then(|path| Object::at(&path, true));
    let is_new = |libc: &Object| objects.iter().all(|known| known.identity != libc.identity);
    objects.extend(libc.filter(is_new));
    objects.retain(|object| {
        let traits = object.traits(&MALLOCS);
        // The loader has a `malloc` for its own first steps.
        traits.is_ok_and(|traits| !traits.definitions.is_empty())
            && !object.name.starts_with("ld-linux")
    });
    objects
}

impl Probe for HeapProbe {
    fn events(&self) -> Vec<Event> {
        let by_bytes = match self.interval {
            1 => Rate::Exact,
            interval => Rate::Period(interval.into()),
        };
        // A period would be read as a number of allocations.
        let by_count = Some(by_bytes).filter(|&rate| rate == Rate::Exact);
        let all = [
            ("allocated", "bytes", by_bytes),
            ("allocations", "count", by_count.unwrap_or_default()),
            ("unfreed", "bytes", by_bytes),
        ];
        let event = |(name, unit, rate): (&str, &str, _)| Event {
            name: name.into(),
            unit: unit.into(),
            rate,
        };
        all.map(event).into()
    }

    fn configure(&mut self, setup: &mut Setup, first_event: u32) -> Result<()> {
        self.first_event = first_event;
        points::configure(setup)?;
        let settings = HeapSettings {
            first_event,
            interval: self.interval,
        };
        setup.set_global("HEAP_SETTINGS", &settings);
        setup.set_map_size("HEAP_REQUESTS", MAX_REQUESTS);
        setup.set_map_size("HEAP_BLOCKS", MAX_LIVE);
        setup.expect_bursts();
        Ok(())
    }

    fn attach(&mut self, kernel: &mut Kernel, scope: &Scope, _first_event: u32) -> Result<()> {
        let allocators = allocators(scope);
        if allocators.is_empty() {
            return Err(failure(
                "neither the target nor the system has a malloc to probe",
                "`-e page-faults` shows where any program first touches its memory",
            ));
        }
        let prices = (self.points).rehearse(kernel, PROGRAMS, signature::MALLOC)?;
        for (number, object) in (0..).zip(&allocators) {
            let layout = shielded(|| self.plan(object, &prices))?;
            (self.points).attach(kernel, scope, PROGRAMS, (number, &layout))?;
        }
        Ok(())
    }

    fn started(&mut self, _kernel: &mut Kernel, ledger: &mut Ledger) -> Result<()> {
        let note = self.points.note();
        note.iter()
            .for_each(|note| ledger.batch.about.add_note(note));
        Ok(())
    }

    fn drain(&mut self, kernel: &mut Kernel, ledger: &mut Ledger, is_last: bool) -> Result<()> {
        if is_last {
            self.points.detach();
            self.add_unfreed(kernel, ledger)?;
            self.add_costs(kernel, ledger)?;
        }
        self.credit_callers(ledger);
        Ok(())
    }

    fn held_keys(&mut self, kernel: &mut Kernel) -> Result<Vec<SampleKey>> {
        // In the order in which a key moves. Entries come and go while we read.
        let requests: HashMap<_, u32, Request> = kernel.map("HEAP_REQUESTS")?.try_into()?;
        let requests = requests.iter().flatten();
        let mut keys: Vec<_> = requests.map(|(_, one)| one.allocation.key).collect();
        let blocks: HashMap<_, Block, Allocation> = kernel.map("HEAP_BLOCKS")?.try_into()?;
        keys.extend(blocks.iter().flatten().map(|(_, one)| one.key));
        Ok(keys)
    }
}
