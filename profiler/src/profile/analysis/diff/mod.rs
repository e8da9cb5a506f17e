//! What changed between two profiles, and whether sampling noise could explain it.

mod namesakes;
mod programs;

use indexmap::IndexMap;
pub use namesakes::Identity;

use super::{Stacks, Total, Weight};
use crate::profile::{EventId, Profile};

/// At most this often, two samplings of the same behaviour show any significant change at all.
const FALSE_ALARMS: f64 = 0.01;

/// Interrupts and page faults come in bursts, so a handful of samples in a function that had none
/// says less than independent samples would. Every share is tested as if it lay on top of this one.
const BACKGROUND: f64 = 0.01;

/// The events to compare: the first of `before` that `after` has too, failing that the first of
/// each, as long as both have samples.
pub fn matching_events(before: &Profile, after: &Profile) -> Option<(EventId, EventId)> {
    let (before_ids, after_ids) = (sampled_events(before), sampled_events(after));
    let shared = before_ids.iter().find_map(|&ours| {
        let same = |id: &&EventId| after.events[**id].name == before.events[ours].name;
        Some((ours, *after_ids.iter().find(same)?))
    });
    shared.or(before_ids.first().copied().zip(after_ids.first().copied()))
}

fn sampled_events(profile: &Profile) -> Vec<EventId> {
    let ids = profile.events.iter().map(|(id, _)| id);
    ids.filter(|&id| profile.samples.iter().any(|sample| sample.event == id))
        .collect()
}

/// Names everything alike on both sides, so that an [`Identity`] is one function.
pub fn prepare(before: &mut Profile, after: &mut Profile) {
    programs::unite_renamed([before, after]);
    programs::pool_unnamed_code(before, after);
    programs::pool_unnamed_code(after, before);
    namesakes::pair_up([before, after]);
}

/// One function in both profiles. Each pair is before, then after.
#[derive(Clone, Debug)]
pub struct Change {
    pub identity: Identity,
    pub own: [Weight; 2],
    pub children: [Weight; 2],
    /// Whether the self share changed by more than noise.
    pub significant: bool,
}

pub struct Diff {
    pub totals: [Total; 2],
    /// Significant changes first, then by the size of the change in self share.
    pub changes: Vec<Change>,
}

impl Diff {
    pub fn new(before: &Stacks, after: &Stacks) -> Self {
        let mut sums = IndexMap::<Identity, [[Weight; 2]; 2]>::new();
        for (side, stacks) in [before, after].into_iter().enumerate() {
            let mut rows = vec![None; stacks.symbols.len()];
            for site in &stacks.sites {
                rows[site.symbol.index()].get_or_insert_with(|| {
                    let entry = sums.entry(Identity::of(stacks.symbol(site.symbol)));
                    let row = entry.index();
                    entry.or_default();
                    row
                });
            }
            let mut last_trace = vec![None; sums.len()];
            for (number, trace) in stacks.traces.iter().enumerate() {
                let path = stacks.sites(trace).filter_map(|s| rows[s.symbol.index()]);
                for (depth, row) in path.enumerate() {
                    let [own, children] = &mut sums[row];
                    if depth == 0 {
                        own[side] += trace.weight;
                    }
                    if last_trace[row].replace(number) != Some(number) {
                        children[side] += trace.weight;
                    }
                }
            }
        }
        let totals = [before.total, after.total];
        let tested = sums.values().filter(|[own, _]| has_weight(*own)).count();
        let changes = sums.into_iter().map(|(identity, [own, children])| Change {
            identity,
            own,
            children,
            significant: is_significant(&totals, own, tested),
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by(|a, b| {
            let size = |pair| growth(&totals, pair).abs();
            (b.significant.cmp(&a.significant))
                .then(size(b.own).total_cmp(&size(a.own)))
                .then(size(b.children).total_cmp(&size(a.children)))
                .then_with(|| a.identity.cmp(&b.identity))
        });
        Self { totals, changes }
    }

    /// The functions whose self share grew significantly, and by more than `points`.
    pub fn grown_by(&self, points: f64) -> impl Iterator<Item = &Change> {
        let grown = move |c: &&Change| c.significant && growth(&self.totals, c.own) > points;
        self.changes.iter().filter(grown)
    }
}

pub fn has_weight(pair: [Weight; 2]) -> bool {
    pair.iter().any(|weight| weight.value != 0)
}

/// The change in share, in percentage points.
pub fn growth(totals: &[Total; 2], [before, after]: [Weight; 2]) -> f64 {
    totals[1].percent(after) - totals[0].percent(before)
}

/// Whether a share changed by more than sampling explains, when it is one of `comparisons`.
///
/// The evidence is the log-likelihood ratio L of two shares against one (half of the G statistic).
/// By Chernoff's bound, chance reaches L with a probability of about 2·exp(−L) at most, even for
/// counts too small for the normal approximation. Bonferroni's correction then shares
/// [`FALSE_ALARMS`] among the comparisons.
pub fn is_significant(totals: &[Total; 2], pair: [Weight; 2], comparisons: usize) -> bool {
    let shares = [0, 1].map(|side| (totals[side].percent(pair[side]) / 100.0).clamp(0.0, 1.0));
    let shares = shares.map(|share| BACKGROUND + (1.0 - 2.0 * BACKGROUND) * share);
    let evidence = match totals.map(|total| total.effective_samples()) {
        [Some(n), Some(m)] => {
            let pooled = (n * shares[0] + m * shares[1]) / (n + m);
            n * divergence(shares[0], pooled) + m * divergence(shares[1], pooled)
        }
        [Some(n), None] => n * divergence(shares[0], shares[1]),
        [None, Some(m)] => m * divergence(shares[1], shares[0]),
        // Exact counts have no noise, so any change that shows in two decimals is real.
        [None, None] => return growth(totals, pair).abs() >= 0.005,
    };
    evidence > (2.0 * comparisons.max(1) as f64 / FALSE_ALARMS).ln()
}

/// The Kullback-Leibler divergence between two shares.
fn divergence(seen: f64, expected: f64) -> f64 {
    let term = |p: f64, q: f64| p * (p / q).ln();
    term(seen, expected) + term(1.0 - seen, 1.0 - expected)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::analysis::example::stacks;

    fn significant(before: &[(&str, u64)], after: &[(&str, u64)]) -> Vec<String> {
        let changes = Diff::new(&stacks(before), &stacks(after)).changes;
        let changes = changes.into_iter().filter(|change| change.significant);
        changes.map(|change| change.identity.name).collect()
    }

    #[test]
    fn the_same_change_needs_enough_samples() {
        let run = |n: u64| {
            significant(
                &[("main;hot", n), ("main;rest", 3 * n)],
                &[("main;hot", 2 * n), ("main;rest", 2 * n)],
            )
        };
        assert!(run(5).is_empty());
        assert_eq!(run(50), ["hot", "rest"]);
    }

    #[test]
    fn a_short_burst_is_noise_but_a_small_lasting_cost_is_not() {
        let run = |n: u64| significant(&[("a", 100 * n)], &[("a", 98 * n), ("new", 2 * n)]);
        assert!(run(6).is_empty());
        assert!(run(30).contains(&"new".to_owned()));
    }

    #[test]
    fn a_longer_recording_is_no_change() {
        let longer = [("a", 10_000), ("b", 30_000)];
        assert!(significant(&[("a", 1000), ("b", 3000)], &longer).is_empty());
    }

    #[test]
    fn names_match_across_rebuilds() {
        let before = [
            ("f.constprop.0.isra.0", 900),
            ("m::g::h0123456789abcdef", 500),
            ("h(int) [clone .cold]", 700),
        ];
        let after = [
            ("f.llvm.4711", 900),
            ("m::g::hfedcba9876543210", 500),
            ("h(int)", 700),
        ];
        assert!(significant(&before, &after).is_empty());
    }

    /// Testing each of 300 functions at 5% on its own would raise an alarm in nearly every pair.
    #[test]
    fn samplings_of_one_behaviour_rarely_differ() {
        let names: Vec<_> = (0..300).map(|number| format!("f{number}")).collect();
        let mut random = fastrand::Rng::with_seed(5);
        let mut sample = |size| {
            let mut counts: Vec<_> = names.iter().map(|name| (name.as_str(), 0)).collect();
            (0..size).for_each(|_| counts[(random.f64().powi(3) * 300.0) as usize].1 += 1);
            counts
        };
        let alarms = (0..100).filter(|_| !significant(&sample(500), &sample(5000)).is_empty());
        assert!(alarms.count() <= 1);
    }
}
