//! Writing folded stacks.

use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::KERNEL_MARK;
use crate::{
    profile::{CodeKind, EventId, Profile},
    terminal::printable,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// In the event's unit.
    Value,
    Samples,
}

pub fn write(
    profile: &Profile,
    event: EventId,
    weight: Weight,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut sums: FxHashMap<_, i128> = FxHashMap::default();
    for sample in profile
        .samples
        .iter()
        .filter(|sample| sample.event == event)
    {
        *sums
            .entry((profile.labels[sample.labels].comm, sample.stack))
            .or_default() += match weight {
            Weight::Value => i128::from(sample.value),
            Weight::Samples => i128::from(sample.count),
        };
    }
    // A line can be far longer than all that the profile holds, so it is kept as positions in `names`.
    let mut names = IndexSet::new();
    let mut positions = FxHashMap::default();
    let mut position = |text, in_kernel: bool| {
        *positions.entry((text, in_kernel)).or_insert_with(|| {
            let name = field(&profile.texts[text], in_kernel);
            names.insert_full(name).0 as u32
        })
    };
    let frames = Vec::from_iter(profile.frames.iter().map(|(_, frame)| {
        let kind = frame.object.map(|object| profile.objects[object].kind);
        let lines = frame.lines.iter().rev();
        let texts = lines.map(|line| profile.functions[line.function].name);
        Vec::from_iter(texts.map(|text| position(text, kind == Some(CodeKind::Kernel))))
    }));
    let mut lines = Vec::from_iter(sums.into_iter().map(|((comm, stack), sum)| {
        let comm = (!profile.texts[comm].is_empty()).then(|| position(comm, false));
        let stack = profile.stacks[stack].iter().rev();
        let stack = stack.flat_map(|frame| &frames[frame.index()]).copied();
        (Vec::from_iter(comm.into_iter().chain(stack)), sum)
    }));
    lines.sort_unstable_by(|(a, _), (b, _)| {
        let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        let from = shared.saturating_sub(1);
        joined(&names, &a[from..]).cmp(joined(&names, &b[from..]))
    });
    for same in lines.chunk_by(|a, b| a.0 == b.0) {
        let sum: i128 = same.iter().map(|(_, sum)| sum).sum();
        if sum == 0 {
            continue;
        }
        let line = &same[0].0;
        if joined(&names, line).next().is_none() {
            out.write_all(b"[unknown]")?;
        }
        pieces(&names, line).try_for_each(|piece| out.write_all(piece.as_bytes()))?;
        writeln!(out, " {sum}")?;
    }
    Ok(())
}

/// The names of a line, and the separators between them.
fn pieces<'a>(names: &'a IndexSet<String>, line: &'a [u32]) -> impl Iterator<Item = &'a str> {
    let pairs = line.iter().flat_map(|&name| [";", &names[name as usize]]);
    pairs.skip(1)
}

fn joined<'a>(names: &'a IndexSet<String>, line: &'a [u32]) -> impl Iterator<Item = u8> {
    pieces(names, line).flat_map(str::bytes)
}

/// The format has no quoting, so a name must not hold its separators.
fn field(name: &str, in_kernel: bool) -> String {
    let name = printable(name).replace(';', ":");
    if in_kernel && !name.ends_with(KERNEL_MARK) {
        name + KERNEL_MARK
    } else {
        name
    }
}
