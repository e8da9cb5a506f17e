//! Whether a figure changed by more than noise. Every claim of a comparison is made here.

use super::noise::{Amount, Basis, Side};

/// At most this often, two recordings of the same behaviour show any significant change at all.
const FALSE_ALARMS: f64 = 0.01;

/// Among repeated runs, a smaller change of a figure can come from where its code happens to lie.
const LEAST_CHANGE: f64 = 0.02;

/// From one run to the next, a shared machine's speed can change by this factor.
const SPEED_RANGE: f64 = 1.5;

/// When a share grew, either the function got slower or the rest got faster. The runs' times must
/// favour the first by this much, in squared standard deviations, for it to be the verdict.
const PREFERENCE: f64 = 4.0;

#[derive(Debug)]
pub struct Judge {
    pub basis: Basis,
    pub sides: [Side; 2],
}

/// Figures are those of the basis.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    pub was: f64,
    pub difference: f64,
    /// The plain difference, which is `difference` unless that is `relative`.
    pub measured: f64,
    /// One standard deviation of the difference.
    pub margin: f64,
    pub significant: bool,
    /// The machine's speed varied too much to see the change directly, so it was measured against
    /// the rest of each run. It is then real even if not significant, but may be the rest's.
    pub relative: bool,
    /// The change as a part of the total, with its sign.
    pub effect: f64,
    /// Grows with the effect, and as the code that has it gets less.
    pub concentration: f64,
}

impl Verdict {
    /// Whether it looks like a change, though there is too little data to be sure.
    pub fn is_doubtful(&self) -> bool {
        let size = self.difference.abs();
        !self.significant && size > 2.0 * self.margin && size > LEAST_CHANGE * self.was.abs()
    }
}

impl Judge {
    pub fn test(&self, pair: [&Amount; 2]) -> Verdict {
        let [was, is] = self.figures(pair);
        let totals = self.figures(self.totals()).map(f64::abs);
        let share = ((was.abs() + is.abs()) / (totals[0] + totals[1])).min(1.0);
        let mut verdict = Verdict {
            was,
            difference: is - was,
            measured: is - was,
            ..Verdict::default()
        };
        if totals.contains(&0.0) || share == 0.0 {
            return verdict;
        }
        // Chance reaches z standard deviations with a probability well below exp(−z²/2). Each
        // figure gets a part of the false alarms in proportion to its share (weighted Bonferroni).
        let limit = -2.0 * (FALSE_ALARMS * share).ln();
        verdict.effect = verdict.difference / totals[0];
        if self.sides.iter().all(|side| side.runs > 1) {
            self.test_runs(pair, limit, &mut verdict);
        } else {
            verdict.margin = self.assumed_margin(pair);
            let unexplained = (verdict.difference - self.by_speed(pair)) / verdict.difference;
            let change = verdict.difference * unexplained.clamp(0.0, 1.0);
            verdict.significant = change.powi(2) > limit * verdict.margin.powi(2);
        }
        verdict.concentration = verdict.effect.abs() / share.sqrt();
        verdict
    }

    pub fn totals(&self) -> [&Amount; 2] {
        self.sides.each_ref().map(|side| &side.total)
    }

    pub fn figures(&self, pair: [&Amount; 2]) -> [f64; 2] {
        [0, 1].map(|side| pair[side].value * self.sides[side].factor)
    }

    /// How much of a change the machine's speed could explain, going by the rest of the program.
    fn by_speed(&self, pair: [&Amount; 2]) -> f64 {
        let running =
            |pair: [&Amount; 2]| [0, 1].map(|it| pair[it].running * self.sides[it].factor);
        let (own, all) = (running(pair), running(self.totals()));
        let rest = [all[0] - own[0], all[1] - own[1]];
        let [was, is] = if rest[0] > all[0] / 10.0 { rest } else { all };
        match was > 0.0 {
            true => own[0] * ((is / was).clamp(1.0 / SPEED_RANGE, SPEED_RANGE) - 1.0),
            false => 0.0,
        }
    }

    /// One standard deviation of the difference, from sampling and from the drift that is assumed.
    pub fn assumed_margin(&self, pair: [&Amount; 2]) -> f64 {
        let exposure: f64 = self.sides.iter().map(|side| 1.0 / side.factor).sum();
        let pooled = (pair[0].value.abs() + pair[1].value.abs()) / exposure;
        let variance = |(side, amount): (&Side, &Amount)| {
            // A side that saw nothing has the noise of what it should have seen.
            let sampling = amount.variance.max(pooled / side.factor * side.grain());
            let mut variance = sampling + amount.drift.powi(2);
            if self.basis == Basis::Shares {
                let Amount { drift, .. } = side.total;
                let rest = side.total.variance - amount.variance + (drift - amount.drift).powi(2);
                variance = variance * (1.0 - pooled).powi(2) + rest.max(0.0) * pooled.powi(2);
            }
            (variance + side.background) * side.factor.powi(2)
        };
        self.sides
            .iter()
            .zip(pair)
            .map(variance)
            .sum::<f64>()
            .sqrt()
    }

    /// Takes the noise from the spread of the runs. A machine's speed moves all times together,
    /// so shares are tested too, which show a small change where times cannot.
    fn test_runs(&self, pair: [&Amount; 2], limit: f64, verdict: &mut Verdict) {
        let runs = (self.sides[0].runs + self.sides[1].runs) as f64;
        // A few runs can agree by luck. A timer can do better than independent samples, but this
        // credits it with no more than a third of their error.
        let grain = self.sides[0].grain().max(self.sides[1].grain());
        let least = (pair[0].variance + pair[1].variance) / runs / 9.0 + grain.powi(2);
        let compare = |least: f64, figure: fn(f64, f64) -> f64| {
            let of_side = |side: usize| {
                let at = |amount: &Amount, run| amount.by_run.get(run).copied().unwrap_or(0.0);
                let Side { total, runs, .. } = &self.sides[side];
                Vec::from_iter((0..*runs).map(|run| figure(at(pair[side], run), at(total, run))))
            };
            Student::new([0, 1].map(of_side), least)
        };
        let is_large = |difference: f64| difference.abs() > LEAST_CHANGE * verdict.was.abs();
        let time = compare(least, |part, _| part);
        verdict.margin = time.margin;
        verdict.significant = time.evidence() > limit && is_large(verdict.difference);

        let total = self.figures(self.totals())[0];
        let share = compare(least / total.powi(2), |part, total| part / total.max(1.0));
        let [share_was, share_is] = share.means;
        // What the figure gained if the rest took the same time in every run.
        let gain = total / (1.0 - share_is);
        let difference = gain * (share_is - share_was);
        let is_minor = share_was.max(share_is) < 0.9;
        if !verdict.significant && share.evidence() > limit && is_minor && is_large(difference) {
            let rest = compare(least, |part, total| total - part);
            let agrees = difference * verdict.difference > 0.0;
            *verdict = Verdict {
                was: verdict.was,
                measured: verdict.measured,
                difference,
                margin: gain * share.margin,
                significant: agrees && time.evidence() - rest.evidence() > PREFERENCE,
                relative: true,
                effect: share_is - share_was,
                concentration: 0.0,
            };
        }
    }
}

/// Student's test of two means.
struct Student {
    means: [f64; 2],
    /// One standard deviation of their difference.
    margin: f64,
    freedom: f64,
}

impl Student {
    /// The variance of one value is taken to be `least` at least.
    fn new(values: [Vec<f64>; 2], least: f64) -> Self {
        let counts = values.each_ref().map(|values| values.len() as f64);
        let means = [0, 1].map(|side| values[side].iter().sum::<f64>() / counts[side]);
        let squares = |side: usize| {
            values[side]
                .iter()
                .map(move |it| (it - means[side]).powi(2))
        };
        let freedom = counts[0] + counts[1] - 2.0;
        let variance = squares(0).chain(squares(1)).sum::<f64>() / freedom;
        Self {
            means,
            margin: (variance.max(least) * (1.0 / counts[0] + 1.0 / counts[1])).sqrt(),
            freedom,
        }
    }

    /// The squared normal deviate that is as unlikely as this t, by Wallace's approximation.
    fn evidence(&self) -> f64 {
        let t = (self.means[1] - self.means[0]) / self.margin.max(f64::MIN_POSITIVE);
        (self.freedom - 0.5) * (t.powi(2) / self.freedom).ln_1p()
    }
}

#[cfg(test)]
mod tests {
    use super::Student;

    #[test]
    fn evidence_agrees_with_the_tables_of_t() {
        // Each t has a two-sided probability of 0.001, as has a normal deviate of 3.29.
        for (freedom, t) in [(4.0, 8.610), (8.0, 5.041), (18.0, 3.922)] {
            let student = Student {
                means: [0.0, t],
                margin: 1.0,
                freedom,
            };
            assert!((student.evidence().sqrt() - 3.29).abs() < 0.1, "{freedom}");
        }
    }
}
