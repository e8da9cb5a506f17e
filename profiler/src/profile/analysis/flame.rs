//! Where the boxes of a flame graph go.

use super::{
    Stacks, SymbolId, Weight,
    tree::{Node, Toward},
};

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub symbol: SymbolId,
    /// An index into the same list of blocks.
    pub parent: Option<usize>,
    pub depth: usize,
    /// The left edge, in the event's unit. The width is `weight.value`.
    pub start: f64,
    pub weight: Weight,
    pub own: Weight,
}

/// The blocks of `roots` and all that they call, parents first, siblings in the order of their
/// names. Leaves out what is narrower than `least` or lies beyond the first `levels` levels.
pub fn layout(stacks: &Stacks, roots: Vec<Node>, least: f64, levels: usize) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut pending = vec![(None, roots)];
    while let Some((parent, mut siblings)) = pending.pop() {
        let above = parent.map(|index: usize| blocks[index]);
        let (depth, mut start) = above.map_or((0, 0.0), |block| (block.depth + 1, block.start));
        // In an imported difference, callees can outweigh their caller.
        let end = above.map_or(f64::INFINITY, |block| start + block.weight.value as f64);
        siblings.retain(|node| node.weight.value > 0);
        siblings.sort_by_key(|node| &stacks.symbol(node.symbol).name);
        for node in siblings {
            let width = node.weight.value as f64;
            if width >= least && start + width <= end * (1.0 + 1e-9) {
                if depth + 1 < levels {
                    let callees = stacks.children(&node.cursors, Toward::Callees);
                    pending.push((Some(blocks.len()), callees));
                }
                blocks.push(Block {
                    symbol: node.symbol,
                    parent,
                    depth,
                    start,
                    weight: node.weight,
                    own: node.own,
                });
            }
            start += width;
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::analysis::example;

    #[test]
    fn a_narrow_block_is_left_out_but_keeps_its_room() {
        let stacks = example::stacks(&[("main;c", 5), ("main;a", 3), ("main;b", 1), ("main", 2)]);
        let blocks = layout(&stacks, stacks.roots(), 2e6, 10);
        let describe = |block: &Block| {
            let name = stacks.symbol(block.symbol).name.as_str();
            (name, block.depth, block.start / 1e6, block.weight.count)
        };
        assert_eq!(
            blocks.iter().map(describe).collect::<Vec<_>>(),
            [
                ("app", 0, 0.0, 11),
                ("main", 1, 0.0, 11),
                ("a", 2, 0.0, 3),
                ("c", 2, 4.0, 5)
            ]
        );
    }
}
