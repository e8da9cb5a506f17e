//! Running the task iterator that visits every thread.

use std::{fs, io::Read, os::unix::fs::MetadataExt, time::Duration};

use anyhow::{Context, Result};
use aya::{maps::Array, programs::Iter};
use profiler_common::blocked::Sweep;
use rustix::time::{ClockId, clock_gettime};

use crate::capture::{Kernel, Scope, kernel::refusal};

const PROGRAM: &str = "on_sweep";

/// It does nothing until it is loaded.
#[derive(Default)]
pub struct Sweeper(Option<Sweep>);

impl Sweeper {
    pub fn load(&mut self, kernel: &mut Kernel, scope: &Scope) -> Result<()> {
        let types = aya::Btf::from_sys_fs().context("cannot read the kernel's types")?;
        let loaded = program(kernel)?.load("task", &types);
        loaded.map_err(|error| refusal(PROGRAM, error))?;
        let directory = scope.cgroup.as_ref().map(fs::metadata).transpose();
        let directory = directory.context("cannot read the cgroup's id")?;
        self.0 = Some(Sweep {
            cgroup: directory.map_or(0, |directory| directory.ino()),
            ..Sweep::default()
        });
        Ok(())
    }

    pub fn run(&mut self, kernel: &mut Kernel, purpose: u32) -> Result<()> {
        let Some(sweep) = &mut self.0 else {
            return Ok(());
        };
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic))?;
        (sweep.purpose, sweep.from_ns) = (purpose, now.as_nanos() as u64);
        sweep.number = sweep.number.wrapping_add(1);
        Array::try_from(kernel.map("SWEEP")?)?.set(0, *sweep, 0)?;
        visit_all(program(kernel)?).context("cannot visit the target's threads")
    }
}

/// The program prints nothing; reading is what drives it.
fn visit_all(program: &mut Iter) -> Result<()> {
    let link = program.attach()?;
    let mut output = program.take_link(link)?.into_file()?;
    output.read_to_end(&mut Vec::new())?;
    Ok(())
}

fn program(kernel: &mut Kernel) -> Result<&mut Iter> {
    let program = kernel.ebpf.program_mut(PROGRAM);
    Ok(program.context("no task iterator")?.try_into()?)
}
