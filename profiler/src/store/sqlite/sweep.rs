//! Removing the stacks, frames, labels and texts that no window refers to any more.

use anyhow::Result;
use prost::Message;
use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::body;

/// A set of ids, as bits. They come in runs, and may be large in a store that has run for years.
#[derive(Default)]
struct Marks(FxHashMap<i64, u64>);

impl Marks {
    fn add(&mut self, id: i64) {
        *self.0.entry(id >> 6).or_default() |= 1 << (id & 63);
    }

    fn has(&self, id: i64) -> bool {
        self.0
            .get(&(id >> 6))
            .is_some_and(|word| word >> (id & 63) & 1 == 1)
    }
}

pub fn sweep(db: &mut Connection) -> Result<()> {
    let transaction = db.transaction()?;
    let [mut stacks, mut frames, mut labels, mut texts] = std::array::from_fn(|_| Marks::default());
    for_each_body(&transaction, "samples", |_, bytes| {
        for row in body::unpack(bytes)? {
            stacks.add(row.stack);
            labels.add(row.labels);
        }
        Ok(())
    })?;
    keep_marked(&transaction, "stacks", &stacks, |bytes| {
        body::Stack::decode(bytes)?
            .frames
            .into_iter()
            .for_each(|frame| frames.add(frame));
        Ok(())
    })?;
    keep_marked(&transaction, "frames", &frames, |bytes| {
        let frame = body::Frame::decode(bytes)?;
        let names = frame.lines.iter().flat_map(|line| [line.name, line.file]);
        names
            .chain([frame.path, frame.build_id])
            .for_each(|text| texts.add(text));
        Ok(())
    })?;
    keep_marked(&transaction, "labels", &labels, |bytes| {
        let labels = body::Labels::decode(bytes)?;
        let others = labels
            .others
            .iter()
            .flat_map(|label| [label.key, label.text]);
        others.chain([labels.comm]).for_each(|text| texts.add(text));
        Ok(())
    })?;
    keep_marked(&transaction, "texts", &texts, |_| Ok(()))?;
    transaction.commit()?;
    // Each step gives one free page back to the file system.
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    let mut steps = vacuum.query([])?;
    while steps.next()?.is_some() {}
    Ok(())
}

fn for_each_body(
    db: &Connection,
    table: &str,
    mut each: impl FnMut(i64, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut statement = db.prepare(&format!("SELECT rowid, body FROM {table}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        each(row.get(0)?, row.get_ref(1)?.as_blob()?)?;
    }
    Ok(())
}

/// Calls `visit` with the body of each row of `table` that is marked, and deletes the others.
fn keep_marked(
    db: &Connection,
    table: &str,
    marks: &Marks,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut unmarked = Vec::new();
    for_each_body(db, table, |id, bytes| {
        if marks.has(id) {
            return visit(bytes);
        }
        unmarked.push(id);
        Ok(())
    })?;
    let mut delete = db.prepare(&format!("DELETE FROM {table} WHERE id = ?"))?;
    for id in unmarked {
        delete.execute([id])?;
    }
    Ok(())
}
