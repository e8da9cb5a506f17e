//! The hardware, cache and software events that have the same name and number on every machine.
//! The numbers are those of `include/uapi/linux/perf_event.h`.

use std::sync::LazyLock;

use super::{Counter, kind};

pub struct Generic {
    pub name: String,
    pub alias: Option<String>,
    pub counter: Counter,
    pub meaning: String,
}

/// Number, name, other name and meaning.
type Row = (u64, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const HARDWARE: [Row; 10] = [
    (0, "cycles", "cpu-cycles", "Clock cycles, at whatever speed the core ran"),
    (1, "instructions", "", "Instructions completed"),
    (2, "cache-references", "", "Accesses to the cache, usually its last level"),
    (3, "cache-misses", "", "Accesses that missed the cache, and usually waited for memory"),
    (4, "branches", "branch-instructions", "Branch instructions completed"),
    (5, "branch-misses", "", "Branches that were predicted wrongly"),
    (6, "bus-cycles", "", "Cycles of the bus clock"),
    (7, "stalled-cycles-frontend", "idle-cycles-frontend", "Cycles spent waiting for instructions"),
    (8, "stalled-cycles-backend", "idle-cycles-backend", "Cycles spent waiting for data or a free unit"),
    (9, "ref-cycles", "", "Cycles at a fixed speed, whatever frequency scaling does"),
];

#[rustfmt::skip]
const SOFTWARE: [Row; 10] = [
    (0, "cpu-clock", "", "Time on a CPU, by a timer; what `record` samples by default"),
    (1, "task-clock", "", "Time on a CPU, by each task's own clock"),
    (2, "page-faults", "faults", "Touches of a page that was not mapped, or not writable yet"),
    (3, "context-switches", "cs", "A task left its CPU: it blocked or was preempted"),
    (4, "cpu-migrations", "migrations", "A task moved to another CPU"),
    (5, "minor-faults", "", "Page faults served from memory"),
    (6, "major-faults", "", "Page faults that waited for the disk"),
    (7, "alignment-faults", "", "Unaligned accesses that the kernel fixed up (never on x86)"),
    (8, "emulation-faults", "", "Instructions that the kernel emulated"),
    (11, "cgroup-switches", "", "Context switches into another cgroup"),
];

/// In the order of their numbers: singular and plural.
const OPERATIONS: [(&str, &str); 3] = [
    ("load", "loads"),
    ("store", "stores"),
    ("prefetch", "prefetches"),
];

/// In the order of their numbers: name, description and the operations that make sense.
const CACHES: [(&str, &str, &[usize]); 7] = [
    ("L1-dcache", "the first-level data cache", &[0, 1, 2]),
    ("L1-icache", "the first-level instruction cache", &[0, 2]),
    ("LLC", "the last-level cache", &[0, 1, 2]),
    ("dTLB", "the data TLB", &[0, 1, 2]),
    ("iTLB", "the instruction TLB", &[0]),
    ("branch", "the branch predictor", &[0]),
    ("node", "this NUMA node's memory", &[0, 1, 2]),
];

pub static ALL: LazyLock<Vec<Generic>> = LazyLock::new(|| {
    let of_kind = |kind| {
        move |(number, name, alias, meaning): Row| Generic {
            name: name.to_owned(),
            alias: (!alias.is_empty()).then(|| alias.to_owned()),
            counter: Counter::new(kind, number),
            meaning: meaning.to_owned(),
        }
    };
    let mut all = Vec::from(HARDWARE.map(of_kind(kind::HARDWARE)));
    all.extend(SOFTWARE.map(of_kind(kind::SOFTWARE)));
    for (number, (cache, description, operations)) in CACHES.into_iter().enumerate() {
        for &operation in operations {
            let (one, many) = OPERATIONS[operation];
            let config = (number | operation << 8) as u64;
            all.push(Generic {
                name: format!("{cache}-{many}"),
                alias: None,
                counter: Counter::new(kind::CACHE, config),
                meaning: format!("All {many} that went to {description}"),
            });
            all.push(Generic {
                name: format!("{cache}-{one}-misses"),
                alias: (one == "load" && cache != "branch").then(|| format!("{cache}-misses")),
                counter: Counter::new(kind::CACHE, config | 1 << 16),
                meaning: format!("The {many} that missed {description}"),
            });
        }
    }
    all
});

impl Generic {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()]
            .into_iter()
            .chain(self.alias.as_deref())
    }
}

pub fn find(name: &str) -> Option<&'static Generic> {
    ALL.iter()
        .find(|generic| generic.names().any(|own| own.eq_ignore_ascii_case(name)))
}

pub fn name_of(counter: &Counter) -> Option<&'static str> {
    // The upper half says which PMU of a hybrid processor is meant.
    let plain = Counter::new(counter.kind, counter.config[0] & u64::from(u32::MAX));
    let generic = ALL.iter().find(|generic| generic.counter == plain)?;
    Some(&generic.name)
}
