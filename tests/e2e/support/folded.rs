//! Claims about folded stacks.

use std::fmt;

/// Stacks, each `comm` first and then root to leaf, with their weights.
#[derive(Clone)]
pub struct Folded(pub Vec<(Vec<String>, u64)>);

impl Folded {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        let stacks = lines.map(|(stack, weight)| {
            (
                stack.split(';').map(String::from).collect(),
                weight.parse().unwrap(),
            )
        });
        Self(stacks.collect())
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    pub fn only(&self, keep: impl Fn(&[String]) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(stack, _)| keep(stack))
                .cloned()
                .collect(),
        )
    }

    pub fn of_comm(&self, comm: &str) -> Self {
        self.only(|stack| stack[0] == comm)
    }

    /// The stacks in which each frame of `chain`, such as `main;outer;spin`, directly calls the next.
    pub fn through(&self, chain: &str) -> Self {
        let chain: Vec<_> = chain.split(';').collect();
        self.only(|stack| stack.windows(chain.len()).any(|frames| frames == chain))
    }

    /// The stacks that reached their thread's entry.
    pub fn whole(&self) -> Self {
        self.only(|stack| stack.get(1).is_none_or(|root| root != "[truncated]"))
    }

    /// The weight of `part`, in percent.
    pub fn percent(&self, part: &Self) -> f64 {
        assert!(self.total() > 0, "there are no samples");
        100.0 * part.total() as f64 / self.total() as f64
    }

    /// Asserts that at least `percent` of the weight is in whole stacks through `chain`.
    #[track_caller]
    pub fn assert_through(&self, chain: &str, percent: f64) {
        let wanted = self.through(chain).whole();
        let share = self.percent(&wanted);
        assert!(
            share >= percent,
            "{share:.2}% through {chain}, not {percent}%; the rest:\n{}",
            self.only(|stack| wanted.0.iter().all(|(other, _)| other != stack))
        );
    }

    /// Asserts that at least `percent` of the weight is in whole stacks.
    #[track_caller]
    pub fn assert_whole(&self, percent: f64) {
        let share = self.percent(&self.whole());
        assert!(
            share >= percent,
            "{share:.2}% whole; the rest:\n{}",
            self.through("[truncated]")
        );
    }
}

/// The heaviest stacks, for a failure's message.
impl fmt::Display for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut stacks: Vec<_> = self.0.iter().collect();
        stacks.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
        stacks
            .iter()
            .take(20)
            .try_for_each(|(stack, weight)| writeln!(f, "{weight:>8} {:.400}", stack.join(";")))
    }
}
