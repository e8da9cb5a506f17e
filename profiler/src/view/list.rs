//! The list of a machine's events.

use std::io::{self, Write};

use console::style;
use serde_json::{Value, json};

use crate::{
    event::inventory::{Entry, Kind, Section},
    terminal::grouped,
};

const NAME_WIDTH: usize = 38;

/// With `brief`, tracepoints that we have nothing to say about are only counted.
pub fn text(sections: &[Section], brief: bool, out: &mut impl Write) -> io::Result<()> {
    for (index, section) in sections.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        writeln!(out, "{}", style(title(section.kind)).bold())?;
        let (shown, hidden): (Vec<_>, Vec<_>) =
            (section.entries.iter()).partition(|entry| !brief || !entry.meaning.is_empty());
        shown.iter().try_for_each(|entry| line(entry, out))?;
        let remark = match &section.absence {
            Some(why) => format!("None: {why}."),
            None if section.entries.is_empty() => "None.".to_owned(),
            None if hidden.is_empty() => continue,
            None => format!(
                "And {} more: `profiler list tracepoint` names all, `profiler list sched:` shows fields.",
                grouped(hidden.len() as u64)
            ),
        };
        writeln!(out, "  {}", style(remark).dim())?;
    }
    Ok(())
}

fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::Hardware => "Hardware events",
        Kind::Cache => "Hardware cache events",
        Kind::Software => "Software events",
        Kind::Pmu => "Events that PMUs describe",
        Kind::Probe => "Probes and breakpoints",
        Kind::Tracepoint => "Tracepoints",
    }
}

fn line(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    let names = match &entry.alias {
        Some(alias) => format!("{} or {alias}", entry.name),
        None => entry.name.clone(),
    };
    let line = format!("  {names:NAME_WIDTH$} {}", entry.meaning);
    writeln!(out, "{}", line.trim_end())?;
    for field in &entry.fields {
        let width = NAME_WIDTH - 4;
        writeln!(
            out,
            "      {:width$} {}",
            field.name,
            style(&field.c_type).dim()
        )?;
    }
    Ok(())
}

pub fn json(sections: &[Section]) -> Value {
    let event = |kind: Kind, entry: &Entry| {
        let fields = entry.fields.iter();
        let fields = fields.map(|field| json!({"name": field.name, "type": field.c_type}));
        json!({
            "name": entry.name,
            "alias": entry.alias,
            "kind": kind.name(),
            "meaning": entry.meaning,
            "fields": fields.collect::<Value>(),
        })
    };
    let events = sections.iter().flat_map(|section| {
        let entries = section.entries.iter();
        entries.map(|entry| event(section.kind, entry))
    });
    json!({"events": events.collect::<Value>()})
}
