//! `--growth`: the stacks that make anonymous resident memory grow, net of what goes back.

mod pages;

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use indexmap::IndexMap;
use indicatif::BinaryBytes;
use profiler_common::growth::{BYTES_PER_SAMPLE, Change, GrowthSettings, change};
use rustc_hash::FxHashMap;

use self::pages::Pages;
use super::{Pace, counter::CounterProbe};
use crate::{
    batch::{Batch, RawSample},
    capture::{Btf, Kernel, Ledger, Probe, Scope, Setup},
    event,
    profile::{Event, Loss, Rate, Unit},
    sys,
};

/// In one process. With small pages of 4 KiB they stand for 256 GiB.
const MOST_PAGES: usize = 1 << 22;

pub struct GrowthProbe {
    faults: CounterProbe,
    /// Whether each batch has what stacks have gained over their earlier peaks. Else the last has all.
    is_endless: bool,
    event: u32,
    spaces: FxHashMap<u64, Space>,
    /// The pages that the processes which were there at the start had then.
    at_start: FxHashMap<u32, u64>,
}

#[derive(Default)]
struct Space {
    pid: u32,
    pages: Pages,
    /// By frames, whose ids change with the epoch: a sample, and the bytes that were reported.
    owners: IndexMap<Vec<(usize, u64)>, (RawSample, u64)>,
    /// The kernel's first and last count of pages.
    resident: [u64; 2],
}

impl GrowthProbe {
    pub fn new(is_endless: bool) -> Result<Self> {
        let mut faults = CounterProbe::new(
            event::parse(&["minor-faults".into()])?.remove(0),
            Pace::Period(1),
        )?;
        faults.program = "on_fault";
        Ok(Self {
            faults,
            is_endless,
            event: 0,
            spaces: FxHashMap::default(),
            at_start: FxHashMap::default(),
        })
    }

    fn take_changes(&mut self, batch: &mut Batch) {
        let mut samples = Vec::from_iter(
            batch
                .samples
                .extract_if(.., |it| it.key.event == self.event && it.moment.is_some()),
        );
        samples.sort_by_key(|sample| sample.moment);
        for sample in samples {
            let Some(change) = sample.read::<Change>() else {
                continue;
            };
            let is_touch = change.kind == change::TOUCHED;
            let space = self.spaces.entry(change.space).or_insert_with(|| {
                let before = change
                    .resident_pages
                    .saturating_sub(u64::from(is_touch) * change.length / procfs::page_size());
                Space {
                    pid: sample.key.pid,
                    resident: [before; 2],
                    ..Space::default()
                }
            });
            space.resident[1] = change.resident_pages;
            if !is_touch {
                space.pages.apply(&change, 0);
            } else if space.pages.len() < MOST_PAGES {
                let frames = sample.user.iter().flat_map(|stack| &stack.frames);
                let owner = space
                    .owners
                    .entry(frames.map(|it| (Arc::as_ptr(&it.0).addr(), it.1)).collect());
                space.pages.apply(&change, owner.index() as u32);
                owner.or_insert((
                    RawSample {
                        moment: None,
                        payload: Bytes::new(),
                        ..sample
                    },
                    0,
                ));
            } else {
                batch.about.count_loss(Loss::MapFull, 1);
            }
        }
    }

    fn check(&self, explained: u64) -> String {
        let mut counts = FxHashMap::<u32, Vec<[u64; 2]>>::default();
        self.spaces
            .values()
            .for_each(|it| counts.entry(it.pid).or_default().push(it.resident));
        for (&pid, &first) in &self.at_start {
            let last =
                resident_pages(pid).or_else(|| counts.get(&pid)?.iter().map(|it| it[1]).max());
            counts.insert(pid, vec![[first, last.unwrap_or(first)]]);
        }
        let pages: i64 = counts
            .values()
            .flatten()
            .map(|it| it[1] as i64 - it[0] as i64)
            .sum();
        let verb = if pages < 0 { "shrank" } else { "grew" };
        format!(
            "these stacks hold {} of new memory; by the kernel's count, anonymous resident memory {verb} by {}",
            BinaryBytes(explained),
            BinaryBytes(pages.unsigned_abs() * procfs::page_size())
        )
    }
}

impl Space {
    fn gains(&mut self) -> impl Iterator<Item = RawSample> {
        let mut held = vec![0; self.owners.len()];
        self.pages
            .held()
            .for_each(|(owner, bytes)| held[owner as usize] += bytes);
        let risen = self
            .owners
            .values_mut()
            .zip(held)
            .filter(|((_, reported), held)| held > reported);
        risen.map(|((sample, reported), held)| {
            let weight = held - std::mem::replace(reported, held);
            RawSample {
                count: weight.div_ceil(BYTES_PER_SAMPLE),
                weight,
                ..sample.clone()
            }
        })
    }
}

impl Probe for GrowthProbe {
    fn events(&self) -> Vec<Event> {
        vec![Event {
            name: "growth".into(),
            unit: Unit::Bytes,
            rate: Rate::Period(BYTES_PER_SAMPLE),
        }]
    }

    fn configure(&mut self, setup: &mut Setup, event: u32) -> Result<()> {
        setup.abilities.require_all("--growth")?;
        self.event = event;
        let anonymous_pages = anonymous_pages(&setup.btf)?;
        setup.set_global(
            "GROWTH_SETTINGS",
            &GrowthSettings {
                event,
                anonymous_pages,
            },
        );
        self.faults.configure(setup, event)
    }

    fn attach(&mut self, kernel: &mut Kernel, scope: &Scope, event: u32) -> Result<()> {
        if !self.is_endless && !scope.follows_command {
            self.at_start = scope
                .processes()
                .into_iter()
                .filter_map(|pid| Some((pid, resident_pages(pid)?)))
                .collect();
        }
        kernel.attach_to_raw_tracepoint("on_memory_call", "sys_exit")?;
        self.faults.attach(kernel, scope, event)
    }

    fn poll(&mut self, ledger: &mut Ledger) {
        self.faults.poll(ledger);
    }

    fn drain(&mut self, kernel: &mut Kernel, ledger: &mut Ledger, is_last: bool) -> Result<()> {
        self.faults.drain(kernel, ledger, is_last)?;
        let batch = &mut ledger.batch;
        self.take_changes(batch);
        if self.is_endless {
            // What a process held when it ended has gone back.
            self.spaces.retain(|_, it| sys::is_alive(it.pid));
        }
        if self.is_endless || is_last {
            let gains = Vec::from_iter(self.spaces.values_mut().flat_map(Space::gains));
            if !self.is_endless {
                batch
                    .about
                    .add_note(&self.check(gains.iter().map(|it| it.weight).sum()));
            }
            batch.samples.extend(gains);
        }
        Ok(())
    }
}

fn resident_pages(pid: u32) -> Option<u64> {
    Some(
        procfs::process::Process::new(pid as i32)
            .ok()?
            .status()
            .ok()?
            .rssanon?
            * 1024
            / procfs::page_size(),
    )
}

/// The second of an `mm_struct`'s counters. Since Linux 6.2 each has a part for each CPU too.
fn anonymous_pages(btf: &Btf) -> Result<u32> {
    if let Ok(counts) = btf.offset("mm_struct.rss_stat.count") {
        return Ok(counts + 8);
    }
    let within = btf.offset("percpu_counter.count")?;
    Ok(btf.offset("mm_struct.rss_stat")? + btf.size("percpu_counter").unwrap_or(0) + within)
}
