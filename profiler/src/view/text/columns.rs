//! Aligned columns under a perf-style heading.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, style};

use crate::terminal::printable;

/// A longer cell pushes the rest of its row along, instead of widening every row.
const WIDEST: usize = 48;

/// Cells must be safe to print; they may be styled.
#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
}

struct Column {
    title: String,
    alignment: Alignment,
    width: usize,
    cells: Vec<String>,
}

impl Columns {
    pub fn left(&mut self, title: &str, cells: impl Iterator<Item = impl ToString>) {
        self.add(title, Alignment::Left, cells);
    }

    pub fn right(&mut self, title: &str, cells: impl Iterator<Item = impl ToString>) {
        self.add(title, Alignment::Right, cells);
    }

    fn add(
        &mut self,
        title: &str,
        alignment: Alignment,
        cells: impl Iterator<Item = impl ToString>,
    ) {
        let title = printable(title).into_owned();
        let cells: Vec<_> = cells.map(|cell| cell.to_string()).collect();
        let widths = cells
            .iter()
            .chain([&title])
            .map(|text| measure_text_width(text));
        self.columns.push(Column {
            width: widths.max().unwrap_or(0).min(WIDEST),
            title,
            alignment,
            cells,
        });
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_heading(out)?;
        let rows = self.columns.first().map_or(0, |column| column.cells.len());
        (0..rows).try_for_each(|row| self.write_row(row, out))
    }

    pub fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let titles = self.line(self.columns.iter().map(|column| &column.title));
        writeln!(out, "{}", style(format!("# {titles}")).bold())?;
        let dots: Vec<_> = self.columns.iter().map(|c| ".".repeat(c.width)).collect();
        writeln!(out, "{}", style(format!("# {}", dots.join("  "))).dim())
    }

    pub fn write_row(&self, row: usize, out: &mut dyn Write) -> io::Result<()> {
        let cells = self.columns.iter().map(|column| &column.cells[row]);
        writeln!(out, "  {}", self.line(cells))
    }

    fn line<'a>(&self, cells: impl Iterator<Item = &'a String>) -> String {
        let mut line = String::new();
        for (column, cell) in self.columns.iter().zip(cells) {
            let room = column.width.saturating_sub(measure_text_width(cell));
            let before = match column.alignment {
                Alignment::Right => room,
                _ => 0,
            };
            line.extend(std::iter::repeat_n(' ', before));
            line += cell;
            line.extend(std::iter::repeat_n(' ', room - before + 2));
        }
        line.truncate(line.trim_end().len());
        line
    }
}

/// Writes a line that is no part of a table.
pub fn comment(text: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", format!("# {}", printable(text)).trim_end())
}
