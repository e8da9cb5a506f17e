//! Undoing changes of inlining.
//!
//! Without debug information, an inlined call is part of its caller. So when a compiler decides
//! otherwise, one function loses time and another gains it, and nothing got slower. Such a call is
//! known by its balance: what goes through it on one side goes straight from its caller on the
//! other. It is then taken out of the stacks of both sides.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    calls::{Calls, Pair, Sums},
    judge::Judge,
};

/// In place of a callee: the caller's own code.
const OWN: u32 = u32::MAX;
/// The longest chain of calls that is taken to have been inlined at once.
const LONGEST_CHAIN: usize = 16;
/// A call is in question if, as a part of its caller, it is less than this of what it is on the
/// other side. It need not vanish, since a compiler decides for each place that makes it.
const UNSTEADY: f64 = 0.6;
/// Standard deviations within which two figures balance.
const TOLERANCE: f64 = 3.0;

/// A caller and a callee.
type Call = (u32, u32);

/// Whether any stack changed.
pub fn fold(calls: &mut Calls, judge: &Judge, sums: &[Sums]) -> bool {
    let direct = direct_calls(calls, judge);
    let unsteady = direct.iter().filter(|&(&(caller, callee), pair)| {
        let [was, is] = [0, 1]
            .map(|side| pair[side].value / sums[caller as usize].children[side].value.max(1.0));
        callee != OWN && was.min(is) < UNSTEADY * was.max(is)
    });
    let unsteady: FxHashSet<_> = unsteady.map(|(&call, _)| call).collect();
    // If the call at the start of `path` is in question: the call that the other side would make
    // in its place, and how many frames lie between.
    let shortcut = |side: usize, path: &[u32]| {
        let (&caller, rest) = path.split_first()?;
        unsteady.get(&(caller, *rest.first()?))?;
        let onward = rest[1..].iter().chain([&OWN]).take(LONGEST_CHAIN).zip(1..);
        let mut calls = onward.map(|(&callee, skipped)| ((caller, callee), skipped));
        calls.find(|(call, _)| {
            call.1 == OWN
                || direct
                    .get(call)
                    .is_some_and(|pair| pair[1 - side].value > 0.0)
        })
    };

    // For each shortcut, what takes the long way, by the first function on that way.
    let mut detours = FxHashMap::<Call, IndexMap<u32, Pair, FxBuildHasher>>::default();
    for (side, paths) in calls.paths.iter().enumerate() {
        for (path, part) in paths.iter().zip(&judge.sides[side].parts) {
            for at in 0..path.len() {
                if let Some((call, _)) = shortcut(side, &path[at..]) {
                    let ways = detours.entry(call).or_default();
                    ways.entry(path[at + 1]).or_default()[side].add(part);
                }
            }
        }
    }
    let mut folded = FxHashSet::default();
    for (call, ways) in &detours {
        let direct = direct.get(call).cloned().unwrap_or_default();
        let is_opaque = calls.functions[call.0 as usize].is_opaque;
        let balanced = balanced_ways(judge, &direct, ways, is_opaque);
        folded.extend(balanced.into_iter().map(|way| (*call, way)));
    }
    for (side, paths) in calls.paths.iter_mut().enumerate() {
        for path in paths.iter_mut().filter(|_| !folded.is_empty()) {
            let mut at = 0;
            while at < path.len() {
                if let Some((call, skipped)) = shortcut(side, &path[at..])
                    && folded.contains(&(call, path[at + 1]))
                {
                    path.drain(at + 1..=at + skipped);
                }
                at += 1;
            }
        }
    }
    !folded.is_empty()
}

fn direct_calls(calls: &Calls, judge: &Judge) -> FxHashMap<Call, Pair> {
    let mut direct = FxHashMap::<Call, (Pair, Option<(usize, usize)>)>::default();
    for (side, paths) in calls.paths.iter().enumerate() {
        for (trace, path) in paths.iter().enumerate() {
            let callees = path.iter().skip(1).chain([&OWN]);
            for call in path.iter().copied().zip(callees.copied()) {
                let (pair, last) = direct.entry(call).or_default();
                if last.replace((side, trace)) != Some((side, trace)) {
                    pair[side].add(&judge.sides[side].parts[trace]);
                }
            }
        }
    }
    (direct.into_iter().map(|(call, (pair, _))| (call, pair))).collect()
}

/// Those of `ways` whose change is made up for by the opposite change in `direct`.
fn balanced_ways(
    judge: &Judge,
    direct: &Pair,
    ways: &IndexMap<u32, Pair, FxBuildHasher>,
    is_opaque: bool,
) -> Vec<u32> {
    let growth = |pair: &Pair| {
        let [was, is] = judge.figures(pair.each_ref());
        is - was
    };
    let against = |(_, pair): &(&u32, &Pair)| growth(pair) * growth(direct) < 0.0;
    let opposed: Vec<_> = ways.iter().filter(against).collect();
    let needed: f64 = opposed.iter().map(|(_, pair)| growth(pair).abs()).sum();
    let mut balanced = Vec::new();
    if 2.0 * growth(direct).abs() >= needed {
        balanced.extend(opposed.iter().map(|(way, _)| **way));
    }
    // A small call can be lost in its caller's noise, and one call can be inlined as another
    // ceases to be. Where lines would have shown an inlined call, neither needs allowing for.
    let one_sided = |(_, pair): &(&u32, &Pair)| pair.iter().any(|side| side.value == 0.0);
    let one_sided: Vec<_> = ways.iter().filter(one_sided).collect();
    let all = || one_sided.iter().map(|(_, pair)| *pair).chain([direct]);
    let variance = all().map(|pair| judge.assumed_margin(pair.each_ref()).powi(2));
    let tolerance = TOLERANCE * variance.sum::<f64>().sqrt();
    // What was inlined on one side is part of the direct way there, so that must have room for it.
    let fits = |side: usize| {
        let figure = |pair: &Pair, side: usize| judge.figures(pair.each_ref())[side];
        let apart: f64 = one_sided.iter().map(|(_, pair)| figure(pair, side)).sum();
        apart <= figure(direct, 1 - side) + tolerance
    };
    if is_opaque && all().map(growth).sum::<f64>().abs() <= tolerance && fits(0) && fits(1) {
        balanced.extend(one_sided.iter().map(|(way, _)| **way));
    }
    balanced
}
