//! Which events the values of a pprof sample stand for.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{header::Header, scan::Scanned};
use crate::{
    format::budget::Budget,
    profile::{Event, EventId, Profile, Rate},
};

const MAX_TYPES: usize = 1024;

pub struct Column {
    /// `None` if each sample's `event` label says.
    pub event: Option<EventId>,
    pub value: usize,
    count: Count,
}

/// How many samples a record stands for.
enum Count {
    In(usize),
    /// Its value, divided by this.
    Per(u64),
    /// The file does not say.
    One,
}

impl Column {
    /// `None` if the record has nothing for this event.
    pub fn count(&self, values: &[i64]) -> Option<u64> {
        let value = values[self.value].unsigned_abs();
        let count = match self.count {
            Count::In(column) => values[column].unsigned_abs(),
            Count::Per(period) => value / period,
            Count::One => 0,
        };
        let stated = matches!(self.count, Count::In(_));
        (count > 0 || value > 0).then_some(if stated { count } else { count.max(1) })
    }
}

#[derive(Default)]
pub struct Columns {
    pub list: Vec<Column>,
    pub by_label: FxHashMap<String, EventId>,
}

impl Columns {
    /// `None` if some other tool has since changed the sample types.
    pub fn of_recording(
        scanned: &Scanned,
        headers: &[Header],
        profile: &mut Profile,
    ) -> Option<Self> {
        let declared = || headers.iter().flat_map(|header| &header.events);
        let pairs = scanned.types.len() / 2;
        let fits = |pair: usize, name: &str| {
            pair < pairs
                && scanned
                    .string(scanned.types[2 * pair + 1].name)
                    .is_ok_and(|found| found == name)
        };
        let all_fit = declared().all(|event| match event.pair {
            Some(pair) => fits(pair, &event.event().name),
            None => fits(pairs.wrapping_sub(1), "events"),
        });
        (!headers.is_empty() && all_fit).then_some(())?;

        let mut columns = Self::default();
        let mut events = vec![None; pairs];
        for declared in declared() {
            let event = profile.events.intern(declared.event());
            match declared.pair {
                Some(pair) => events[pair] = Some(event),
                None => drop(columns.by_label.insert(declared.event().name, event)),
            }
        }
        let column = |(pair, event)| Column {
            event,
            value: 2 * pair + 1,
            count: Count::In(2 * pair),
        };
        columns.list = events.into_iter().enumerate().map(column).collect();
        Some(columns)
    }

    /// Each sample type is an event, except that `samples` beside one other type is its count.
    pub fn of_stranger(scanned: &Scanned, profile: &mut Profile, budget: &Budget) -> Result<Self> {
        ensure!(
            scanned.types.len() <= MAX_TYPES,
            "it has more sample types than the limit of {MAX_TYPES}"
        );
        let types = scanned
            .types
            .iter()
            .map(|kind| Ok((scanned.string(kind.name)?, scanned.string(kind.unit)?)));
        let types = types.collect::<Result<Vec<_>>>()?;
        // Any number of types may refer to one long string, and each event has its own copy.
        budget.check_room_for(
            types
                .iter()
                .map(|(name, unit)| name.len() + unit.len())
                .sum(),
        )?;
        let counts = types
            .iter()
            .position(|&kind| kind == ("samples", "count"))
            .filter(|_| types.len() == 2);
        let period_unit = scanned.string(scanned.period_type.unit)?;

        // As in pprof, the default is the type so named, or else the last.
        let named = scanned.string(scanned.default_type)?;
        let default = types
            .iter()
            .position(|&(name, _)| name == named)
            .unwrap_or(types.len().saturating_sub(1));
        let mut order: Vec<_> = (0..types.len())
            .filter(|&column| Some(column) != counts)
            .collect();
        order.sort_by_key(|&column| column != default);

        let list = order.into_iter().map(|value| {
            let (name, unit) = types[value];
            let timed = unit == "nanoseconds" && unit == period_unit && scanned.period > 1;
            let count = match counts {
                Some(column) => Count::In(column),
                None if timed => Count::Per(scanned.period),
                None if unit == "count" => Count::Per(1),
                None => Count::One,
            };
            let rate = if timed {
                Rate::Period(scanned.period)
            } else {
                Rate::Unknown
            };
            let mut event = Event {
                name: name.into(),
                unit: unit.into(),
                rate,
            };
            if name.is_empty() || profile.events.iter().any(|(_, known)| known.name == name) {
                event.name = format!("{name}#{value}");
            }
            Column {
                event: Some(profile.events.intern(event)),
                value,
                count,
            }
        });
        Ok(Self {
            list: list.collect(),
            ..Self::default()
        })
    }
}
