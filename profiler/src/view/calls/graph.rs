//! An entry for each function, with its callers above it and its callees below.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use console::style;

use super::all_ns;
use crate::{
    profile::call_graph::{CallGraph, Caller, Edge},
    terminal::{grouped, printable},
    view::text::{
        columns::{Columns, comment},
        words::duration,
    },
};

const TITLES: [&str; 6] = ["Index", "% time", "Self", "Children", "Called", "Name"];
const RULE: &str = "------------------------------------------------------------------------";

type Row = [String; TITLES.len()];

struct Graph<'a> {
    calls: &'a CallGraph,
    all_ns: u64,
    /// For each function: its entry's number, its calls to itself, and whether it ran within itself.
    numbers: Vec<usize>,
    recursions: Vec<u64>,
    is_recursive: Vec<bool>,
}

pub fn write(calls: &CallGraph, out: &mut dyn Write) -> io::Result<()> {
    let count = calls.functions.len();
    let (mut callers, mut callees) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let mut recursions = vec![0; count];
    let mut edges: Vec<_> = calls.edges.iter().collect();
    edges.sort_by_key(|edge| Reverse((edge.sums.total_ns, edge.sums.calls)));
    for edge in edges {
        callers[edge.callee].push(edge);
        if let Caller::Probed(caller) = edge.caller {
            callees[caller].push(edge);
            recursions[caller] += if caller == edge.callee {
                edge.sums.calls
            } else {
                0
            };
        }
    }
    let mut order: Vec<_> = (0..count).collect();
    order.retain(|&index| callers[index].len() + callees[index].len() > 0);
    order.sort_by_key(|&index| Reverse(calls.functions[index].sums.total_ns));
    let mut numbers = vec![0; count];
    (order.iter().zip(1..)).for_each(|(&index, number)| numbers[index] = number);
    let graph = Graph {
        calls,
        all_ns: all_ns(calls),
        numbers,
        recursions,
        is_recursive: (callers.iter())
            .map(|edges| edges.iter().any(|one| one.sums.self_ns > one.sums.total_ns))
            .collect(),
    };

    let entries = order.iter().map(|&index| {
        let above = callers[index].iter().rev();
        let above = above.map(|edge| graph.edge_row(edge, &edge.caller));
        let below = callees[index].iter();
        let below = below.map(|edge| graph.edge_row(edge, &Caller::Probed(edge.callee)));
        above.chain([graph.own_row(index)]).chain(below).collect()
    });
    comment(
        "Call graph: callers above each function, and callees below",
        out,
    )?;
    comment("", out)?;
    write_entries(&entries.collect::<Vec<_>>(), out)
}

fn write_entries(entries: &[Vec<Row>], out: &mut dyn Write) -> io::Result<()> {
    let mut table = Columns::default();
    for (column, title) in TITLES.into_iter().enumerate() {
        let cells = entries.iter().flatten().map(|row| &row[column]);
        match title {
            _ if cells.clone().all(String::is_empty) => {}
            "Index" | "Name" => table.left(title, cells),
            _ => table.right(title, cells),
        }
    }
    table.write_heading(out)?;
    let mut rows = 0..;
    for entry in entries {
        (rows.by_ref().take(entry.len())).try_for_each(|row| table.write_row(row, out))?;
        writeln!(out, "  {}", style(RULE).dim())?;
    }
    Ok(())
}

impl Graph<'_> {
    /// As in gprof, `2+2,000` is two calls from others and 2,000 from itself.
    fn own_row(&self, index: usize) -> Row {
        let function = &self.calls.functions[index];
        let sums = function.sums;
        let called = match self.recursions[index] {
            0 => grouped(sums.calls),
            own => format!("{}+{}", grouped(sums.calls - own), grouped(own)),
        };
        let mut row = Row::default();
        row[0] = format!("[{}]", self.numbers[index]);
        if sums.total_ns > 0 {
            let percent = 100.0 * sums.total_ns as f64 / self.all_ns.max(sums.total_ns) as f64;
            row[1] = format!("{percent:.1}");
            [row[2], row[3]] = split(sums.total_ns, sums.self_ns);
        }
        row[4] = called;
        row[5] = style(self.name(&Caller::Probed(index))).bold().to_string();
        row
    }

    /// `2/5` is two of the five calls that the callee had from others.
    fn edge_row(&self, edge: &Edge, other: &Caller) -> Row {
        let (callee, sums) = (self.calls.functions[edge.callee].sums, edge.sums);
        let mut row = Row::default();
        row[4] = grouped(sums.calls);
        row[5] = format!("    {}", self.name(other));
        if edge.caller != Caller::Probed(edge.callee) {
            let from_others = callee.calls - self.recursions[edge.callee];
            row[4] += &format!("/{}", grouped(from_others));
        }
        if sums.total_ns > 0 {
            // Recursive calls have self time but no total, so theirs is shared among the outermost.
            let self_ns = if self.is_recursive[edge.callee] {
                (callee.self_ns as f64 * sums.total_ns as f64 / callee.total_ns as f64) as u64
            } else {
                sums.self_ns
            };
            [row[2], row[3]] = split(sums.total_ns, self_ns);
        }
        row
    }

    fn name(&self, function: &Caller) -> String {
        let name = printable(self.calls.name(function));
        match function {
            Caller::Probed(index) => format!("{name} [{}]", self.numbers[*index]),
            Caller::Other(_) => name.into_owned(),
        }
    }
}

/// Self and children.
fn split(total_ns: u64, self_ns: u64) -> [String; 2] {
    [self_ns, total_ns.saturating_sub(self_ns)].map(|ns| duration(ns as f64))
}
