//! Figures that follow from two counts, such as instructions per cycle.

use super::Summary;

pub struct Derived {
    pub value: f64,
    pub decimals: usize,
    /// Starts with `%` for a share.
    pub unit: String,
}

impl Summary<'_> {
    pub(super) fn derived(&self, index: usize) -> Option<Derived> {
        let event = &self.events[index];
        let count = self.rows[index].count()?.value;
        let per = |other: Option<usize>| {
            let divisor = self.rows[other?].count()?.value;
            (divisor > 0.0).then(|| count / divisor)
        };
        let figure = |value, decimals, unit: &str| Derived {
            value,
            decimals,
            unit: unit.to_owned(),
        };
        let name = event.generic_name().unwrap_or_default();
        if event.is_clock() {
            return Some(figure(count / self.elapsed_ns.value, 3, "CPUs utilized"));
        }
        if let Some((whole, factor, unit)) = ratio(name)
            && let Some(ratio) = per(event.partner(&whole, self.events))
        {
            return Some(figure(ratio * factor, 2, &unit));
        }
        // Like perf's, rates are per second of CPU time.
        let per_ns = per(self.events.iter().position(|event| event.is_clock()))?;
        Some(match per_ns * 1e9 {
            _ if event.worth().is_some() => return None,
            _ if name == "cycles" => figure(per_ns, 3, "GHz"),
            rate @ 1e9.. => figure(rate / 1e9, 3, "G/sec"),
            rate @ 1e6.. => figure(rate / 1e6, 3, "M/sec"),
            rate @ 1e3.. => figure(rate / 1e3, 3, "K/sec"),
            rate => figure(rate, 3, "/sec"),
        })
    }
}

/// What to divide the generic event `name` by, what to multiply by, and the result's unit.
fn ratio(name: &str) -> Option<(String, f64, String)> {
    let (whole, factor, unit) = match name {
        "instructions" => ("cycles", 1.0, "insn per cycle"),
        "branch-misses" => ("branches", 100.0, "% of all branches"),
        "cache-misses" => ("cache-references", 100.0, "% of all cache refs"),
        "stalled-cycles-frontend" => ("cycles", 100.0, "% frontend cycles idle"),
        "stalled-cycles-backend" => ("cycles", 100.0, "% backend cycles idle"),
        _ => {
            let access = name.strip_suffix("-misses")?;
            let plural = if access.ends_with("ch") { "es" } else { "s" };
            let whole = format!("{access}{plural}");
            return Some((whole.clone(), 100.0, format!("% of all {whole}")));
        }
    };
    Some((whole.to_owned(), factor, unit.to_owned()))
}
