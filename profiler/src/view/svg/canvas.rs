//! An SVG document, filled from top to bottom.

use std::{
    fmt,
    io::{self, Write},
};

use crate::{
    profile::analysis::{
        Stacks,
        flame::{self, Block},
    },
    terminal::{grouped, printable},
    view::{
        svg::palette::Colour,
        text::words::{figures, shortened},
    },
};

const WIDTH: f64 = 1200.0;
const EDGE: f64 = 12.0;
const INNER: f64 = WIDTH - 2.0 * EDGE;
const ROW: f64 = 17.0;
/// The advance of a character of the 11 px monospaced font.
const CELL: f64 = 6.65;
/// Narrower blocks, in pixels, are left out.
const NARROWEST: f64 = 0.1;
const LEVELS: usize = 2048;

const STYLE: &str = "\
text{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1c1917}\
g text{pointer-events:none}\
g:hover rect{stroke:#1c1917}\
.heading{font:600 15px system-ui,sans-serif}\
.remark{font:12px system-ui,sans-serif;fill:#57534e}";

pub fn layout(stacks: &Stacks) -> Vec<Block> {
    let least = stacks.total.magnitude * NARROWEST / INNER;
    flame::layout(stacks, stacks.roots(), least, LEVELS)
}

#[derive(Default)]
pub struct Canvas {
    body: String,
    height: f64,
}

impl Canvas {
    pub fn heading(&mut self, text: &str) {
        self.height += 28.0;
        self.text("heading", EDGE, &shortened(text, 140));
        self.height += 2.0;
    }

    pub fn remark(&mut self, text: &str) {
        self.height += 16.0;
        self.text("remark", EDGE, &shortened(text, 185));
    }

    fn text(&mut self, class: &str, x: f64, text: &str) {
        let (y, text) = (self.height, Escaped(text));
        self.body += &format!("<text class=\"{class}\" x=\"{x}\" y=\"{y}\">{text}</text>\n");
    }

    /// Draws `blocks`, roots at the bottom. `paint` gives the colour of the block at an index,
    /// and more for its tooltip.
    pub fn flames(
        &mut self,
        stacks: &Stacks,
        blocks: &[Block],
        paint: impl Fn(usize) -> (Colour, String),
    ) {
        let levels = blocks.iter().map(|b| b.depth + 1).max().unwrap_or(0);
        if levels == LEVELS {
            self.remark(&format!(
                "Only the first {} levels are drawn.",
                grouped(LEVELS as u64)
            ));
        }
        if stacks.traces.iter().any(|trace| trace.weight.value < 0) {
            self.remark("Negative values cannot be drawn; `profiler report` shows them.");
        }
        self.height += 10.0 + levels as f64 * ROW;
        let scale = INNER / stacks.total.magnitude.max(1.0);
        for (index, block) in blocks.iter().enumerate() {
            let (x, width) = (
                EDGE + block.start * scale,
                block.weight.value as f64 * scale,
            );
            let y = self.height - (block.depth + 1) as f64 * ROW;
            let (colour, more) = paint(index);
            let tooltip = tooltip(stacks, block) + &more;
            let tooltip: Vec<_> = tooltip
                .lines()
                .map(|line| Escaped(line).to_string())
                .collect();
            // The outline parts neighbours, but would hide a sliver.
            let outline = if width > 3.0 {
                " rx=\"2\" stroke=\"#fff\""
            } else {
                ""
            };
            self.body += &format!(
                "<g><title>{}</title><rect x=\"{x:.2}\" y=\"{y}\" width=\"{width:.2}\" \
                 height=\"{ROW}\" fill=\"{colour}\"{outline}/>",
                tooltip.join("\n")
            );
            if let cells @ 3.. = ((width - 6.0) / CELL) as usize {
                let name = printable(&stacks.symbol(block.symbol).name);
                let (x, y, name) = (x + 4.0, y + 12.5, shortened(&name, cells));
                self.body += &format!("<text x=\"{x:.2}\" y=\"{y}\">{}</text>", Escaped(&name));
            }
            self.body += "</g>\n";
        }
    }

    pub fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (Colour, &'a str)>) {
        self.height += 22.0;
        let (mut x, y) = (EDGE, self.height - 10.0);
        for (colour, name) in entries {
            self.body += &format!(
                "<rect x=\"{x}\" y=\"{y}\" width=\"12\" height=\"12\" rx=\"2\" fill=\"{colour}\"/>"
            );
            self.text("remark", x + 17.0, name);
            x += 40.0 + 6.5 * name.len() as f64;
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let height = self.height + EDGE;
        writeln!(
            out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {WIDTH} {height}\">\n<style>{STYLE}</style>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>",
            self.body
        )
    }
}

fn tooltip(stacks: &Stacks, block: &Block) -> String {
    let (symbol, total) = (stacks.symbol(block.symbol), &stacks.total);
    let mut lines = vec![printable(&symbol.name).into_owned()];
    if !symbol.object.is_empty() {
        lines.push(format!("in {}", printable(&symbol.object)));
    }
    lines.push(figures(total, block.weight, block.own, &stacks.unit));
    lines.join("\n")
}

/// Any text as XML character data.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            // Besides control characters, these two are all that XML 1.0 cannot hold.
            '\u{fffe}' | '\u{ffff}' => write!(f, "{}", c.escape_default()),
            _ => write!(f, "{c}"),
        })
    }
}
