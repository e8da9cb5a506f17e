//! Pages that cover the main view: an annotated function, or some text.

use ratatui::{
    crossterm::event::KeyCode,
    prelude::*,
    widgets::{Padding, Paragraph, Wrap},
};

use super::{look, scroll::Scroll};
use crate::{
    profile::analysis::{Total, Weight},
    terminal::printable,
    view::annotate::{Kind, Listing, Row},
};

pub struct TextPage {
    title: &'static str,
    lines: Vec<Line<'static>>,
    top: u16,
}

impl TextPage {
    pub fn new(title: &'static str, lines: Vec<Line<'static>>) -> Self {
        Self {
            title,
            lines,
            top: 0,
        }
    }

    pub fn press(&mut self, key: KeyCode) {
        let mut scroll = Scroll::at(self.top.into());
        scroll.press(key, self.lines.len().min(u16::MAX.into()));
        self.top = scroll.selected as u16;
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let frame = look::frame(self.title).padding(Padding::horizontal(1));
        let text = Paragraph::new(self.lines[self.top.into()..].to_vec());
        text.block(frame)
            .wrap(Wrap { trim: false })
            .render(area, buffer);
    }
}

pub struct ListingPage {
    listing: Listing,
    total: Total,
    /// The rows that have samples, hottest first.
    hottest: Vec<usize>,
    scroll: Scroll,
}

impl ListingPage {
    pub fn new(listing: Listing, total: Total) -> Self {
        let heat = |n: &usize| listing.rows[*n].children.value.unsigned_abs();
        let mut hottest: Vec<_> = (0..listing.rows.len()).filter(|n| heat(n) > 0).collect();
        hottest.sort_by_key(|n| std::cmp::Reverse(heat(n)));
        Self {
            scroll: Scroll::at(hottest.first().copied().unwrap_or(0)),
            listing,
            total,
            hottest,
        }
    }

    pub fn press(&mut self, key: KeyCode) {
        let rank = self.hottest.iter().position(|&n| n == self.scroll.selected);
        let count = self.hottest.len();
        let next = match key {
            KeyCode::Char('n') if count > 0 => rank.map_or(0, |rank| (rank + 1) % count),
            KeyCode::Char('N') if count > 0 => rank.map_or(0, |rank| (rank + count - 1) % count),
            _ => return self.scroll.press(key, self.listing.rows.len()),
        };
        self.scroll.selected = self.hottest[next];
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let frame = look::frame(&self.listing.title);
        let inner = frame.inner(area);
        frame.render(area, buffer);
        let warnings = self.listing.warnings.iter();
        let warnings: Text = warnings
            .map(|text| printable(text).into_owned().yellow())
            .collect();
        // Wrapping at words leaves the end of a line unused.
        let room = usize::from(inner.width).saturating_sub(10).max(1);
        let height: usize = warnings
            .iter()
            .map(|line| line.width().div_ceil(room))
            .sum();
        let heights = [
            Constraint::Max(height.min(12) as u16),
            Constraint::Length(1),
            Constraint::Fill(1),
        ];
        let [top, heading, list] = Layout::vertical(heights).areas(inner);
        Paragraph::new(warnings)
            .wrap(Wrap { trim: true })
            .render(top, buffer);
        if !self.listing.rows.is_empty() {
            "Children    Self".bold().render(heading, buffer);
        }
        let window = self.scroll.window(self.listing.rows.len(), list.height);
        let width = self.listing.position_width();
        let lines = window.map(|n| (n, self.line(&self.listing.rows[n], width)));
        look::draw_rows(lines, self.scroll.selected, list, buffer);
    }

    fn line<'a>(&self, row: &'a Row, width: usize) -> Line<'a> {
        let share = |weight: Weight| match weight.value {
            0 => " ".repeat(8).into(),
            _ => look::share(self.total.percent(weight)),
        };
        let text = Span::from(&row.text);
        Line::from_iter([
            share(row.children),
            share(row.own),
            format!("  {:>width$}  ", row.position).dim(),
            match row.kind {
                Kind::Heading => text.bold().underlined(),
                Kind::Aside => text.fg(look::ACCENT),
                Kind::Code if row.children.value != 0 => text.bold(),
                Kind::Code => text,
            },
        ])
    }
}
