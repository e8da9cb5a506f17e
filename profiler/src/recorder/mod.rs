//! Joins capture and naming into a stream of profiles.

mod edits;
mod origin;
mod slicer;
mod state;

use anyhow::Result;
pub use slicer::{Recipe, Slicer};

use crate::{
    capture::{self, Ending, Options, Probe},
    profile::Profile,
    symbols::Sources,
};

/// Captures, and calls `on_slice` with a self-contained, named profile for each interval, the last
/// of them after the capture's end. An error from it ends the capture.
pub fn record(
    mut options: Options<'_>,
    probes: &mut [&mut dyn Probe],
    sources: Sources,
    mut on_slice: impl FnMut(Profile) -> Result<()> + Send,
) -> Result<Ending> {
    let mut recipe = Recipe::new(&mut options.target, probes, sources);
    recipe.jit_poll = options.poll / 4;
    capture::run(options, probes, move |mut feed| {
        let mut slicer = Slicer::new(recipe);
        while let Some(batch) = slicer.next_batch(&mut feed) {
            on_slice(slicer.slice(batch))?;
        }
        Ok(())
    })
}
