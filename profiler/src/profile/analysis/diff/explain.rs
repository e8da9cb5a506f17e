//! The call paths that best explain a change.
//!
//! A change shows in a function, in all of its callers and in some of its callees. The best account
//! is the one that puts the most of it in the least code. Its samples are then set aside, and what
//! is left is explained in the same way.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{
    calls::{Calls, Pair},
    judge::{Judge, Verdict},
};

const MOST_FINDINGS: usize = 5;
/// Accounts whose concentrations are within this ratio are as good as each other.
const AS_GOOD: f64 = 0.95;
/// A callee that says less than its caller, such as a system call, must be this much better.
const CLEARLY_BETTER: f64 = 1.15;
/// Callers are named for as long as one of them has this much of the change.
const MOST_OF_IT: f64 = 0.7;
const MOST_STEPS: usize = 256;

#[derive(Clone, Debug)]
pub struct Finding {
    /// Root first, and the function that changed last. It starts where its callers are many.
    pub path: Vec<String>,
    /// The change is in the function's own code, and its callees are left out.
    pub is_own: bool,
    pub verdict: Verdict,
}

/// A frame of a trace.
#[derive(Clone, Copy)]
struct Cursor {
    side: usize,
    trace: usize,
    depth: usize,
}

/// The traces that go through a function.
#[derive(Clone)]
struct Account {
    function: u32,
    cursors: Vec<Cursor>,
    verdict: Verdict,
}

struct Search<'a> {
    calls: &'a Calls,
    judge: &'a Judge,
    /// By side and trace.
    explained: FxHashSet<(usize, usize)>,
}

/// `verdicts` has those of each function's own code, and of the function with its callees.
pub fn findings(calls: &Calls, judge: &Judge, verdicts: &[[Verdict; 2]]) -> Vec<Finding> {
    let mut search = Search {
        calls,
        judge,
        explained: FxHashSet::default(),
    };
    // A change that may be the rest's is only worth naming when there is no other.
    let any_significant = verdicts.iter().flatten().any(|it| it.significant);
    let counts = |it: &Verdict| it.significant || it.relative && !any_significant;
    let mut findings = Vec::new();
    let mut left = verdicts.to_vec();
    while let Some((account, is_own)) = search.best(&left, counts) {
        let account = if is_own {
            account
        } else {
            search.descend(account)
        };
        findings.push(search.conclude(account, is_own));
        if !any_significant || findings.len() == MOST_FINDINGS {
            break;
        }
        let sums = calls.sums(judge, |side, trace| {
            !search.explained.contains(&(side, trace))
        });
        for (verdicts, sums) in left.iter_mut().zip(sums) {
            for (verdict, pair) in verdicts.iter_mut().zip([sums.own, sums.children]) {
                if verdict.significant {
                    *verdict = judge.test(pair.each_ref());
                }
            }
        }
    }
    findings
}

impl Search<'_> {
    /// The outermost of the functions that explain most, and whether its own code alone does.
    fn best(
        &self,
        verdicts: &[[Verdict; 2]],
        counts: impl Fn(&Verdict) -> bool,
    ) -> Option<(Account, bool)> {
        let score = |function: u32, kind: usize| {
            let verdict = &verdicts[function as usize][kind];
            match self.calls.functions[function as usize].is_system {
                _ if !counts(verdict) => 0.0,
                true => verdict.concentration / CLEARLY_BETTER,
                false => verdict.concentration,
            }
        };
        let scores = |kind| (0..verdicts.len() as u32).map(move |function| score(function, kind));
        let [own, total] = [0, 1].map(|kind| scores(kind).fold(0.0, f64::max));
        let is_own = total < AS_GOOD * own;
        let (kind, least) = if is_own {
            (0, own)
        } else {
            (1, AS_GOOD * total)
        };
        let is_good = |&function: &u32| least > 0.0 && score(function, kind) >= least;
        let firsts = self.paths().filter_map(|(_, path)| {
            let depth = path.iter().position(is_good)?;
            Some((depth, path[depth]))
        });
        let (_, function) = firsts.min()?;
        let cursors = self.paths().filter_map(|((side, trace), path)| {
            let depth = match is_own {
                true => (path.last() == Some(&function)).then(|| path.len() - 1),
                false => path.iter().position(|&it| it == function),
            };
            Some(Cursor {
                side,
                trace,
                depth: depth?,
            })
        });
        Some((self.account(function, cursors.collect()), is_own))
    }

    /// Follows callees for as long as they explain as much.
    fn descend(&self, start: Account) -> Account {
        let is_system = |it: &Account| self.calls.functions[it.function as usize].is_system;
        let (mut best, mut current) = (start.clone(), start);
        for _ in 0..MOST_STEPS {
            let Some(next) = self.step(&current, 1) else {
                break;
            };
            let gain = next.verdict.concentration / best.verdict.concentration;
            if gain < AS_GOOD {
                break;
            }
            // A caller that is new, or gone, is the news, whatever it calls.
            let is_news = [0, 1]
                .iter()
                .any(|&side| best.cursors.iter().all(|it| it.side == side));
            if gain >= CLEARLY_BETTER || !is_system(&next) && !is_news {
                best = next.clone();
            }
            current = next;
        }
        best
    }

    /// Adds the callers that the change is under, and sets its samples aside.
    fn conclude(&mut self, mut account: Account, is_own: bool) -> Finding {
        let name = |function: u32| {
            let (identity, _) = self.calls.functions.get_index(function as usize)?;
            Some(identity.name.clone())
        };
        let least = MOST_OF_IT * account.verdict.effect.abs();
        let mut path = Vec::from_iter(name(account.function));
        while let Some(next) = self.step(&account, -1)
            && next.verdict.effect.abs() >= least
            && path.len() < MOST_STEPS
        {
            path.extend(name(next.function));
            account = next;
        }
        path.reverse();
        (self.explained).extend(account.cursors.iter().map(|it| (it.side, it.trace)));
        Finding {
            path,
            is_own,
            verdict: account.verdict,
        }
    }

    /// The callee (1) or caller (-1) that has the most of the same change, if that is as certain.
    fn step(&self, from: &Account, direction: isize) -> Option<Account> {
        let mut groups = IndexMap::<u32, Vec<Cursor>, FxBuildHasher>::default();
        for cursor in &from.cursors {
            if let Some(depth) = cursor.depth.checked_add_signed(direction)
                && let Some(&function) = self.calls.paths[cursor.side][cursor.trace].get(depth)
            {
                let cursors = groups.entry(function).or_default();
                cursors.push(Cursor { depth, ..*cursor });
            }
        }
        let accounts = groups
            .into_iter()
            .map(|(it, cursors)| self.account(it, cursors));
        let alike = accounts.filter(|Account { verdict, .. }| {
            (verdict.significant || verdict.relative && !from.verdict.significant)
                && verdict.effect * from.verdict.effect > 0.0
        });
        alike.max_by(|a, b| a.verdict.effect.abs().total_cmp(&b.verdict.effect.abs()))
    }

    fn account(&self, function: u32, cursors: Vec<Cursor>) -> Account {
        let mut pair = Pair::default();
        for cursor in &cursors {
            pair[cursor.side].add(&self.judge.sides[cursor.side].parts[cursor.trace]);
        }
        Account {
            function,
            cursors,
            verdict: self.judge.test(pair.each_ref()),
        }
    }

    /// Those that are yet to be explained, with their side and trace.
    fn paths(&self) -> impl Iterator<Item = ((usize, usize), &Vec<u32>)> {
        let sides = self.calls.paths.iter().zip(0..);
        let all = sides.flat_map(|(paths, side)| (0..).map(move |trace| (side, trace)).zip(paths));
        all.filter(|(trace, _)| !self.explained.contains(trace))
    }
}
