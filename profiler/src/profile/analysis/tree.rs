//! Call trees, in either direction, grown only where somebody looks.
//!
//! A node is a set of positions in stacks. Its children come from moving each position one step,
//! so no tree is ever stored, and nothing recurses however deep the stacks are.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Stacks, SymbolId, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toward {
    Callees,
    Callers,
}

/// A step of a trace, or the place just beyond its root.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub(super) trace: usize,
    pub(super) step: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub symbol: SymbolId,
    pub weight: Weight,
    /// The part of `weight` that was sampled in this very frame.
    pub own: Weight,
    pub cursors: Vec<Cursor>,
}

impl Stacks {
    /// The top of the call tree: a node for each command, or for each root function where the
    /// command is unknown.
    pub fn roots(&self) -> Vec<Node> {
        let cursors = self.traces.iter().enumerate().map(|(number, trace)| {
            let step = trace.steps.end - usize::from(trace.command.is_none());
            let symbol = trace.command.unwrap_or_else(|| self.site_at(step).symbol);
            let trace = number;
            (symbol, Cursor { trace, step })
        });
        self.gather(cursors)
    }

    /// Where each stack meets `symbol`. Under recursion, this is the place that has the most
    /// of the stack `toward` it.
    pub fn cursors(&self, symbol: SymbolId, toward: Toward) -> Vec<Cursor> {
        let is_it = |step: &usize| self.site_at(*step).symbol == symbol;
        let cursors = self.traces.iter().enumerate().filter_map(|(trace, found)| {
            let step = match toward {
                Toward::Callers => found.steps.clone().find(is_it),
                Toward::Callees => found.steps.clone().rfind(is_it),
            };
            Some(Cursor { trace, step: step? })
        });
        cursors.collect()
    }

    /// The nodes one step on from `cursors`, heaviest first.
    pub fn children(&self, cursors: &[Cursor], toward: Toward) -> Vec<Node> {
        self.nodes(cursors.iter().filter_map(|&at| self.advance(at, toward)))
    }

    /// The nodes at `cursors` themselves, heaviest first.
    pub fn nodes(&self, cursors: impl IntoIterator<Item = Cursor>) -> Vec<Node> {
        let cursors = cursors.into_iter();
        self.gather(cursors.map(|at| (self.site_at(at.step).symbol, at)))
    }

    pub fn has_children(&self, cursors: &[Cursor], toward: Toward) -> bool {
        cursors.iter().any(|&at| self.advance(at, toward).is_some())
    }

    /// Moves `node` past the calls of its function to itself, and gives the longest such run,
    /// in frames.
    pub fn fold_recursion(&self, node: &mut Node, toward: Toward) -> usize {
        let mut longest = 1;
        for cursor in &mut node.cursors {
            let start = cursor.step;
            let same = |next: &Cursor| self.site_at(next.step).symbol == node.symbol;
            while let Some(next) = self.advance(*cursor, toward).filter(same) {
                *cursor = next;
            }
            let trace = &self.traces[cursor.trace];
            if cursor.step != start && cursor.step == trace.steps.start {
                node.own += trace.weight;
            }
            longest = longest.max(cursor.step.abs_diff(start) + 1);
        }
        longest
    }

    fn advance(&self, cursor: Cursor, toward: Toward) -> Option<Cursor> {
        let step = match toward {
            Toward::Callees => cursor.step.checked_sub(1)?,
            Toward::Callers => cursor.step + 1,
        };
        let steps = &self.traces[cursor.trace].steps;
        steps.contains(&step).then_some(Cursor { step, ..cursor })
    }

    fn gather(&self, cursors: impl Iterator<Item = (SymbolId, Cursor)>) -> Vec<Node> {
        let mut nodes = IndexMap::<_, _, FxBuildHasher>::default();
        for (symbol, cursor) in cursors {
            let node = nodes.entry(symbol).or_insert_with(|| Node {
                symbol,
                weight: Weight::default(),
                own: Weight::default(),
                cursors: Vec::new(),
            });
            let trace = &self.traces[cursor.trace];
            node.weight += trace.weight;
            if cursor.step == trace.steps.start {
                node.own += trace.weight;
            }
            node.cursors.push(cursor);
        }
        let mut nodes: Vec<_> = nodes.into_values().collect();
        nodes.sort_by_key(|node| {
            let name = &self.symbol(node.symbol).name;
            (Reverse(node.weight.value.unsigned_abs()), name)
        });
        nodes
    }
}
