//! A selected row in a list that is longer than the screen.

use std::ops::Range;

use ratatui::crossterm::event::KeyCode;

#[derive(Default)]
pub struct Scroll {
    pub selected: usize,
    top: usize,
    height: usize,
}

impl Scroll {
    pub fn at(selected: usize) -> Self {
        Self {
            selected,
            ..Self::default()
        }
    }

    /// Obeys `key`, if it is one that moves.
    pub fn press(&mut self, key: KeyCode, rows: usize) {
        let wanted = match key {
            KeyCode::Up => self.selected.saturating_sub(1),
            KeyCode::Down => self.selected + 1,
            KeyCode::PageUp => self.selected.saturating_sub(self.height),
            KeyCode::PageDown => self.selected + self.height,
            KeyCode::Home => 0,
            KeyCode::End => rows,
            _ => self.selected,
        };
        self.selected = wanted.min(rows.saturating_sub(1));
    }

    /// The rows to draw. They scroll as little as keeps some rows around the selected one in view.
    pub fn window(&mut self, rows: usize, height: u16) -> Range<usize> {
        let height = usize::from(height);
        if self.height == 0 {
            self.top = self.selected.saturating_sub(height / 2);
        }
        self.height = height;
        let around = height / 5;
        self.top = (self.top.min(self.selected.saturating_sub(around)))
            .max((self.selected + around + 1).saturating_sub(height))
            .min(rows.saturating_sub(height));
        self.top..rows.min(self.top + height)
    }
}
