//! One function, between its callers and its callees.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Stacks, SymbolId, Weight};

/// Each sample counts once for each neighbour, so with recursion a side can add up to more than
/// `children`.
#[derive(Debug, Default)]
pub struct Butterfly {
    pub own: Weight,
    pub children: Weight,
    /// Heaviest first.
    pub callers: Vec<(SymbolId, Weight)>,
    pub callees: Vec<(SymbolId, Weight)>,
}

impl Butterfly {
    pub fn new(stacks: &Stacks, symbol: SymbolId) -> Self {
        let mut butterfly = Self::default();
        let (mut callers, mut callees) = (Side::default(), Side::default());
        let symbol_at = |step| stacks.site_at(step).symbol;
        for (number, trace) in stacks.traces.iter().enumerate() {
            let mut met = false;
            for step in (trace.steps.clone()).filter(|&step| symbol_at(step) == symbol) {
                met = true;
                if step == trace.steps.start {
                    butterfly.own += trace.weight;
                } else {
                    callees.add(symbol_at(step - 1), number, trace.weight);
                }
                if step + 1 < trace.steps.end {
                    callers.add(symbol_at(step + 1), number, trace.weight);
                }
            }
            if met {
                butterfly.children += trace.weight;
            }
        }
        butterfly.callers = callers.sorted(stacks);
        butterfly.callees = callees.sorted(stacks);
        butterfly
    }
}

/// Each neighbour's weight, and the last trace that was added to it.
#[derive(Default)]
struct Side(FxHashMap<SymbolId, (Weight, Option<usize>)>);

impl Side {
    fn add(&mut self, neighbour: SymbolId, trace: usize, weight: Weight) {
        let (sum, last) = self.0.entry(neighbour).or_default();
        if last.replace(trace) != Some(trace) {
            *sum += weight;
        }
    }

    fn sorted(self, stacks: &Stacks) -> Vec<(SymbolId, Weight)> {
        let mut side: Vec<_> = self.0.into_iter().map(|(id, sum)| (id, sum.0)).collect();
        side.sort_by_key(|&(id, weight)| (Reverse(weight.value), &stacks.symbol(id).name, id));
        side
    }
}
