//! Call trees as text.
//!
//! Only a fork indents: a function directly under another, with no branch drawn, is its only
//! callee (or caller). So a stack thousands deep stays readable.

use std::io::{self, Write};

use console::style;

use super::{columns::Columns, words::share};
use crate::{
    profile::analysis::{
        Stacks, Weight,
        tree::{Node, Toward},
    },
    terminal::printable,
};

/// Deeper forks are drawn at this depth, which keeps the output linear in the size of the tree.
const DEEPEST_FORK: usize = 200;

/// Every stack, from the commands down.
pub fn write_whole(
    stacks: &Stacks,
    limit: f64,
    samples: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lines = lines(stacks, stacks.roots(), Toward::Callees, limit);
    let percent = |weight| share(stacks.total.percent(weight));
    let mut columns = Columns::default();
    columns.right("Children", lines.iter().map(|line| percent(line.weight)));
    columns.right("Self", lines.iter().map(|line| percent(line.own)));
    if samples {
        columns.right("Samples", lines.iter().map(|line| line.own.count));
    }
    columns.left("Call tree", lines.iter().map(|line| &line.text));
    columns.write(out)
}

/// The trees of `nodes`, to go under a row of a table.
pub fn write_branches(
    stacks: &Stacks,
    nodes: Vec<Node>,
    toward: Toward,
    limit: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lines = lines(stacks, nodes, toward, limit);
    for line in &lines {
        let percent = format!("{:.2}%", stacks.total.percent(line.weight));
        writeln!(out, "{:>20}  {}", style(percent).dim(), line.text)?;
    }
    if lines.is_empty() {
        Ok(())
    } else {
        writeln!(out)
    }
}

struct Line {
    weight: Weight,
    own: Weight,
    text: String,
}

fn lines(stacks: &Stacks, roots: Vec<Node>, toward: Toward, limit: f64) -> Vec<Line> {
    // Each pending node has its own branch drawn, and the margin of what hangs from it.
    let mut pending: Vec<(Node, String, String)> = Vec::new();
    let push = |pending: &mut Vec<_>, mut nodes: Vec<Node>, margin: &str| {
        nodes.retain(|node| stacks.total.percent(node.weight).abs() >= limit);
        let count = nodes.len();
        let too_deep = margin.chars().count() >= 3 * DEEPEST_FORK;
        for (number, node) in nodes.into_iter().enumerate().rev() {
            let (branch, below) = match count - number {
                _ if count == 1 => ("", ""),
                1 => ("└─ ", "   "),
                _ => ("├─ ", "│  "),
            };
            let below = if too_deep { "" } else { below };
            pending.push((
                node,
                format!("{margin}{branch}"),
                format!("{margin}{below}"),
            ));
        }
    };
    push(&mut pending, roots, "");
    let mut lines = Vec::new();
    while let Some((mut node, branch, margin)) = pending.pop() {
        let symbol = stacks.symbol(node.symbol);
        let mut text = format!("{}{}", style(branch).dim(), printable(&symbol.name));
        if symbol.mark() == "[k]" && !symbol.name.ends_with("_[k]") {
            text += " [k]";
        }
        if let depth @ 2.. = stacks.fold_recursion(&mut node, toward) {
            text += &format!(" (recursive, up to {depth} deep)");
        }
        push(
            &mut pending,
            stacks.children(&node.cursors, toward),
            &margin,
        );
        lines.push(Line {
            weight: node.weight,
            own: node.own,
            text,
        });
    }
    lines
}
