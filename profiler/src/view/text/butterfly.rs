//! `report --callers`: a function between its callers and its callees.

use std::io::{self, Write};

use console::style;

use super::{
    columns::{Columns, comment},
    report::write_event_heading,
    words::{margin, share},
};
use crate::{
    profile::{
        Event, Profile,
        analysis::{Stacks, SymbolId, butterfly::Butterfly},
    },
    terminal::printable,
};

pub fn write(
    profile: &Profile,
    event: &Event,
    stacks: &Stacks,
    symbols: &[SymbolId],
    out: &mut dyn Write,
) -> io::Result<()> {
    write_event_heading(profile, event, &stacks.total, out)?;
    let key = "Callers are above the function and callees below. Part is the share of the function's samples.";
    comment(key, out)?;
    symbols
        .iter()
        .try_for_each(|&id| write_one(stacks, id, out))
}

fn write_one(stacks: &Stacks, symbol: SymbolId, out: &mut dyn Write) -> io::Result<()> {
    let butterfly = Butterfly::new(stacks, symbol);
    let name = |id| {
        let symbol = stacks.symbol(id);
        let object = style(printable(&symbol.object)).dim();
        format!("{} {}  {object}", symbol.mark(), printable(&symbol.name))
    };
    let mut rows = Vec::new();
    for &(caller, weight) in butterfly.callers.iter().rev() {
        let corner = if rows.is_empty() { '┌' } else { '├' };
        rows.push((weight, format!("  {corner}─ {}", name(caller))));
    }
    rows.push((butterfly.children, style(name(symbol)).bold().to_string()));
    let callees = butterfly
        .callees
        .iter()
        .map(|&(id, weight)| (weight, name(id)));
    let own = (butterfly.own.value != 0).then(|| (butterfly.own, "(self)".to_owned()));
    let mut below = own.into_iter().chain(callees).peekable();
    while let Some((weight, name)) = below.next() {
        let corner = if below.peek().is_some() { '├' } else { '└' };
        rows.push((weight, format!("  {corner}─ {name}")));
    }

    let total = &stacks.total;
    let weights = || rows.iter().map(|(weight, _)| *weight);
    let whole = butterfly.children.value.unsigned_abs().max(1) as f64;
    let mut columns = Columns::default();
    columns.right("Share", weights().map(|w| share(total.percent(w))));
    if total.is_sampled() {
        columns.right(
            "Margin",
            weights().map(|w| style(margin(total.margin(w))).dim()),
        );
    }
    let part = |value: i64| format!("{:.1}%", 100.0 * value as f64 / whole);
    columns.right("Part", weights().map(|w| part(w.value)));
    columns.right("Samples", weights().map(|w| w.count));
    columns.left("Symbol", rows.iter().map(|(_, name)| name));
    comment("", out)?;
    columns.write(out)
}
