//! Two flame graphs, red where a call path's share grew and blue where it shrank.
//!
//! Both are drawn, since what has vanished has no width in the second.

use std::io::{self, Write};

use super::canvas::{self, Canvas};
use crate::{
    profile::{
        Event, Profile, Table,
        analysis::{
            Stacks, Weight,
            diff::{Identity, growth, is_significant},
            flame::Block,
        },
    },
    view::{svg::palette::Colour, text::facts},
};

const UNCHANGED: Colour = Colour([230, 228, 226]);
const GREW: Colour = Colour([244, 84, 76]);
const SHRANK: Colour = Colour([76, 140, 245]);
/// How deep the tint of a change within noise can get, and where that of a significant one starts.
const NOISE: f64 = 0.2;
const SIGNIFICANT: f64 = 0.4;

pub fn write(
    sides: [(&Profile, &Event); 2],
    stacks: [&Stacks; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    let blocks = stacks.map(canvas::layout);
    let totals = stacks.map(|stacks| stacks.total);
    let (paths, weights) = match_paths(stacks, &blocks);
    let sizes = weights.iter().map(|&pair| growth(&totals, pair).abs());
    let largest = sizes.fold(f64::MIN_POSITIVE, f64::max);
    let paint = |pair: [Weight; 2]| {
        let points = growth(&totals, pair);
        let size = points.abs() / largest;
        let (tint, verdict) = if is_significant(&totals, pair, weights.len()) {
            (SIGNIFICANT + (1.0 - SIGNIFICANT) * size, "significant")
        } else {
            (NOISE * size, "within sampling noise")
        };
        let colour = UNCHANGED.toward(if points > 0.0 { GREW } else { SHRANK }, tint);
        let [before, after] = [0, 1].map(|side| totals[side].percent(pair[side]));
        (
            colour,
            format!("\n{before:.2}% before, {after:.2}% after: {verdict}"),
        )
    };

    let mut canvas = Canvas::default();
    for (side, title) in ["Before", "After"].into_iter().enumerate() {
        let (profile, event) = sides[side];
        let headline = facts::headline(profile, event, &totals[side]);
        canvas.heading(&format!("{title}: {headline}"));
        for remark in facts::losses(&profile.about)
            .iter()
            .chain(&facts::thin(&totals[side]))
        {
            canvas.remark(remark);
        }
        canvas.flames(stacks[side], &blocks[side], |index| {
            paint(weights[paths[side][index]])
        });
    }
    canvas.legend([
        (GREW, "share grew"),
        (SHRANK, "share shrank"),
        (UNCHANGED, "grey or faint: within sampling noise"),
    ]);
    canvas.write(out)
}

/// Numbers the call paths of both sides alike. Gives each block's path, and each path's weights.
fn match_paths(
    stacks: [&Stacks; 2],
    blocks: &[Vec<Block>; 2],
) -> ([Vec<usize>; 2], Vec<[Weight; 2]>) {
    // Builds of one program often run under different names.
    let one_command = stacks.iter().all(|stacks| {
        let mut commands = stacks.traces.iter().map(|trace| trace.command);
        commands
            .next()
            .flatten()
            .is_some_and(|first| commands.all(|c| c == Some(first)))
    });
    let mut known = Table::default();
    let mut weights: Vec<[Weight; 2]> = Vec::new();
    let paths = [0, 1].map(|side| {
        let mut paths: Vec<usize> = Vec::new();
        for block in &blocks[side] {
            let identity = (!one_command || block.depth > 0)
                .then(|| Identity::of(stacks[side].symbol(block.symbol)));
            let path = known.intern((block.parent.map(|parent| paths[parent]), identity));
            weights.resize(known.len(), Default::default());
            weights[path.index()][side] += block.weight;
            paths.push(path.index());
        }
        paths
    });
    (paths, weights)
}
