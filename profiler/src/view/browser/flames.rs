//! The flame graph, hanging from its roots.

use ratatui::{crossterm::event::KeyCode, prelude::*};

use super::{look, scroll::Scroll, search::Search};
use crate::{
    profile::analysis::{
        Stacks, Symbol, SymbolId,
        flame::{self, Block},
        tree::Toward,
    },
    terminal::printable,
    view::{
        svg::palette::Family,
        text::words::{counted, figures},
    },
};

/// The levels that Page Up and Page Down move by.
const PAGE: usize = 20;

#[derive(Default)]
pub struct Flames {
    /// The paths from a root down to the block that fills the width.
    zoom: Vec<u64>,
    selected_path: u64,
    /// Laid out for `width` cells; none are if that is 0.
    width: u16,
    /// The value that spans the width.
    whole: f64,
    blocks: Vec<Block>,
    paths: Vec<u64>,
    scroll: Scroll,
}

impl Flames {
    /// To be called when the stacks have changed.
    pub fn invalidate(&mut self) {
        self.width = 0;
        self.blocks.clear();
        self.paths.clear();
    }

    fn lay_out(&mut self, stacks: &Stacks, width: u16) {
        let mut roots = stacks.roots();
        let (mut above, mut reached) = (0, 0);
        for (depth, &path) in self.zoom.iter().enumerate() {
            let (parent, mut nodes) = match depth {
                0 => (0, roots.clone()),
                _ => (
                    self.zoom[depth - 1],
                    stacks.children(&roots[0].cursors, Toward::Callees),
                ),
            };
            nodes.retain(|node| look::path_id(parent, stacks.symbol(node.symbol)) == path);
            if nodes.is_empty() {
                break;
            }
            (roots, above, reached) = (nodes, parent, depth + 1);
        }
        self.zoom.truncate(reached);
        let whole: f64 = roots
            .iter()
            .map(|node| node.weight.value.max(0) as f64)
            .sum();
        self.blocks = flame::layout(stacks, roots, whole / f64::from(width), usize::MAX);
        self.paths.clear();
        for block in &self.blocks {
            let parent = block.parent.map_or(above, |parent| self.paths[parent]);
            self.paths
                .push(look::path_id(parent, stacks.symbol(block.symbol)));
        }
        (self.width, self.whole) = (width, whole);
    }

    fn index(&self) -> Option<usize> {
        let found = self
            .paths
            .iter()
            .position(|&path| path == self.selected_path);
        found.or_else(|| self.widest(None))
    }

    fn widest(&self, parent: Option<usize>) -> Option<usize> {
        let children = (0..self.blocks.len()).filter(|&n| self.blocks[n].parent == parent);
        children.rev().max_by_key(|&n| self.blocks[n].weight.value)
    }

    pub fn selected(&self) -> Option<SymbolId> {
        self.index().map(|index| self.blocks[index].symbol)
    }

    pub fn is_zoomed(&self) -> bool {
        !self.zoom.is_empty()
    }

    pub fn press(&mut self, key: KeyCode, stacks: &Stacks, search: &Search) {
        let Some(index) = self.index() else { return };
        let block = self.blocks[index];
        let level = (0..self.blocks.len()).filter(|&n| self.blocks[n].depth == block.depth);
        let start = |n: &usize| self.blocks[*n].start;
        let by_start = |a: &usize, b: &usize| start(a).total_cmp(&start(b));
        let upward = std::iter::successors(Some(index), |&n| self.blocks[n].parent);
        let downward = std::iter::successors(Some(index), |&n| self.widest(Some(n)));
        let next = match key {
            KeyCode::Left => level.filter(|n| start(n) < block.start).max_by(by_start),
            KeyCode::Right => level.filter(|n| start(n) > block.start).min_by(by_start),
            KeyCode::Up if block.parent.is_none() && self.is_zoomed() => {
                self.zoom.pop();
                self.selected_path = self.zoom.last().copied().unwrap_or(self.paths[index]);
                return self.lay_out(stacks, self.width);
            }
            KeyCode::Up => block.parent,
            KeyCode::Down => self.widest(Some(index)),
            KeyCode::PageUp => upward.take(PAGE).last(),
            KeyCode::PageDown => downward.take(PAGE).last(),
            KeyCode::Home => upward.last(),
            KeyCode::Char('n') => {
                let mut others = (index + 1..self.blocks.len()).chain(0..index);
                others.find(|&n| search.finds(stacks.symbol(self.blocks[n].symbol)))
            }
            KeyCode::Enter => {
                let mut chain: Vec<_> = upward.map(|n| self.paths[n]).collect();
                chain.reverse();
                self.zoom.pop();
                self.zoom.extend(chain);
                self.selected_path = self.paths[index];
                return self.lay_out(stacks, self.width);
            }
            KeyCode::Esc => {
                self.zoom.clear();
                return self.lay_out(stacks, self.width);
            }
            _ => None,
        };
        self.selected_path = self.paths[next.unwrap_or(index)];
    }

    pub fn draw(&mut self, stacks: &Stacks, search: &Search, area: Rect, buffer: &mut Buffer) {
        if self.width != area.width {
            self.lay_out(stacks, area.width);
        }
        let Some(selected) = self.index() else { return };
        let [graph, details] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(4)]).areas(area);
        let levels = self.blocks.iter().map(|b| b.depth + 1).max().unwrap_or(0);
        self.scroll.selected = self.blocks[selected].depth;
        let window = self.scroll.window(levels, graph.height);
        let cell = |value: f64| (value / self.whole * f64::from(graph.width)).round() as u16;
        for (index, block) in self.blocks.iter().enumerate() {
            if !window.contains(&block.depth) {
                continue;
            }
            let symbol = stacks.symbol(block.symbol);
            let (left, right) = (
                cell(block.start),
                cell(block.start + block.weight.value as f64),
            );
            let (ink, paper) = match search.is_active() {
                true if search.finds(symbol) => (16, 213),
                true => (252, 240),
                false => (16, colour(symbol)),
            };
            let style = if index == selected {
                Style::new().reversed().bold()
            } else {
                Style::new()
                    .fg(Color::Indexed(ink))
                    .bg(Color::Indexed(paper))
            };
            let width = right.saturating_sub(left);
            let name = if width > 2 { &symbol.name } else { "" };
            let text = format!("▏{}", look::fitted(name, width.saturating_sub(1).into()));
            let y = graph.y + (block.depth - window.start) as u16;
            let place = Rect::new(graph.x + left, y, width, 1).intersection(graph);
            Span::styled(text, style).render(place, buffer);
        }
        let mut frame = look::frame(if self.is_zoomed() {
            "Selected (zoomed in)"
        } else {
            "Selected"
        });
        if let more @ 1.. = levels - window.end {
            let more = format!(" {} below ", counted(more as u64, "more level"));
            frame = frame.title(Line::from(more).right_aligned());
        }
        describe(stacks, &self.blocks[selected]).render(frame.inner(details), buffer);
        frame.render(details, buffer);
    }
}

fn describe(stacks: &Stacks, block: &Block) -> Text<'static> {
    let (symbol, total) = (stacks.symbol(block.symbol), &stacks.total);
    let name = Line::from_iter([
        format!(" {}", printable(&symbol.name)).bold(),
        format!("  {}", printable(&symbol.object)).dim(),
    ]);
    let figures = Line::from(format!(
        " {}",
        figures(total, block.weight, block.own, &stacks.unit)
    ));
    Text::from_iter([name, figures])
}

/// The picture's hues, from the 256 colours that every terminal has.
fn colour(symbol: &Symbol) -> u8 {
    let shades: &[u8] = match Family::of(symbol) {
        Family::User => &[209, 214, 215, 216, 221, 222],
        Family::Kernel => &[75, 111, 117, 153],
        Family::Jit => &[78, 114, 150, 151],
        Family::Interpreted => &[141, 147, 183],
        Family::Unnamed => &[144, 187],
        Family::Truncated => &[211],
        Family::Command => &[250, 252],
    };
    shades[crc32fast::hash(symbol.name.as_bytes()) as usize % shades.len()]
}
