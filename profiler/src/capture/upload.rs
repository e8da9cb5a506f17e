//! Keeping the kernel's unwind tables up with ours.

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData};
use bytemuck::Zeroable;
use profiler_common::{
    frame::CodeId,
    records::CodeKey,
    rule::{MAX_RULES, Page, ROWS_PER_BLOCK, RowBlock, Rule},
};

use super::Kernel;
use crate::unwind::Tables;

/// How much of the epoch's tables the kernel has. Both only grow, so no walk sees a row change.
#[derive(Default)]
pub struct Upload {
    rows: usize,
    rules: usize,
}

impl Upload {
    /// Loads the new pages that fit. A walk that needs another is finished by userspace.
    pub fn catch_up(&mut self, tables: &mut Tables, kernel: &mut Kernel) -> Result<()> {
        let pages = tables.take_new_pages();
        if pages.is_empty() {
            return Ok(());
        }
        let sizes = kernel.sizes;
        let mut rules: Array<_, Rule> = kernel.map("RULES")?.try_into()?;
        for (index, rule) in tables.rules().enumerate().skip(self.rules) {
            rules.set(index as u32, rule, 0)?;
        }
        self.rules = tables.rules().len();

        let fitting = &tables.rows()[..tables.rows().len().min(sizes.rows as usize)];
        let mut blocks: Array<_, RowBlock> = kernel.map("ROWS")?.try_into()?;
        for (index, rows) in fitting
            .chunks(ROWS_PER_BLOCK)
            .enumerate()
            .skip(self.rows / ROWS_PER_BLOCK)
        {
            let mut block = RowBlock::zeroed();
            block[..rows.len()].copy_from_slice(rows);
            blocks.set(index as u32, block, 0)?;
        }
        self.rows = fitting.len();

        let has_room = tables.page_count() <= sizes.pages as usize;
        let mut index: HashMap<&mut MapData, u64, Page> = kernel.map("PAGES")?.try_into()?;
        for (key, page) in pages
            .iter()
            .filter(|(_, page)| has_room && page.first_row + page.rows <= sizes.rows)
        {
            index.insert(key, page, 0)?;
        }
        Ok(())
    }

    pub fn is_nearly_full(&self, tables: &Tables, kernel: &Kernel) -> bool {
        let is_near = |used: usize, capacity: u32| used > capacity as usize / 8 * 7;
        is_near(tables.rows().len(), kernel.sizes.rows)
            || is_near(tables.page_count(), kernel.sizes.pages)
            || is_near(self.rules, MAX_RULES)
    }

    /// Empties the kernel's tables. No walk of the old epoch may be under way.
    pub fn clear(&mut self, kernel: &Kernel) -> Result<()> {
        *self = Self::default();
        kernel.take_all("PAGES", |_: u64, _: Page| ())?;
        kernel.take_all("CODES", |_: CodeKey, _: CodeId| ())
    }
}
