//! Two flame graphs, red where a call path grew and blue where it shrank.
//!
//! Both are drawn, since what has vanished has no width in the second.

use std::io::{self, Write};

use super::canvas::{self, Canvas};
use crate::{
    profile::{
        Profile, Table,
        analysis::{
            Stacks, Weight,
            diff::{Basis, Diff, Identity},
            flame::Block,
        },
    },
    view::{
        svg::palette::Colour,
        text::{self, facts},
    },
};

const UNCHANGED: Colour = Colour([230, 228, 226]);
const GREW: Colour = Colour([244, 84, 76]);
const SHRANK: Colour = Colour([76, 140, 245]);
/// How deep the tint of a change within noise can get, and where that of a significant one starts.
const NOISE: f64 = 0.2;
const SIGNIFICANT: f64 = 0.4;

/// A call path on both sides.
#[derive(Clone, Default)]
struct Path {
    weights: [Weight; 2],
    traces: [Vec<usize>; 2],
}

pub fn write(
    profiles: [&Profile; 2],
    stacks: [&Stacks; 2],
    diff: &Diff,
    out: &mut dyn Write,
) -> io::Result<()> {
    let blocks = stacks.map(canvas::layout);
    let (numbers, paths) = match_paths(stacks, &blocks);
    let sizes = paths.iter().map(|path| diff.points(path.weights).abs());
    let largest = sizes.fold(f64::MIN_POSITIVE, f64::max);
    let paint = |path: &Path| {
        let points = diff.points(path.weights);
        let size = points.abs() / largest;
        let (tint, verdict) = match diff.differs(path.traces.clone()) {
            true => (SIGNIFICANT + (1.0 - SIGNIFICANT) * size, "significant"),
            false => (NOISE * size, "within noise"),
        };
        let colour = UNCHANGED.toward(if points > 0.0 { GREW } else { SHRANK }, tint);
        let [was, is, _] = text::diff::cells(diff, path.weights.map(|weight| weight.value));
        let share = |side: usize| format!("{:.2}%", diff.totals[side].percent(path.weights[side]));
        let [was, is] = if diff.basis == Basis::Shares {
            [0, 1].map(share)
        } else {
            [was, is]
        };
        (colour, format!("\n{was} before, {is} after: {verdict}"))
    };

    let mut canvas = Canvas::default();
    for line in text::diff::verdict(diff) {
        canvas.remark(&line);
    }
    for (side, title) in ["Before", "After"].into_iter().enumerate() {
        let (profile, total) = (profiles[side], &diff.totals[side]);
        let headline = facts::headline(profile, &diff.events[side], total);
        canvas.heading(&format!("{title}: {headline}"));
        for remark in facts::losses(&profile.about)
            .iter()
            .chain(&facts::thin(total))
        {
            canvas.remark(remark);
        }
        canvas.flames(stacks[side], &blocks[side], |index| {
            paint(&paths[numbers[side][index]])
        });
    }
    canvas.legend([
        (GREW, "grew"),
        (SHRANK, "shrank"),
        (UNCHANGED, "grey or faint: within noise"),
    ]);
    canvas.write(out)
}

/// Numbers the call paths that either side draws. Gives each block's number, and the paths.
fn match_paths(stacks: [&Stacks; 2], blocks: &[Vec<Block>; 2]) -> ([Vec<usize>; 2], Vec<Path>) {
    let mut identities = Table::default();
    let functions = stacks.map(|stacks| {
        Vec::from_iter(
            stacks
                .symbols()
                .map(|symbol| identities.intern(Identity::of(symbol))),
        )
    });
    let mut known = Table::default();
    let numbers = [0, 1].map(|side| {
        let mut numbers: Vec<usize> = Vec::new();
        for block in &blocks[side] {
            let parent = block.parent.map(|parent| numbers[parent]);
            numbers.push(
                known
                    .intern((parent, functions[side][block.symbol.index()]))
                    .index(),
            );
        }
        numbers
    });
    let mut paths = vec![Path::default(); known.len()];
    for (side, stacks) in stacks.into_iter().enumerate() {
        for (position, trace) in stacks.traces.iter().enumerate() {
            let mut parent = None;
            let symbols = stacks.sites(trace).rev().map(|site| site.symbol);
            for symbol in trace.command.into_iter().chain(symbols) {
                let Some(number) = known.find(&(parent, functions[side][symbol.index()])) else {
                    break;
                };
                paths[number.index()].weights[side] += trace.weight;
                paths[number.index()].traces[side].push(position);
                parent = Some(number.index());
            }
        }
    }
    (numbers, paths)
}
