//! Probing a kernel function through a BPF trampoline, where the kernel has no kprobes.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
};

use anyhow::{Context, Result};
use aya::{Btf, programs::FEntry};
use profiler_common::control::Cookie;

use crate::capture::Kernel;

const PROGRAM: &str = "on_fentry";

/// Samples `function` until the link is dropped.
pub fn attach(kernel: &mut Kernel, function: &str, cookie: Cookie) -> Result<OwnedFd> {
    let program = kernel.ebpf.program_mut(PROGRAM).context(PROGRAM)?;
    let program: &mut FEntry = program.try_into()?;
    // It is verified for one function. An earlier copy lives on in its link.
    let _ = program.unload();
    program
        .load(function, &Btf::from_sys_fs()?)
        .map_err(|error| match error {
            aya::programs::ProgramError::LoadError { io_error, .. } => io_error.into(),
            other => anyhow::Error::from(other),
        })?;
    Ok(link(program.fd()?.as_fd().as_raw_fd(), cookie)?)
}

/// aya's own has no cookie.
fn link(program: RawFd, cookie: Cookie) -> io::Result<OwnedFd> {
    const LINK_CREATE: i32 = 28;
    const TRACE_FENTRY: u64 = 24;
    // `link_create` of `union bpf_attr`: program and target, kind and flags, type id, cookie.
    let attributes = [program as u64, TRACE_FENTRY, 0, cookie.0];
    let size = size_of_val(&attributes);
    // SAFETY: the attributes hold no address, and the command gives a descriptor of our own.
    unsafe {
        match libc::syscall(libc::SYS_bpf, LINK_CREATE, &raw const attributes, size) {
            -1 => Err(io::Error::last_os_error()),
            link => Ok(OwnedFd::from_raw_fd(link as RawFd)),
        }
    }
}
