//! `diff` as a table.

use std::io::{self, Write};

use console::{Style, style};

use super::{
    columns::{Columns, comment},
    facts,
    words::{amount, counted},
};
use crate::{
    profile::{
        Event, Profile,
        analysis::diff::{Change, Diff, growth, has_weight},
    },
    terminal::printable,
};

/// Rows that are not significant need a share of `limit` percent on one side to be shown.
pub fn write(
    sides: [(&Profile, &Event); 2],
    diff: &Diff,
    limit: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_heading(sides, diff, out)?;
    let totals = &diff.totals;
    let large = |c: &Change| (0..2).any(|side| totals[side].percent(c.own[side]).abs() >= limit);
    let (rows, small): (Vec<_>, Vec<_>) = (diff.changes.iter())
        .filter(|change| has_weight(change.own))
        .partition(|change| change.significant || large(change));
    let rows = || rows.iter().copied();
    let colour = |change: &Change| match growth(totals, change.own) {
        _ if !change.significant => Style::new().dim(),
        ..0.0 => Style::new().blue().bold(),
        _ => Style::new().red().bold(),
    };

    let mut columns = Columns::default();
    for (side, title) in ["Before", "After"].into_iter().enumerate() {
        let percent = |c: &Change| format!("{:.2}%", totals[side].percent(c.own[side]));
        columns.right(title, rows().map(percent));
    }
    let points = |c: &Change| {
        let mark = if c.significant { '*' } else { ' ' };
        colour(c).apply_to(format!("{:+.2} {mark}", growth(totals, c.own)))
    };
    columns.right("Change  ", rows().map(points));
    for (side, title) in ["Was", "Is"].into_iter().enumerate() {
        let value = |c: &Change| amount(c.own[side].value, &sides[side].1.unit);
        columns.right(title, rows().map(value));
    }
    if sides[0].1.unit == sides[1].1.unit {
        let difference = |c: &Change| signed(c.own.map(|w| w.value), &sides[0].1.unit);
        columns.right("Difference", rows().map(difference));
    }
    let name = |c: &Change| {
        let mark = if c.identity.kernel { "[k]" } else { "[.]" };
        format!("{mark} {}", printable(&c.identity.name))
    };
    columns.left("Symbol", rows().map(name));
    columns.write(out)?;
    if !small.is_empty() {
        let more = counted(small.len() as u64, "more function");
        comment(&format!("{more} below {limit}% (--percent-limit)"), out)?;
    }
    Ok(())
}

fn signed([before, after]: [i64; 2], unit: &str) -> String {
    let difference = after.saturating_sub(before);
    let sign = if difference > 0 { "+" } else { "" };
    format!("{sign}{}", amount(difference, unit))
}

fn write_heading(
    sides: [(&Profile, &Event); 2],
    diff: &Diff,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (side, title) in ["Before:", "After: "].into_iter().enumerate() {
        let ((profile, event), total) = (sides[side], &diff.totals[side]);
        comment(
            &format!("{title} {}", facts::headline(profile, event, total)),
            out,
        )?;
        for line in facts::thin(total)
            .into_iter()
            .chain(facts::losses(&profile.about))
        {
            comment(&format!("        {line}"), out)?;
        }
    }
    let values = diff.totals.map(|total| total.weight.value);
    if sides[0].1.unit == sides[1].1.unit && values[0] > 0 {
        let percent = 100.0 * (values[1] as f64 / values[0] as f64 - 1.0);
        let difference = signed(values, &sides[0].1.unit);
        comment(&format!("Total:  {difference} ({percent:+.1}%)"), out)?;
    }
    let verdict = match diff.changes.iter().filter(|c| c.significant).count() {
        0 => "No function's self share changed by more than sampling noise.".to_owned(),
        count => format!(
            "The self share of {} changed by more than sampling noise (*).",
            counted(count as u64, "function")
        ),
    };
    writeln!(out, "# {}", style(verdict).bold())?;
    comment("", out)
}
