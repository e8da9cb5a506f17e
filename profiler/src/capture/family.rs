//! Who descends from whom.

use indexmap::IndexSet;
use procfs::process::{Process, Stat, all_processes};
use rustc_hash::FxHashMap;

/// A process, told from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    pub pid: u32,
    started: u64,
}

impl Member {
    /// `None` if it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        let started = stat(pid).filter(lives)?.starttime;
        Some(Self { pid, started })
    }

    pub fn lives(&self) -> bool {
        Self::find(self.pid) == Some(*self)
    }
}

fn stat(pid: u32) -> Option<Stat> {
    Process::new(pid as i32).ok()?.stat().ok()
}

/// A process lives on while other threads outlast its first.
pub fn lives(stat: &Stat) -> bool {
    stat.state != 'Z' || stat.num_threads > 1
}

pub fn is_stopped(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.state == 'T')
}

/// `roots`, and then the running processes that descend from them, except ourselves and ours.
pub fn with_descendants(roots: &[u32]) -> Vec<u32> {
    let processes = all_processes().into_iter().flatten().flatten();
    let others = (processes.flat_map(|process| process.stat()))
        .filter(|stat| lives(stat) && stat.pid as u32 != std::process::id());
    descend(roots, others.map(|it| (it.ppid as u32, it.pid as u32)))
}

fn descend(roots: &[u32], parents_and_children: impl Iterator<Item = (u32, u32)>) -> Vec<u32> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for (parent, child) in parents_and_children {
        children.entry(parent).or_default().push(child);
    }
    let (mut found, mut next) = (IndexSet::<u32>::from_iter(roots.iter().copied()), 0);
    while let Some(pid) = found.get_index(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::descend;

    #[test]
    fn each_descendant_comes_once_and_strangers_never() {
        let tree = [(1, 10), (10, 4), (4, 30), (1, 11), (11, 12), (10, 13)];
        assert_eq!(descend(&[10, 4], tree.into_iter()), [10, 4, 13, 30]);
    }
}
