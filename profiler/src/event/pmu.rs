//! Counters that the kernel describes in sysfs, such as `msr/tsc/` and `cpu/event=0xc2,umask=1/`.
//! See `Documentation/ABI/testing/sysfs-bus-event_source-devices-{events,format}`.

use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{Counter, generic, spec::number};
use crate::error::failure;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

const CONFIGS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// A performance monitoring unit.
pub struct Pmu {
    pub name: String,
    dir: PathBuf,
}

/// The PMUs under `devices`, by name.
pub fn all(devices: &Path) -> Vec<Pmu> {
    let pmu = |name: String| Pmu {
        dir: devices.join(&name),
        name,
    };
    names_in(devices).into_iter().map(pmu).collect()
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

impl Pmu {
    fn read(&self, file: &str) -> Option<String> {
        let text = fs::read_to_string(self.dir.join(file)).ok()?;
        Some(text.trim().to_owned())
    }

    /// Whether it is the processor's own, or one of them.
    pub fn is_processor(&self) -> bool {
        self.name == "cpu" || self.dir.join("cpus").exists()
    }

    pub fn event_names(&self) -> Vec<String> {
        let mut names = names_in(&self.dir.join("events"));
        // `NAME.scale` and its like describe `NAME`.
        names.retain(|name| !name.contains('.'));
        names
    }

    /// The terms that the event `name` stands for.
    pub fn definition(&self, name: &str) -> Option<String> {
        self.read(&format!("events/{name}"))
    }

    fn blank(&self) -> Result<Counter> {
        let kind = self.read("type").and_then(|kind| kind.parse().ok());
        let mask = self.read("cpumask");
        let cpus = mask.clone().or_else(|| self.read("cpus"));
        Ok(Counter {
            kind: kind.with_context(|| format!("the PMU {} has no type", self.name))?,
            cpus: cpus.and_then(|list| Some(ranges(&list)?.into_iter().flatten().collect())),
            machine_wide: mask.is_some(),
            ..Counter::default()
        })
    }

    /// A generic hardware or cache event, on this PMU of a hybrid processor alone.
    pub fn narrow(&self, generic: &Counter) -> Result<Counter> {
        let own = self.blank()?;
        Ok(Counter {
            cpus: own.cpus,
            ..Counter::new(generic.kind, generic.config[0] | u64::from(own.kind) << 32)
        })
    }

    /// The counter for `terms`: what stands between the slashes.
    pub fn counter(&self, terms: &str) -> Result<Counter> {
        let mut counter = self.blank()?;
        if let Some(generic) = generic::find(terms)
            && generic.counter.is_processor()
            && self.is_processor()
        {
            return match counter.cpus {
                Some(_) => self.narrow(&generic.counter),
                None => Ok(generic.counter.clone()),
            };
        }
        for term in terms.split(',').filter(|term| !term.is_empty()) {
            let Some(definition) = self.definition(term) else {
                self.set(&mut counter, term)?;
                continue;
            };
            for inner in definition.split(',') {
                match inner.strip_suffix('?') {
                    Some(wanted) => ensure!(terms.contains(wanted), "{term} needs {wanted}VALUE"),
                    None => self.set(&mut counter, inner)?,
                }
            }
            let scale = self.definition(&format!("{term}.scale"));
            let unit = self.definition(&format!("{term}.unit")).unwrap_or_default();
            counter.worth = scale.and_then(|scale| Some((scale.parse().ok()?, unit)));
        }
        Ok(counter)
    }

    /// Puts `FIELD=VALUE` into the bits that the field's format file gives, lowest first.
    fn set(&self, counter: &mut Counter, term: &str) -> Result<()> {
        let (field, text) = term.split_once('=').unwrap_or((term, "1"));
        let whole = || CONFIGS.contains(&field).then(|| format!("{field}:0-63"));
        let format = self.read(&format!("format/{field}")).or_else(whole);
        let format = format.ok_or_else(|| self.unknown(field))?;
        let place = format.split_once(':').and_then(|(config, bits)| {
            let word = CONFIGS.iter().position(|name| *name == config)?;
            Some((word, ranges(bits)?))
        });
        let (word, bits) = place.with_context(|| format!("{field} has the format {format:?}"))?;
        let mut value = number(text).with_context(|| format!("{text:?} is not a number"))?;
        for bit in bits.into_iter().flatten().filter(|&bit| bit < u64::BITS) {
            counter.config[word] = counter.config[word] & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        ensure!(value == 0, "{text} is too large for {field} ({format})");
        Ok(())
    }

    fn unknown(&self, term: &str) -> anyhow::Error {
        let fields = names_in(&self.dir.join("format")).join(", ");
        failure(
            format!("{} has no event or field called {term:?}", self.name),
            format!(
                "`profiler list {}/` shows its events; its fields are: {fields}",
                self.name
            ),
        )
    }
}

/// The kernel's lists of bits and of CPUs: `0-7,32-35`.
fn ranges(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').map(range).collect()
}
