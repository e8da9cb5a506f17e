//! The code that the JIT compilers of Ruby and PHP make. Their own chains have its frames.

use std::{ops::Range, sync::Arc};

use bytemuck::Zeroable;
use profiler_common::runtime::{
    Runtime,
    compiled::Walker,
    records::{Descriptor, RuntimeFrame},
};

use super::support::{Attach, Attaching, Candidate, Engine, Naming, Native};

struct Compiled(Walker);

/// `host` is as in [`Walker`]. `addresses` says where a process can have such code.
pub fn attach(
    file: &Candidate<'_>,
    host: Option<u64>,
    addresses: fn(u32) -> Range<u64>,
) -> Option<Box<Attach>> {
    let text = *file.image.layout.code_segments().next()?;
    Some(Box::new(move |Attaching { pid, bias, .. }| {
        let (mut walker, addresses) = (Walker::zeroed(), addresses(pid));
        (walker.start, walker.length) = (addresses.start, addresses.end - addresses.start);
        (walker.text, walker.text_length) = (text.address.wrapping_add(bias), text.size);
        walker.host = host.map_or(0, |host| host.wrapping_add(bias));
        Ok(Box::new(Compiled(walker)))
    }))
}

impl Engine for Compiled {
    fn object(&self) -> Arc<str> {
        Arc::default()
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor::new(Runtime::Compiled as u8, 0, &self.0)
    }

    fn name(&mut self, _frame: &RuntimeFrame) -> Option<Naming> {
        Some(Naming {
            fleeting: None,
            native: Native::Replaced,
            frames: Vec::new(),
        })
    }
}
