//! Sums of samples, their shares, and how far a share can be trusted.

use std::{iter::Sum, ops::AddAssign};

use crate::profile::{EventId, Profile, Rate, Sample};

/// The sum of some samples of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    pub count: u64,
    pub value: i64,
    /// The sum of each sample's squared value. A few heavy samples say less than many light ones.
    pub squares: f64,
}

impl Weight {
    /// For use as a key, which a float cannot be.
    pub fn bits(self) -> (u64, i64, u64) {
        (self.count, self.value, self.squares.to_bits())
    }
}

impl From<&Sample> for Weight {
    fn from(sample: &Sample) -> Self {
        Self {
            count: sample.count,
            value: sample.value,
            squares: (sample.value as f64).powi(2) / sample.count.max(1) as f64,
        }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.value = self.value.saturating_add(other.value);
        self.squares += other.squares;
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
}

/// Everything that shares are taken of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub weight: Weight,
    /// The sum of absolute values, which is not `weight.value` in an imported difference.
    pub magnitude: f64,
    /// Samples whose stack did not reach its thread's entry.
    pub truncated: u64,
    exact: bool,
}

impl Total {
    pub fn of(profile: &Profile, event: EventId) -> Self {
        let samples = profile.samples.iter();
        Self::over(profile, event, samples.filter(|s| s.event == event))
    }

    pub(super) fn over<'a>(
        profile: &Profile,
        event: EventId,
        samples: impl Iterator<Item = &'a Sample>,
    ) -> Self {
        let mut total = Self {
            exact: profile.events[event].rate == Rate::Exact,
            ..Self::default()
        };
        let mut truncated = vec![None; profile.stacks.len()];
        for sample in samples {
            total.weight += sample.into();
            total.magnitude += sample.value.unsigned_abs() as f64;
            let known = &mut truncated[sample.stack.index()];
            if *known.get_or_insert_with(|| profile.is_truncated(sample.stack)) {
                total.truncated = total.truncated.saturating_add(sample.count);
            }
        }
        total
    }

    /// The share of `part`, in percent.
    pub fn percent(&self, part: Weight) -> f64 {
        100.0 * part.value as f64 / self.magnitude.max(1.0)
    }

    /// Whether shares have a sampling error that can be worked out.
    pub fn is_sampled(&self) -> bool {
        !self.exact && self.weight.count > 0 && self.weight.squares > 0.0
    }

    /// One standard deviation of the share of `part`, in percentage points.
    ///
    /// This is the variance of a ratio estimator, Σw²(x − F)² / (Σw)². With equal weights it
    /// comes to the binomial's F(1 − F) / N.
    pub fn margin(&self, part: Weight) -> Option<f64> {
        let share = (self.percent(part) / 100.0).abs();
        let outside = (self.weight.squares - part.squares).max(0.0);
        let spread = part.squares * (1.0 - share).powi(2) + outside * share.powi(2);
        self.is_sampled()
            .then(|| 100.0 * spread.sqrt() / self.magnitude)
    }

    /// How many samples of equal weight would tell as much as these do (Kish's effective size).
    pub fn effective_samples(&self) -> Option<f64> {
        self.is_sampled()
            .then(|| self.magnitude.powi(2) / self.weight.squares)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::analysis::example::{self, EVENT};

    fn first_margin(profile: &Profile) -> Option<f64> {
        Total::of(profile, EVENT).margin((&profile.samples[0]).into())
    }

    #[test]
    fn the_margin_of_equal_samples_is_binomial() {
        let margin = first_margin(&example::profile(&[("a", 100), ("b", 300)])).unwrap();
        let expected = 100.0 * (400.0_f64 * 0.25 * 0.75).sqrt() / 400.0;
        assert!((margin - expected).abs() < 1e-9, "{margin}");
    }

    #[test]
    fn a_share_that_rests_on_one_heavy_sample_is_uncertain() {
        let mut profile = example::profile(&[("a", 10_000), ("b", 10_000)]);
        assert!(first_margin(&profile).unwrap() < 0.4);
        profile.samples[0].count = 1;
        assert!(first_margin(&profile).unwrap() > 24.0);
    }

    #[test]
    fn an_exact_count_has_no_margin() {
        let profile = example::with_rate(Rate::Exact, &[("a", 1), ("b", 3)]);
        assert_eq!(first_margin(&profile), None);
    }

    #[test]
    fn gains_and_losses_do_not_cancel_in_the_total() {
        let mut profile = example::profile(&[("a", 5), ("b", 5)]);
        profile.samples[0].value *= -1;
        let total = Total::of(&profile, EVENT);
        assert_eq!(total.percent((&profile.samples[0]).into()), -50.0);
    }
}
