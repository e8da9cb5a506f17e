//! `annotate` as text.

use std::io::{self, Write};

use console::style;

use super::{columns::comment, words::share};
use crate::{
    profile::analysis::{Total, Weight},
    view::annotate::{Kind, Listing},
};

pub fn write(listing: &Listing, total: &Total, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n# {}", style(&listing.title).bold())?;
    comment("Children      Self", out)?;
    let width = listing.position_width();
    let cell = |weight: Weight| match weight.value {
        0 => " ".repeat(8),
        _ => share(total.percent(weight)).to_string(),
    };
    for row in &listing.rows {
        let text = style(&row.text);
        let text = match row.kind {
            Kind::Heading => text.underlined(),
            Kind::Aside => text.cyan(),
            Kind::Code if row.children.value != 0 => text.bold(),
            Kind::Code => text,
        };
        let position = style(format!("{:>width$}", row.position)).dim();
        let line = format!(
            "  {}  {}  {position}  {text}",
            cell(row.children),
            cell(row.own)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
