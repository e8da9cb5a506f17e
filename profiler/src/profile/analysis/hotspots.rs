//! Weight by source line or by instruction.

use std::collections::BTreeMap;

use super::{Site, Stacks, Weight};

#[derive(Clone, Copy, Debug, Default)]
pub struct Spot {
    pub own: Weight,
    /// With everything that is called from there. A sample counts once, even under recursion.
    pub children: Weight,
    last_trace: Option<usize>,
}

/// Whether a sample in inlined code belongs to the place that it was inlined at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inlined {
    IsCallee,
    IsOwn,
}

/// Sums samples by `place`, which gives nothing for the sites that are of no interest.
pub fn hotspots<K: Ord>(
    stacks: &Stacks,
    inlined: Inlined,
    place: impl Fn(&Site) -> Option<K>,
) -> BTreeMap<K, Spot> {
    let mut positions = BTreeMap::new();
    let position_of_site: Vec<_> = (stacks.sites.iter())
        .map(|site| {
            let next = positions.len();
            Some(*positions.entry(place(site)?).or_insert(next))
        })
        .collect();
    let mut spots = vec![Spot::default(); positions.len()];
    for (number, trace) in stacks.traces.iter().enumerate() {
        let mut in_leaf = true;
        for step in trace.steps.clone() {
            if let Some(position) = position_of_site[stacks.steps[step] as usize] {
                let spot = &mut spots[position];
                if spot.last_trace.replace(number) != Some(number) {
                    spot.children += trace.weight;
                    if in_leaf {
                        spot.own += trace.weight;
                    }
                }
            }
            in_leaf = in_leaf && inlined == Inlined::IsOwn && stacks.site_at(step).inlined;
        }
    }
    (positions
        .into_iter()
        .map(|(key, position)| (key, spots[position])))
    .collect()
}
