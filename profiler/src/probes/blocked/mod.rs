//! The time between a thread's context switches, for `--off-cpu`, `--wall`, `why`, `lock` and `sched`.

mod causes;
mod running;
mod sweep;

use std::time::Duration;

use anyhow::Result;
use aya::maps::HashMap;
use bytes::Bytes;
use profiler_common::{
    blocked::{Offsets, Thread, WaitSettings, purpose, state, want},
    counts::{SampleKey, Tally},
};

use self::{
    causes::{Causes, Longest},
    sweep::Sweeper,
};
use crate::{
    batch::{Batch, Labeller},
    capture::{Btf, Kernel, Ledger, Probe, Scope, Setup},
    profile::{
        Event, LabelValue, Loss, Rate, State, Unit, analysis::critical::CRITICAL_PATH, label,
    },
    terminal::grouped,
};

/// Room for threads, unless the machine already has more than half as many.
const DEFAULT_THREADS: u32 = 16_384;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Shorter waits lose their stacks.
    pub min_block: Option<Duration>,
    pub max_threads: Option<u32>,
    pub has_wakers: bool,
    /// Whether samples say how long their longest wait was.
    pub has_longest: bool,
}

pub struct WaitProbe {
    name: &'static str,
    /// Bits of [`want`].
    wanted: u32,
    causes: Causes,
    longest: Longest,
    /// For wall time: the timer whose samples show where running threads are.
    timer: Option<Box<dyn Probe>>,
    min_block: Option<Duration>,
    max_threads: u32,
    event: u32,
    sweeper: Sweeper,
    left_out: Tally,
    notes: Vec<String>,
}

impl WaitProbe {
    pub fn off_cpu(limits: Limits) -> Self {
        let existing = || procfs::Current::current().map_or(0, |all: procfs::LoadAverage| all.max);
        let bit = |bit, is_set| if is_set { bit } else { 0 };
        Self {
            name: "off-cpu",
            wanted: bit(want::WAKERS, limits.has_wakers) | bit(want::LONGEST, limits.has_longest),
            causes: Causes::default(),
            longest: Longest::default(),
            timer: None,
            min_block: limits.min_block,
            max_threads: (limits.max_threads)
                .unwrap_or_else(|| DEFAULT_THREADS.max(2 * existing())),
            event: 0,
            sweeper: Sweeper::default(),
            left_out: Tally::default(),
            notes: Vec::new(),
        }
    }

    pub fn wall(limits: Limits, timer: Box<dyn Probe>) -> Self {
        Self::off_cpu(limits).with("wall", want::RUNNING, Some(timer))
    }

    /// Only the waits for futexes and for the kernel's locks.
    pub fn locks(limits: Limits) -> Self {
        Self::off_cpu(limits).with("lock-waits", want::WAKERS | want::ONLY_LOCKS, None)
    }

    /// Only the waits for a CPU.
    pub fn queues(limits: Limits, has_stacks: bool) -> Self {
        let stacks = if has_stacks { 0 } else { want::NO_STACKS };
        Self::off_cpu(limits).with("cpu-waits", want::RIVALS | stacks, None)
    }

    /// Each turn of each thread, with its time and its waker, and each tick of the timer.
    pub fn turns(limits: Limits, timer: Box<dyn Probe>) -> Self {
        Self::off_cpu(limits).with(CRITICAL_PATH, want::TURNS | want::WAKERS, Some(timer))
    }

    fn with(self, name: &'static str, wanted: u32, timer: Option<Box<dyn Probe>>) -> Self {
        let wanted = self.wanted | wanted;
        Self {
            name,
            wanted,
            timer,
            ..self
        }
    }

    fn wants(&self, any: u32) -> bool {
        self.wanted & any != 0
    }

    /// Leaves the waits that were asked for.
    fn sift(&self, batch: &mut Batch) {
        batch.samples.retain(|sample| match sample.key.detail {
            _ if sample.key.event != self.event => true,
            state if self.wants(want::RIVALS) => state == state::RUNNABLE,
            _ if self.wants(want::ONLY_LOCKS) => sample
                .cause
                .as_ref()
                .is_some_and(|it| it.record.lock.address != 0),
            _ => true,
        });
    }

    /// Takes the waits below `--min-block` out of the batch.
    fn leave_out_brief_waits(&mut self, ledger: &mut Ledger, is_last: bool) {
        let brief = ledger.batch.samples.extract_if(.., |sample| {
            (sample.key.event, sample.key.detail) == (self.event, state::BRIEF)
        });
        for sample in brief {
            self.left_out.count += sample.count;
            self.left_out.weight += sample.weight;
        }
        if is_last && self.left_out.count > 0 {
            ledger.batch.about.add_note(&format!(
                "waits left out by --min-block: {}, {:.1?} in all",
                grouped(self.left_out.count),
                Duration::from_nanos(self.left_out.weight)
            ));
        }
    }
}

impl Probe for WaitProbe {
    fn events(&self) -> Vec<Event> {
        vec![Event {
            name: self.name.into(),
            unit: Unit::Nanoseconds,
            rate: Rate::Exact,
        }]
    }

    fn labeller(&self) -> Option<Labeller> {
        let (has_longest, has_wakers) = (self.wants(want::LONGEST), self.wants(want::WAKERS));
        Some(Box::new(move |sample, profile, labels| {
            let state = match sample.key.detail {
                state::SLEEPING => State::Sleeping,
                state::IO_WAIT => State::IoWait,
                state::RUNNABLE => State::Runnable,
                state::BRIEF => State::BriefWaits,
                _ => State::Running,
            };
            let value = LabelValue::Text(profile.text(state.name()));
            labels.push((profile.text(label::STATE), value));
            if let Some(longest_ns) = sample.read::<u64>().filter(|_| has_longest) {
                // Three digits, so that the samples of most intervals can be summed.
                let step = 10_u64.pow(longest_ns.max(100).ilog10() - 2);
                let rounded = (longest_ns.min(sample.weight) + step / 2) / step * step;
                labels.push((
                    profile.text(label::LONGEST),
                    LabelValue::Number(rounded as i64),
                ));
            }
            if has_wakers
                && matches!(state, State::Sleeping | State::IoWait)
                && sample.cause.is_none()
            {
                profile.about.count_loss(Loss::UnknownCause, sample.count);
            }
        }))
    }

    fn configure(&mut self, setup: &mut Setup, first_event: u32) -> Result<()> {
        setup.abilities.require_all("following waits")?;
        self.event = first_event;
        let min_block = self.min_block.unwrap_or_default();
        let settings = WaitSettings {
            min_block_ns: min_block.as_nanos().try_into().unwrap_or(u64::MAX),
            event: first_event,
            wanted: self.wanted,
            offsets: offsets(&setup.btf)?,
        };
        setup.set_global("WAIT_SETTINGS", &settings);
        setup.set_map_size("THREADS", self.max_threads);
        if self.wants(want::LONGEST) {
            setup.set_map_size("LONGEST_WAITS", 2 * self.max_threads);
        }
        if self.wants(want::TURNS) {
            setup.settings.timestamps |= 1 << (first_event % 32);
            setup.expect_bursts();
        }
        (self.timer.iter_mut()).try_for_each(|timer| timer.configure(setup, first_event))
    }

    fn attach(&mut self, kernel: &mut Kernel, scope: &Scope, first_event: u32) -> Result<()> {
        self.sweeper.load(kernel, scope)?;
        kernel.attach_to_raw_tracepoint("on_switch", "sched_switch")?;
        kernel.attach_to_raw_tracepoint("on_wakeup", "sched_wakeup")?;
        kernel.attach_to_raw_tracepoint("on_first_wakeup", "sched_wakeup_new")?;
        if self.wants(want::WAKERS) {
            kernel.attach_to_raw_tracepoint("on_waking", "sched_waking")?;
        }
        if self.wants(want::ONLY_LOCKS | want::TURNS) {
            kernel.attach_to_raw_tracepoint("on_contention_over", "contention_end")?;
            kernel.attach_to_raw_tracepoint("on_contention", "contention_begin")?;
        }
        if self.wants(want::TURNS) {
            kernel.attach_to_raw_tracepoint("on_command", "sched_process_exec")?;
        }
        if let Some(timer) = &mut self.timer {
            if scope.follows_command {
                kernel.attach_to_raw_tracepoint("on_exec_for_wall", "sched_process_exec")?;
            }
            timer.attach(kernel, scope, first_event)?;
            if self.wanted & want::RUNNING != 0 {
                self.notes.extend(timer.events().iter().map(running::note));
            }
        }
        if let Some(least) = self.min_block {
            let fate = match self.timer {
                Some(_) => "are summed as [brief-waits], without their stacks",
                None => "are left out",
            };
            (self.notes).push(format!("waits under {least:?} {fate} (--min-block)"));
        }
        if scope.is_machine_wide() {
            (self.notes).push("kernel threads' waits for work are left out".into());
        }
        Ok(())
    }

    fn started(&mut self, kernel: &mut Kernel, ledger: &mut Ledger) -> Result<()> {
        self.sweeper.run(kernel, purpose::DISCOVER)?;
        (self.timer.iter_mut()).try_for_each(|timer| timer.started(kernel, ledger))
    }

    /// The last sweep ran out of room for stacks, and the ring has been read since.
    fn receive(&mut self, _: Bytes, kernel: &mut Kernel, _: &mut Ledger) -> Result<()> {
        self.sweeper.run(kernel, purpose::DISCOVER)
    }

    fn poll(&mut self, ledger: &mut Ledger) {
        self.timer.iter_mut().for_each(|timer| timer.poll(ledger));
    }

    fn closing(&mut self, kernel: &mut Kernel) -> Result<()> {
        match self.wants(want::TURNS) {
            true => Ok(()),
            false => self.sweeper.run(kernel, purpose::SETTLE),
        }
    }

    fn stopping(&mut self, kernel: &mut Kernel, _: &mut Ledger) -> Result<()> {
        self.sweeper.run(kernel, purpose::FINISH)?;
        // Nothing is counted from here on, so the last drain needs no sweep.
        self.sweeper = Sweeper::default();
        Ok(())
    }

    fn drain(&mut self, kernel: &mut Kernel, ledger: &mut Ledger, is_last: bool) -> Result<()> {
        for note in &self.notes {
            ledger.batch.about.add_note(note);
        }
        self.causes.join(&mut ledger.batch, self.event);
        self.sift(&mut ledger.batch);
        if self.wants(want::LONGEST) {
            self.longest.join(kernel, &mut ledger.batch, self.event)?;
        }
        match &mut self.timer {
            Some(timer) => timer.drain(kernel, ledger, is_last)?,
            None => self.leave_out_brief_waits(ledger, is_last),
        }
        if self.wants(want::RUNNING) {
            running::share_out(&mut ledger.batch.samples, self.event);
        }
        Ok(())
    }

    fn begin_epoch(&mut self) {
        self.causes.begin_epoch();
    }

    fn held_keys(&mut self, kernel: &mut Kernel) -> Result<Vec<SampleKey>> {
        let threads: HashMap<_, u64, Thread> = kernel.map("THREADS")?.try_into()?;
        Ok(threads
            .iter()
            .flatten()
            .map(|(_, thread)| thread.key)
            .collect())
    }
}

fn offsets(btf: &Btf) -> Result<Offsets> {
    Ok(Offsets {
        task_state: btf.offset("task_struct.__state")?,
        task_flags: btf.offset("task_struct.flags")?,
        task_comm: btf.offset("task_struct.comm")?,
        task_on_cpu: btf.offset("task_struct.on_cpu")?,
        task_cpu: btf.offset("task_struct.thread_info.cpu|task_struct.cpu")?,
        task_in_iowait: btf.bit_offset("task_struct.in_iowait")?,
        task_cgroups: btf.offset("task_struct.cgroups")?,
        set_cgroup: btf.offset("css_set.dfl_cgrp")?,
        cgroup_node: btf.offset("cgroup.kn")?,
        node_id: btf.offset("kernfs_node.id")?,
        node_parent: btf.offset("kernfs_node.__parent|kernfs_node.parent")?,
        task_queue: btf.offset("task_struct.se.cfs_rq").unwrap_or(0),
        queue_throttles: btf.offset("cfs_rq.throttle_count").unwrap_or(0),
        arguments_start: btf.offset("mm_struct.arg_start")?,
        arguments_end: btf.offset("mm_struct.arg_end")?,
        task_runtime: btf.offset("task_struct.se.sum_exec_runtime")?,
    })
}
