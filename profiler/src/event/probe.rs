//! Probes on the kernel's functions.

use std::ffi::CString;

use anyhow::{Context, Result};
use perf_event::{Builder, events::KProbe};

use super::spec::nearest;
use crate::{
    error::{Hint, failure},
    symbols::kernel_function_names,
};

pub(super) fn kprobe(function: &str) -> Result<Builder<'static>> {
    let probe = KProbe::for_function(false, CString::new(function)?, 0)
        .ok()
        .context("this kernel has no kprobes (CONFIG_KPROBE_EVENTS)")
        .hint("a tracepoint may mark the same place: see `profiler list tracepoint`")?;
    Ok(Builder::new(probe))
}

pub fn check_kernel_function(name: &str) -> Result<()> {
    let functions = kernel_function_names()?;
    if functions.iter().any(|function| function == name) {
        return Ok(());
    }
    let otherwise = "it may be inlined, or in a module that is not loaded; see /proc/kallsyms";
    Err(failure(
        format!("the kernel has no function called {name:?}"),
        nearest(name, functions.iter().map(String::as_str)).unwrap_or(otherwise.into()),
    ))
}
