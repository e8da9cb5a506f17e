//! Queries. Each sees one state of the database, and never holds up its writer.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use rustc_hash::FxHashMap;

use super::{FILE, ageing, connect, load::Loader, window::Window};
use crate::{
    error::failure,
    profile::{Event, LabelValue, LabelsId, Profile, Sample, filter::Filter, label},
    store::{
        Backend, CRASH_EVENT, Query, parse_rate,
        timeline::{Builder, CLOCKS},
        unite_events,
    },
};

pub struct Reader {
    directory: PathBuf,
}

impl Reader {
    pub fn open(directory: &Path) -> Result<Self> {
        if directory
            .join(FILE)
            .try_exists()
            .is_ok_and(|exists| !exists)
        {
            return Err(failure(
                format!("it is a directory, and not a store: it has no {FILE}"),
                "name a profile, or a directory that `profiler daemon --store` has written",
            ));
        }
        let reader = Self {
            directory: directory.into(),
        };
        reader.snapshot().map(|_| reader)
    }

    fn snapshot(&self) -> Result<Connection> {
        let (db, is_new) = connect(&self.directory, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if is_new {
            return Err(failure(
                "the store is empty",
                "wait for its daemon's first interval",
            ));
        }
        db.execute_batch("PRAGMA cache_size = -16384; BEGIN")?;
        Ok(db)
    }
}

/// The windows that overlap the query's range, of the hosts that it asks for.
fn touched(db: &Connection, query: &Query) -> Result<Vec<Window>> {
    let range = query.range();
    let clause = "end_ns > ? AND start_ns < ? ORDER BY end_ns";
    let mut windows = Window::select(db, clause, [range.start as i64, range.end as i64])?;
    if let Some(hosts) = query.filter.labels.get(label::HOST) {
        windows.retain(|window| hosts.contains(&window.about.host));
    }
    Ok(windows)
}

fn chosen(db: &Connection, query: &Query) -> Result<Vec<Window>> {
    let mut windows = touched(db, query)?;
    let belongs = |window: &Window| query.range().contains(&window.middle_ns());
    if windows.iter().any(belongs) {
        windows.retain(belongs);
    }
    Ok(windows)
}

/// The events that `windows` have samples of, with their ids. Crashes are never the default.
fn events_of(db: &Connection, windows: &[Window]) -> Result<Vec<(i64, Event)>> {
    let mut ids = BTreeSet::new();
    for window in windows {
        ids.extend(window.events(db)?);
    }
    let mut statement = db.prepare_cached("SELECT name, unit, rate FROM events WHERE id = ?")?;
    let mut events = Vec::new();
    for id in ids {
        let read = |row: &rusqlite::Row| {
            Ok(Event {
                name: row.get(0)?,
                unit: row.get(1)?,
                rate: parse_rate(&row.get::<_, String>(2)?),
            })
        };
        events.push((id, statement.query_row([id], read)?));
    }
    events.sort_by_key(|(_, event)| event.name == CRASH_EVENT);
    Ok(events)
}

/// Loads labels, and remembers which pass a filter.
struct Sieve {
    filter: Filter,
    verdicts: FxHashMap<i64, Option<LabelsId>>,
}

impl Sieve {
    fn new(query: &Query) -> Self {
        let mut filter = query.filter.clone();
        filter.labels.remove(label::HOST);
        Self {
            filter,
            verdicts: FxHashMap::default(),
        }
    }

    fn pass(&mut self, loader: &mut Loader, stored: i64) -> Result<Option<LabelsId>> {
        if let Some(&verdict) = self.verdicts.get(&stored) {
            return Ok(verdict);
        }
        let id = loader.labels(stored)?;
        let verdict = self
            .filter
            .passes(&loader.profile, &loader.profile.labels[id])
            .then_some(id);
        self.verdicts.insert(stored, verdict);
        Ok(verdict)
    }
}

/// Adds `host` as a label, if the machine has had another name since.
fn with_host(profile: &mut Profile, id: LabelsId, host: &str) -> LabelsId {
    if profile.about.host == host {
        return id;
    }
    let mut labels = profile.labels[id].clone();
    labels.others.push((
        profile.text(label::HOST),
        LabelValue::Text(profile.text(host)),
    ));
    profile.labels.intern(labels)
}

impl Backend for Reader {
    fn profile(&self, query: &Query) -> Result<Profile> {
        let db = self.snapshot()?;
        let windows = chosen(&db, query)?;
        let mut loader = Loader::new(&db)?;
        windows
            .iter()
            .rev()
            .for_each(|window| loader.profile.about.absorb(&window.about));
        if !query.filter.tids.is_empty()
            && windows.iter().any(|window| !ageing::has_threads(window))
        {
            loader
                .profile
                .about
                .add_note("Thread ids are kept for a day, so older samples were left out.");
        }
        let (stored_events, events): (Vec<_>, Vec<_>) =
            events_of(&db, &windows)?.into_iter().unzip();
        let events = unite_events(&mut loader.profile, &events);
        let wanted = query.filter.events(&loader.profile);
        let events: FxHashMap<_, _> = stored_events
            .into_iter()
            .zip(events)
            .filter(|(_, id)| wanted[id.index()])
            .collect();

        // A table for each event and labels is small enough to stay in the CPU's cache.
        let mut sums: BTreeMap<_, FxHashMap<i64, (u64, i64)>> = BTreeMap::new();
        let mut timed = Vec::new();
        let mut sieve = Sieve::new(query);
        for window in &windows {
            for stored_event in window.events(&db)? {
                let Some(&event) = events.get(&stored_event) else {
                    continue;
                };
                let rows: Vec<_> = window.rows(&db, stored_event)?.collect();
                for rows in rows.chunk_by(|a, b| a.labels == b.labels) {
                    let Some(labels) = sieve.pass(&mut loader, rows[0].labels)? else {
                        continue;
                    };
                    let sums = sums.entry((event, labels)).or_default();
                    for row in rows {
                        if row.time_ns == 0 {
                            let (count, value) = sums.entry(row.stack).or_default();
                            (*count, *value) = (
                                count.saturating_add(row.count),
                                value.saturating_add(row.value),
                            );
                        } else if query.range().contains(&row.time_ns) {
                            let labels = with_host(&mut loader.profile, labels, &window.about.host);
                            timed.push((
                                row.stack,
                                event,
                                labels,
                                row.count,
                                row.value,
                                Some(row.time_ns),
                            ));
                        }
                    }
                }
            }
        }
        let mut rows = timed;
        for ((event, labels), sums) in sums {
            rows.extend(
                sums.into_iter()
                    .map(|(stack, (count, value))| (stack, event, labels, count, value, None)),
            );
        }
        rows.sort_unstable();
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let stack = loader.stack(rows[0].0)?;
            let sample = |&(_, event, labels, count, value, time_ns)| Sample {
                event,
                stack,
                labels,
                count,
                value,
                time_ns,
            };
            loader.profile.samples.extend(rows.iter().map(sample));
        }
        Ok(loader.profile)
    }

    fn span(&self, query: &Query) -> Result<Option<Range<u64>>> {
        let windows = touched(&self.snapshot()?, query)?;
        Ok(windows
            .iter()
            .map(Window::span)
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)))
    }

    fn hosts(&self, query: &Query) -> Result<Vec<String>> {
        let windows = touched(&self.snapshot()?, query)?;
        Ok(
            BTreeSet::from_iter(windows.into_iter().map(|window| window.about.host))
                .into_iter()
                .collect(),
        )
    }

    fn fill_timeline(&self, query: &Query, timeline: &mut Builder) -> Result<()> {
        let db = self.snapshot()?;
        let windows = touched(&db, query)?;
        let mut clocks = events_of(&db, &windows)?;
        clocks.retain(|(_, event)| CLOCKS.iter().any(|clock| event.name.starts_with(clock)));
        let mut loader = Loader::new(&db)?;
        let mut sieve = Sieve::new(query);
        for window in &windows {
            timeline.cover(window.span(), window.recorded_ns);
            let events = window.events(&db)?;
            let Some(&(clock, _)) = clocks.iter().find(|(id, _)| events.contains(id)) else {
                continue;
            };
            let rows: Vec<_> = window.rows(&db, clock)?.collect();
            let mut commands = BTreeMap::<_, u64>::new();
            for rows in rows.chunk_by(|a, b| a.labels == b.labels) {
                if let Some(labels) = sieve.pass(&mut loader, rows[0].labels)? {
                    let sum = commands
                        .entry(loader.profile.labels[labels].comm)
                        .or_default();
                    *sum = rows
                        .iter()
                        .fold(*sum, |sum, row| sum.saturating_add_signed(row.value));
                }
            }
            for (comm, cpu_ns) in commands {
                timeline.add(window.span(), &loader.profile.texts[comm], cpu_ns);
            }
        }
        Ok(())
    }
}
