//! The stacks of both sides in terms of the functions that they share.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Identity, judge::Judge, noise::Amount};
use crate::profile::{CodeKind, Profile, analysis::Stacks};

/// Before, then after.
pub type Pair = [Amount; 2];

/// What is known of a function's code.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// It is native code without lines on some side, so that calls inlined in it are not seen.
    pub is_opaque: bool,
    /// It is the kernel's or the C library's, or a mark such as `[sleeping]`.
    pub is_system: bool,
}

pub struct Calls {
    pub functions: IndexMap<Identity, Traits, FxBuildHasher>,
    /// For each trace of each side: positions in `functions`, root first.
    pub paths: [Vec<Vec<u32>>; 2],
}

#[derive(Clone, Default)]
pub struct Sums {
    pub own: Pair,
    pub children: Pair,
}

impl Calls {
    pub fn new(profiles: [&Profile; 2], stacks: [&Stacks; 2]) -> Self {
        let mut functions = IndexMap::<_, Traits, _>::default();
        let paths = [0, 1].map(|side| {
            let stacks = stacks[side];
            let mut has_lines = vec![false; stacks.symbols.len()];
            for site in &stacks.sites {
                has_lines[site.symbol.index()] |= site.source(profiles[side]).is_some();
            }
            let symbols = stacks.symbols.iter().zip(has_lines);
            let positions = symbols.map(|(symbol, has_lines)| {
                if symbol.is_command {
                    return u32::MAX;
                }
                let entry = functions.entry(Identity::of(symbol));
                let (position, is_kernel) = (entry.index(), entry.key().kernel);
                let traits = entry.or_default();
                let libraries = ["libc.", "libc-", "libpthread", "ld-", "[vdso]"];
                traits.is_opaque |= symbol.kind == Some(CodeKind::Native) && !has_lines;
                traits.is_system |= is_kernel
                    || symbol.name.starts_with('[')
                    || libraries.iter().any(|it| symbol.object.starts_with(it));
                position as u32
            });
            let positions: Vec<_> = positions.collect();
            let sites = stacks.traces.iter().map(|trace| stacks.sites(trace).rev());
            (sites.map(|sites| sites.map(|site| positions[site.symbol.index()]).collect()))
                .collect()
        });
        Self { functions, paths }
    }

    /// For each function, over the traces that `keep` holds for by their side and position.
    pub fn sums(&self, judge: &Judge, keep: impl Fn(usize, usize) -> bool) -> Vec<Sums> {
        let mut sums = vec![Sums::default(); self.functions.len()];
        for (side, paths) in self.paths.iter().enumerate() {
            let mut last_trace = vec![usize::MAX; sums.len()];
            for (trace, path) in paths.iter().enumerate().filter(|it| keep(side, it.0)) {
                let part = &judge.sides[side].parts[trace];
                for function in path.iter().map(|&function| function as usize) {
                    if std::mem::replace(&mut last_trace[function], trace) != trace {
                        sums[function].children[side].add(part);
                    }
                }
                if let Some(&leaf) = path.last() {
                    sums[leaf as usize].own[side].add(part);
                }
            }
        }
        sums
    }
}
