//! How often each thing happened in each program.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use serde_json::json;

use crate::{
    profile::About,
    terminal::{grouped, printable},
    view::text::columns::Columns,
};

#[derive(Default)]
pub struct Tally(BTreeMap<(String, String), u64>);

impl Tally {
    pub fn add(&mut self, name: &str, comm: &str, count: u64) {
        *self.0.entry((name.into(), comm.into())).or_default() += count;
    }

    fn rows(&self) -> Vec<(&str, &str, u64)> {
        let rows = self.0.iter();
        let mut rows: Vec<_> = rows
            .map(|((name, comm), n)| (&**name, &**comm, *n))
            .collect();
        rows.sort_by_key(|row| Reverse(row.2));
        rows
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (rows, mut table) = (self.rows(), Columns::default());
        table.right("Count", rows.iter().map(|row| grouped(row.2)));
        table.left("Command", rows.iter().map(|row| printable(row.1)));
        table.left("Event", rows.iter().map(|row| printable(row.0)));
        table.write(out)
    }

    pub fn write_json(&self, about: &About, out: &mut dyn Write) -> io::Result<()> {
        let row = |(name, comm, count)| json!({"name": name, "comm": comm, "count": count});
        let events: Vec<_> = self.rows().into_iter().map(row).collect();
        writeln!(out, "{}", json!({"events": events, "losses": about.losses}))
    }
}
