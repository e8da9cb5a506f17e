//! The sampled pages of one address space that are resident, and who touched each first.

use std::{collections::BTreeMap, ops::Range};

use profiler_common::growth::{BYTES_PER_SAMPLE, Change, change};

/// No heap shrinks by more at once, and nothing else lies so near above one.
const MOST_SHRINKING: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Run {
    length: u64,
    /// How many bytes each stands for.
    scale: u32,
    owner: u32,
}

#[derive(Default)]
pub struct Pages {
    runs: BTreeMap<u64, Run>,
    heap_end: Option<u64>,
}

impl Pages {
    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// `owner` is who made the change.
    pub fn apply(&mut self, change: &Change, owner: u32) {
        let end = |start: u64, length: u64| {
            start
                .saturating_add(length)
                .saturating_add(procfs::page_size() - 1)
                & !(procfs::page_size() - 1)
        };
        let &Change {
            address,
            length,
            new_address,
            new_length,
            ..
        } = change;
        if change.kind == change::BREAK {
            let start = end(address, 0);
            let old = self.heap_end.replace(start);
            self.take(start..old.unwrap_or(start.saturating_add(MOST_SHRINKING)));
            return;
        }
        let taken = self.take(address..end(address, length));
        if change.kind == change::TOUCHED {
            let scale = if length == procfs::page_size() {
                (BYTES_PER_SAMPLE / length) as u32
            } else {
                1
            };
            self.runs.insert(
                address,
                Run {
                    length,
                    scale,
                    owner,
                },
            );
        } else if change.kind == change::MOVED {
            self.take(new_address..end(new_address, new_length));
            let kept = taken.into_iter().filter(|it| it.0 - address < new_length);
            self.runs
                .extend(kept.map(|(start, run)| (start - address + new_address, run)));
        }
    }

    fn take(&mut self, range: Range<u64>) -> Vec<(u64, Run)> {
        if range.is_empty() {
            return Vec::new();
        }
        for edge in [range.start, range.end] {
            if let Some((&start, run)) = self.runs.range_mut(..edge).next_back()
                && start + run.length > edge
            {
                let rest = Run {
                    length: start + run.length - edge,
                    ..*run
                };
                run.length = edge - start;
                self.runs.insert(edge, rest);
            }
        }
        self.runs.extract_if(range, |_, _| true).collect()
    }

    /// For each sample: its owner, and the bytes that it stands for.
    pub fn held(&self) -> impl Iterator<Item = (u32, u64)> {
        self.runs
            .values()
            .map(|run| (run.owner, run.length * u64::from(run.scale)))
    }
}

#[cfg(test)]
mod tests {
    use super::{change::*, *};

    #[test]
    fn pages_are_followed_as_they_move_and_go_back() {
        let (mut pages, sample) = (Pages::default(), BYTES_PER_SAMPLE / procfs::page_size());
        for (owner, (kind, [address, length, new_address, new_length], expected)) in (0..).zip([
            (TOUCHED, [512, 512, 0, 0], &[(0, 512)][..]),
            (RELEASED, [600, 100, 0, 0], &[(0, 88), (0, 324)]),
            (TOUCHED, [601, 1, 0, 0], &[(0, 88), (2, sample), (0, 324)]),
            (
                MOVED,
                [600, 10, 5000, 20],
                &[(0, 88), (0, 324), (2, sample)],
            ),
            (BREAK, [2000, 0, 0, 0], &[(0, 88), (0, 324)]),
            (BREAK, [513, 0, 0, 0], &[(0, 1)]),
        ]) {
            let [address, length, new_address, new_length] =
                [address, length, new_address, new_length].map(|it| it * procfs::page_size());
            pages.apply(
                &Change {
                    kind,
                    address,
                    length,
                    new_address,
                    new_length,
                    space: 0,
                    resident_pages: 0,
                },
                owner,
            );
            assert_eq!(
                Vec::from_iter(pages.held().map(|it| (it.0, it.1 / procfs::page_size()))),
                expected
            );
        }
    }
}
