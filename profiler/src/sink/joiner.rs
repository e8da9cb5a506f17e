//! One profile for each interval, although a capture cuts its slices early when programs come and
//! go or a JIT replaces code. Each profile costs a transaction, or an insert.

use std::time::Duration;

use crate::profile::Profile;

/// So that an event that floods is held for no longer than its capture would hold it.
const MAX_SAMPLES: usize = 1 << 16;

pub struct Joiner {
    interval_ns: u64,
    /// The length of all slices so far.
    elapsed_ns: u64,
    open: Option<Profile>,
}

impl Joiner {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval_ns: (interval.as_nanos() as u64).max(1),
            elapsed_ns: 0,
            open: None,
        }
    }

    /// Gives the profiles that `slice` completes.
    pub fn add(&mut self, slice: Profile) -> impl Iterator<Item = Profile> + use<> {
        let before_step = self
            .open
            .take_if(|open| open.about.start_ns + open.about.duration_ns != slice.about.start_ns);
        let intervals = self.elapsed_ns / self.interval_ns;
        self.elapsed_ns += slice.about.duration_ns;
        match &mut self.open {
            Some(open) => {
                open.absorb(&slice);
                open.combine_samples();
            }
            None => self.open = Some(slice),
        }
        let is_due = self.elapsed_ns / self.interval_ns > intervals;
        let whole = (self.open).take_if(|open| is_due || open.samples.len() > MAX_SAMPLES);
        before_step.into_iter().chain(whole)
    }

    pub fn finish(self) -> Option<Profile> {
        self.open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_join_up_to_each_tick_but_not_across_a_clock_step() {
        let mut joiner = Joiner::new(Duration::from_nanos(10));
        let mut whole = Vec::new();
        for (start_ns, duration_ns) in [(100, 3), (103, 8), (111, 9), (120, 2), (900, 1), (901, 1)]
        {
            let mut slice = Profile::default();
            (slice.about.start_ns, slice.about.duration_ns) = (start_ns, duration_ns);
            whole.extend(joiner.add(slice));
        }
        whole.extend(joiner.finish());
        let spans = whole
            .iter()
            .map(|p| (p.about.start_ns, p.about.duration_ns));
        assert_eq!(
            Vec::from_iter(spans),
            [(100, 11), (111, 9), (120, 2), (900, 2)]
        );
    }
}
