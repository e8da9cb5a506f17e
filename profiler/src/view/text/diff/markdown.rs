//! A comparison as a comment on a pull request.

use std::io::{self, Write};

use super::{ABOUT_MOVED, MOVED, Options, SIGNIFICANT, words};
use crate::{
    profile::{Profile, analysis::diff::Diff},
    terminal::printable,
    view::text::{
        facts,
        words::{counted, shortened_name},
    },
};

/// Forges limit the length of a comment.
const MOST_ROWS: usize = 30;

/// `names` are those of the inputs. `gate` is `None` if there is none, else whether it passed.
pub fn write(
    names: [&str; 2],
    profiles: [&Profile; 2],
    diff: &Diff,
    options: Options,
    gate: Option<bool>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "### {} → {}\n", code(names[0]), code(names[1]))?;
    match gate {
        Some(true) => writeln!(out, "**The gate passed.**\n")?,
        Some(false) => writeln!(out, "**The gate failed.**\n")?,
        None => {}
    }
    if let Some(total) = words::total(diff) {
        writeln!(out, "**{total}**\n")?;
    }
    for finding in &diff.findings {
        writeln!(out, "- {}", words::finding(diff, finding, &code))?;
    }
    if !diff.findings.is_empty() {
        writeln!(out)?;
    }
    let remarks = [words::conclusion(diff), words::basis(diff)].into_iter();
    let remarks = Vec::from_iter(remarks.chain(words::queueing(diff)));
    writeln!(out, "{}\n", plain(&remarks.join(" ")))?;
    for (side, title) in ["Before", "After"].into_iter().enumerate() {
        let losses = facts::losses(&profiles[side].about);
        for caution in facts::thin(&diff.totals[side]).into_iter().chain(losses) {
            writeln!(out, "> {title}: {}\n", plain(&caution))?;
        }
    }

    let (rows, small) = options.rows(diff);
    let callees = if options.children {
        ", with its callees"
    } else {
        ""
    };
    writeln!(out, "<details><summary>Functions</summary>\n")?;
    writeln!(
        out,
        "| Function{callees} | Was | Is | Difference | Points |\n|---|--:|--:|--:|--:|"
    )?;
    for row in rows.iter().take(MOST_ROWS) {
        let name = code(&shortened_name(&row.change.identity.name, 100)).replace('|', "\\|");
        let points = match (diff.points(row.weights), row.mark) {
            (points, SIGNIFICANT) => format!("**{points:+.2}** \\*"),
            (points, MOVED) => format!("{points:+.2} \\~"),
            (points, _) => format!("{points:+.2}"),
        };
        writeln!(
            out,
            "| {name} | {} | {points} |",
            row.cells(diff).join(" | ")
        )?;
    }
    if rows.iter().take(MOST_ROWS).any(|row| row.mark == MOVED) {
        writeln!(out, "\n{}", plain(ABOUT_MOVED))?;
    }
    let left_out = small + rows.len().saturating_sub(MOST_ROWS);
    if left_out > 0 {
        writeln!(
            out,
            "\nLeft out: {}.",
            counted(left_out as u64, "more function")
        )?;
    }
    writeln!(out, "\n</details>")
}

/// Within a code span nothing is markup, a link or a mention, and only a backtick ends it.
fn code(name: &str) -> String {
    format!("`{}`", printable(name).replace('`', "'"))
}

/// Events and causes of loss have their names from the input.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        escaped.extend("\\`*_[]<>&~@#|!".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}
