//! Styles and cells that the views share. They suit light and dark terminals.

use std::hash::BuildHasher;

use console::{Alignment, pad_str};
use ratatui::{
    prelude::*,
    widgets::{Block, BorderType},
};
use rustc_hash::FxBuildHasher;

use crate::{
    profile::analysis::Symbol,
    terminal::printable,
    view::{
        svg::palette::Family,
        text::words::{shortened, shortened_name},
    },
};

pub const ACCENT: Color = Color::Cyan;

/// Identifies a call path by its names, so that it is found again in the next live profile.
pub fn path_id(parent: u64, symbol: &Symbol) -> u64 {
    FxBuildHasher.hash_one((parent, &symbol.name, &symbol.object))
}

/// Any text, safe to show, in exactly `width` cells.
pub fn fitted(text: &str, width: usize) -> String {
    let text = printable(text);
    pad_str(&shortened(&text, width), width, Alignment::Left, None).into_owned()
}

/// A share in 8 cells, coloured at perf's thresholds.
pub fn share(percent: f64) -> Span<'static> {
    let text = format!("{percent:7.2}%");
    match percent.abs() {
        5.0.. => text.red(),
        0.5.. => text.green(),
        0.0 => text.dim(),
        _ => text.into(),
    }
}

/// A bar of `width` cells that is full when `part` is 1.
pub fn bar(part: f64, width: usize) -> Span<'static> {
    let eighths = (part * (8 * width) as f64).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:width$}", "█".repeat(eighths / 8) + tip).fg(ACCENT)
}

/// A function's name in `width` cells, coloured by its kind of code.
pub fn name(symbol: &Symbol, width: usize) -> Span<'static> {
    let text = format!("{} {}", symbol.mark(), printable(&symbol.name));
    let text = fitted(&shortened_name(&text, width), width);
    match Family::of(symbol) {
        Family::Kernel => text.light_blue(),
        Family::Jit => text.green(),
        Family::Interpreted => text.magenta(),
        Family::Unnamed => text.italic(),
        Family::Truncated => text.yellow(),
        Family::User | Family::Command => text.into(),
    }
}

pub fn frame(title: &str) -> Block<'static> {
    let block = Block::bordered().border_type(BorderType::Rounded);
    let title = Span::from(format!(" {} ", printable(title)))
        .not_dim()
        .bold();
    block.border_style(Style::new().dim()).title(title)
}

/// Draws `lines` from the top of `area`, with a bar across the one numbered `selected`.
pub fn draw_rows<'a>(
    lines: impl Iterator<Item = (usize, Line<'a>)>,
    selected: usize,
    area: Rect,
    buffer: &mut Buffer,
) {
    for ((number, line), row) in lines.zip(area.rows()) {
        line.render(row, buffer);
        if number == selected {
            buffer.set_style(row, Style::reset().reversed());
            // Reversed, a bar would show as its own negative.
            for position in row.positions() {
                if buffer[position]
                    .symbol()
                    .starts_with(|c| ('█'..='▏').contains(&c))
                {
                    buffer[position].set_char(' ');
                }
            }
        }
    }
}
