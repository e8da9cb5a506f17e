//! Functions that have taken the place of another, as after a change of name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Calls, Sums};

/// For each new function, one that is gone and had the same caller. The largest are paired first.
pub fn predecessors(calls: &Calls, sums: &[Sums]) -> FxHashMap<usize, usize> {
    let size = |function: u32, side: usize| sums[function as usize].children[side].value;
    // By caller: those that only this side has.
    let [gone, new] = [0, 1].map(|side| {
        let mut found = FxHashMap::<u32, FxHashSet<u32>>::default();
        for call in calls.paths[side].iter().flat_map(|path| path.windows(2)) {
            if size(call[1], 1 - side) == 0.0 {
                found.entry(call[0]).or_default().insert(call[1]);
            }
        }
        found
    });
    let largest_first = |functions: &FxHashSet<u32>, side| {
        let mut sorted = Vec::from_iter(functions.iter().copied());
        sorted.sort_by(|&a, &b| size(b, side).total_cmp(&size(a, side)).then(a.cmp(&b)));
        sorted
    };
    let (mut pairs, mut taken) = (FxHashMap::default(), FxHashSet::default());
    for (caller, new) in &new {
        let gone = gone.get(caller).map(|gone| largest_first(gone, 0));
        for (new, gone) in largest_first(new, 1)
            .into_iter()
            .zip(gone.into_iter().flatten())
        {
            if !pairs.contains_key(&(new as usize)) && taken.insert(gone) {
                pairs.insert(new as usize, gone as usize);
            }
        }
    }
    pairs
}
