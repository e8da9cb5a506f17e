//! Fuzzing the grammar of events and the formats of tracepoints.

use std::fs;

use tempfile::TempDir;

use super::{Tracepoint, pmu, spec::Resolver, tracepoint::Tracefs};

/// A small sysfs and tracefs in one: among a real kernel's events, each wrong name takes milliseconds.
const MACHINE: [(&str, &str); 10] = [
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7,32-35"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/loads", "event=0xcd,ldlat=?"),
    ("cpu/events/loads.scale", "0.25"),
    ("atom/type", "10"),
    ("atom/cpus", "4-7"),
    ("available_events", "sched:switch"),
    ("events/sched/switch/format", "ID: 1"),
    ("events/type", "5"),
];

thread_local! {
    static RESOLVER: (Resolver, TempDir) = {
        let dir = TempDir::new().unwrap();
        for (file, content) in MACHINE {
            let path = dir.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let tracefs = Tracefs(fs::File::open(dir.path()).unwrap().into());
        (Resolver { pmus: pmu::all(dir.path()), tracefs: tracefs.into() }, dir)
    };
}

pub fn spec(text: &str) {
    let _ = RESOLVER.with(|(resolver, _)| resolver.all(&[text.to_owned()]));
}

/// A format, and after a zero byte a record.
pub fn tracepoint(bytes: &[u8]) {
    let (format, record) = bytes.split_at(memchr::memchr(0, bytes).unwrap_or(bytes.len()));
    if let Some(tracepoint) = Tracepoint::from_format("a:b", &String::from_utf8_lossy(format)) {
        tracepoint
            .decode(record)
            .for_each(|(_, value)| drop(value.to_string()));
    }
}
