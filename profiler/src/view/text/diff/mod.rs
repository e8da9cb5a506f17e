//! A comparison as a table.

pub mod markdown;
mod words;

use std::io::{self, Write};

use console::{Style, style};
pub use words::{cells, rate, verdict};

use super::{
    columns::{Columns, comment},
    facts,
    words::counted,
};
use crate::{
    profile::{
        Profile,
        analysis::{
            Weight,
            diff::{Change, Diff, has_weight},
        },
    },
    terminal::printable,
};

/// Which rows to show.
#[derive(Clone, Copy)]
pub struct Options {
    /// Each function with its callees, in place of its own code.
    pub children: bool,
    /// Rows that are not marked need this share, in percent, on one side.
    pub limit: f64,
}

struct Row<'a> {
    change: &'a Change,
    weights: [Weight; 2],
    mark: char,
}

const SIGNIFICANT: char = '*';
const MOVED: char = '~';
const ABOUT_MOVED: &str =
    "~ marks code that only moved between a function and its caller, as inlining does.";

impl Options {
    /// Those to show, the significant first, and how many are left out.
    fn rows<'a>(&self, diff: &'a Diff) -> (Vec<Row<'a>>, usize) {
        let row = |change: &'a Change| {
            let (weights, significant) = match self.children {
                true => (change.children, change.children_significant),
                false => (change.own, change.significant),
            };
            let mark = match change.moved[usize::from(self.children)] {
                _ if significant => SIGNIFICANT,
                true => MOVED,
                false => ' ',
            };
            Row {
                change,
                weights,
                mark,
            }
        };
        let is_large = |row: &Row| row.shares(diff).iter().any(|it| it.abs() >= self.limit);
        let (mut rows, small): (Vec<_>, Vec<_>) = (diff.changes.iter().map(row))
            .filter(|row| has_weight(row.weights) || row.mark == SIGNIFICANT)
            .partition(|row| row.mark == SIGNIFICANT || is_large(row));
        rows.sort_by(|a, b| {
            let size = |row: &Row| diff.points(row.weights).abs();
            let by_mark = (b.mark == SIGNIFICANT).cmp(&(a.mark == SIGNIFICANT));
            by_mark.then(size(b).total_cmp(&size(a)))
        });
        (rows, small.len())
    }
}

impl Row<'_> {
    fn shares(&self, diff: &Diff) -> [f64; 2] {
        [0, 1].map(|side| diff.totals[side].percent(self.weights[side]))
    }

    fn cells(&self, diff: &Diff) -> [String; 3] {
        cells(diff, self.weights.map(|weight| weight.value))
    }
}

pub fn write(
    profiles: [&Profile; 2],
    diff: &Diff,
    options: Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_heading(profiles, diff, out)?;
    let (rows, left_out) = options.rows(diff);
    let mut columns = Columns::default();
    for (side, title) in ["Before", "After"].into_iter().enumerate() {
        columns.right(
            title,
            rows.iter()
                .map(|row| format!("{:.2}%", row.shares(diff)[side])),
        );
    }
    let points = |row: &Row| {
        let points = diff.points(row.weights);
        let colour = match points {
            _ if row.mark != SIGNIFICANT => Style::new().dim(),
            ..0.0 => Style::new().blue().bold(),
            _ => Style::new().red().bold(),
        };
        colour.apply_to(format!("{points:+.2} {}", row.mark))
    };
    columns.right("Change  ", rows.iter().map(points));
    let titles = ["Was", "Is", "Difference"];
    let has_difference = diff.events[0].unit == diff.events[1].unit;
    for (column, title) in titles
        .iter()
        .enumerate()
        .take(2 + usize::from(has_difference))
    {
        columns.right(
            title,
            rows.iter().map(|row| row.cells(diff)[column].clone()),
        );
    }
    let name = |Row { change, .. }: &Row| {
        let mark = if change.identity.kernel { "[k]" } else { "[.]" };
        format!("{mark} {}", printable(&change.identity.name))
    };
    let title = if options.children {
        "Symbol, with its callees"
    } else {
        "Symbol"
    };
    columns.left(title, rows.iter().map(name));
    columns.write(out)?;
    if rows.iter().any(|row| row.mark == MOVED) {
        comment(ABOUT_MOVED, out)?;
    }
    if left_out > 0 {
        let more = counted(left_out as u64, "more function");
        comment(
            &format!("{more} below {}% (--percent-limit)", options.limit),
            out,
        )?;
    }
    Ok(())
}

fn write_heading(profiles: [&Profile; 2], diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    for (side, title) in ["Before:", "After: "].into_iter().enumerate() {
        let (profile, total) = (profiles[side], &diff.totals[side]);
        let headline = facts::headline(profile, &diff.events[side], total);
        comment(&format!("{title} {headline}"), out)?;
        for line in facts::thin(total)
            .into_iter()
            .chain(facts::losses(&profile.about))
        {
            comment(&format!("        {line}"), out)?;
        }
    }
    comment("", out)?;
    let lines = verdict(diff);
    let first_finding = lines.len().saturating_sub(diff.findings.len() + 1);
    for (number, line) in lines.iter().enumerate() {
        match number
            .checked_sub(first_finding)
            .map(|it| diff.findings.get(it))
        {
            None => comment(line, out)?,
            Some(None) => writeln!(out, "# {}", style(line).bold())?,
            Some(Some(finding)) => {
                let line = style(printable(line)).bold();
                let grew = finding.verdict.difference > 0.0;
                writeln!(out, "#   {}", if grew { line.red() } else { line.blue() })?;
            }
        }
    }
    comment("", out)
}
