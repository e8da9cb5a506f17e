//! The loaded kernel side: its programs, and the memory through which it is steered.
//!
//! Everything is held by descriptor and nothing is pinned, so it all goes when we do.

use std::{
    mem::offset_of,
    os::fd::{AsFd, OwnedFd, RawFd},
    sync::atomic::Ordering::{Relaxed, SeqCst},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use aya::{
    Ebpf,
    maps::Map,
    programs::{Program, ProgramError, RawTracePoint},
};
use bytemuck::Pod;
use profiler_common::{
    control::{Control, Cookie, CpuState, EPOCH_STEP, SLOTS_PER_CPU},
    counts::Loss,
};

use super::{Setup, setup::Sizes, shared::Shared, syscall};
use crate::error::hinted;

pub struct Kernel {
    pub ebpf: Ebpf,
    pub sizes: Sizes,
    control: Shared<Control>,
    cpus: Shared<CpuState>,
    skipped_before: u64,
}

impl Kernel {
    pub fn map(&mut self, name: &str) -> Result<&mut aya::maps::Map> {
        let map = self.ebpf.map_mut(name);
        map.with_context(|| format!("the kernel side has no map {name}"))
    }

    pub fn load(setup: &Setup) -> Result<Self> {
        let ebpf = setup.load()?;
        let (control, cpus) = (Shared::map(&ebpf, "CONTROL")?, Shared::map(&ebpf, "CPUS")?);
        let kernel = Self {
            ebpf,
            sizes: setup.sizes,
            control,
            cpus,
            skipped_before: 0,
        };
        // Hashes start from the epoch, so no program can be built to collide.
        kernel
            .control
            .word(0, offset_of!(Control, epoch))
            .store(fastrand::u64(..), SeqCst);
        Ok(kernel)
    }

    /// The program, verified on first use.
    pub fn program(&mut self, name: &str) -> Result<&mut Program> {
        let program = self
            .ebpf
            .program_mut(name)
            .with_context(|| format!("no program {name}"))?;
        if program.fd().is_ok() {
            return Ok(program);
        }
        let loaded = match &mut *program {
            Program::PerfEvent(program) => program.load(),
            Program::RawTracePoint(program) => program.load(),
            Program::TracePoint(program) => program.load(),
            Program::KProbe(program) => program.load(),
            Program::UProbe(program) => program.load(),
            _ => bail!("{name} must be loaded for its target"),
        };
        loaded.map_err(|error| refusal(name, error))?;
        let checked = program
            .info()
            .ok()
            .and_then(|info| info.verified_instruction_count());
        log::debug!(
            "loaded {name}: {} instructions verified",
            checked.unwrap_or(0)
        );
        Ok(program)
    }

    /// Runs `program` on each occurrence of a perf event, until the link is dropped.
    pub fn attach_to_event(
        &mut self,
        program: &str,
        event: RawFd,
        cookie: Cookie,
    ) -> Result<OwnedFd> {
        let fd = self.program(program)?.fd()?.as_fd();
        syscall::link_perf_event(fd, event, cookie)
            .with_context(|| format!("cannot attach {program}"))
    }

    /// Raw tracepoints need no tracefs, and are not skipped while other programs run.
    pub fn attach_to_raw_tracepoint(&mut self, program: &str, tracepoint: &str) -> Result<()> {
        let program: &mut RawTracePoint = self.program(program)?.try_into()?;
        program
            .attach(tracepoint)
            .with_context(|| format!("cannot attach to the tracepoint {tracepoint}"))?;
        Ok(())
    }

    /// Empties a hash map.
    pub fn take_all<K: Pod, V: Pod>(&self, name: &str, each: impl FnMut(K, V)) -> Result<()> {
        let Some(Map::HashMap(map)) = self.ebpf.map(name) else {
            bail!("the kernel side has no hash map {name}");
        };
        let info = map.info()?;
        let sizes = (info.key_size() as usize, info.value_size() as usize);
        ensure!(
            sizes == (size_of::<K>(), size_of::<V>()),
            "{name} holds other types"
        );
        // SAFETY: the sizes and the kind of map were just checked.
        unsafe { syscall::take_all(map.fd().as_fd(), each) }
            .with_context(|| format!("cannot drain {name}"))
    }

    pub(super) fn set_running(&self, is_running: bool) {
        self.control
            .word(0, offset_of!(Control, is_running))
            .store(is_running.into(), SeqCst);
    }

    pub(super) fn watch_cpu(&self, cpu: u32) {
        self.cpus
            .word(cpu as usize, offset_of!(CpuState, is_watched))
            .store(1, SeqCst);
    }

    pub(super) fn begin_epoch(&self) {
        self.control
            .word(0, offset_of!(Control, epoch))
            .fetch_add(EPOCH_STEP, SeqCst);
    }

    /// Makes each walk look its mappings up afresh.
    pub(super) fn forget_mappings(&self) {
        self.count_interpreter();
    }

    pub(super) fn count_interpreter(&self) {
        self.control
            .word(0, offset_of!(Control, interpreters))
            .fetch_add(1, SeqCst);
    }

    /// Sends new samples to the other counting map, and names the one that is now ours to empty.
    pub(super) fn swap_counts(&self) -> &'static str {
        let old = self
            .control
            .word(0, offset_of!(Control, generation))
            .fetch_add(1, SeqCst);
        // The first wait is for those who count in the old map. The second is for any record that
        // was unfinished meanwhile, and would hide theirs behind it in the ring.
        self.await_samples_under_way();
        self.await_samples_under_way();
        if old & 1 == 0 { "COUNTS_0" } else { "COUNTS_1" }
    }

    /// Takes microseconds, where updating a map of maps would wait for an RCU grace period.
    fn await_samples_under_way(&self) {
        // A program that is preempted for longer has its sample in a later drain.
        let deadline = Instant::now() + Duration::from_secs(1);
        let claims = self.cpus.each(offset_of!(CpuState, claims));
        for claim in claims.flat_map(|words| &words[..SLOTS_PER_CPU as usize]) {
            let seen = claim.load(SeqCst);
            while seen % 2 == 1 && claim.load(SeqCst) == seen && Instant::now() < deadline {
                thread::yield_now();
            }
        }
    }

    /// The losses since the last call.
    pub(super) fn take_losses(&mut self) -> [(Loss, u64); Loss::ALL.len()] {
        let loaded = self
            .ebpf
            .programs()
            .filter_map(|(_, program)| program.fd().ok());
        let skipped: u64 = loaded
            .filter_map(|fd| syscall::skipped_runs(fd.as_fd()).ok())
            .sum();
        let newly_skipped =
            skipped.saturating_sub(std::mem::replace(&mut self.skipped_before, skipped));
        Loss::ALL.map(|loss| {
            let cpus = self.cpus.each(offset_of!(CpuState, losses));
            let counted: u64 = cpus
                .map(|losses| losses[loss as usize].swap(0, SeqCst))
                .sum();
            (
                loss,
                counted
                    + if loss == Loss::Skipped {
                        newly_skipped
                    } else {
                        0
                    },
            )
        })
    }

    pub(super) fn samples_so_far(&self) -> u64 {
        self.sum(offset_of!(CpuState, samples))
    }

    pub(super) fn time_spent(&self) -> Duration {
        Duration::from_nanos(self.sum(offset_of!(CpuState, busy_ns)))
    }

    fn sum(&self, offset: usize) -> u64 {
        self.cpus
            .each(offset)
            .map(|words| words[0].load(Relaxed))
            .sum()
    }
}

/// Keeps the verifier's log, which can run to megabytes, for `-v`.
pub fn refusal(program: &str, error: ProgramError) -> anyhow::Error {
    let cause = match error {
        ProgramError::LoadError {
            io_error,
            verifier_log,
        } => {
            let log = verifier_log.to_string();
            let lines: Vec<_> = log.lines().collect();
            lines[lines.len().saturating_sub(60)..]
                .iter()
                .for_each(|line| log::debug!("{line}"));
            anyhow::Error::from(io_error)
        }
        other => other.into(),
    };
    hinted(
        cause.context(format!("the kernel refused the BPF program {program}")),
        "`profiler doctor` shows what this machine lacks, and -v the verifier's log",
    )
}
