//! Moments as people write them.

use anyhow::Result;
use jiff::{
    Timestamp, ToSpan, ZonedDateTime,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use crate::error::{Usage, hinted};

const FORMS: &str = "write an age (10m, 2h, 3d), a time (03:12), a date (2026-12-24, with a time or not), RFC 3339, now, today or yesterday";

/// Nanoseconds since the Unix epoch for each end that is given.
pub fn parse_range(since: Option<&str>, until: Option<&str>) -> Result<(Option<u64>, Option<u64>)> {
    range_at(since, until, &ZonedDateTime::now())
}

pub fn now_ns() -> u64 {
    Timestamp::now().as_nanosecond().max(0) as u64
}

pub fn range_at(
    since: Option<&str>,
    until: Option<&str>,
    now: &ZonedDateTime,
) -> Result<(Option<u64>, Option<u64>)> {
    let parse = |text: &str, after: Option<Timestamp>| {
        moment(text.trim(), now, after)
            .ok_or_else(|| hinted(Usage(format!("`{text}` is not a time")), FORMS))
    };
    let start = since.map(|text| parse(text, None)).transpose()?;
    let end = until.map(|text| parse(text, start)).transpose()?;
    let nanoseconds = |moment: Timestamp| moment.as_nanosecond().clamp(0, i64::MAX.into()) as u64;
    let (start, end) = (start.map(nanoseconds), end.map(nanoseconds));
    if let Some((start, end)) = start.zip(end).filter(|(start, end)| start >= end) {
        let what = format!(
            "the range ends ({}) before it starts ({})",
            local(end),
            local(start)
        );
        return Err(hinted(
            Usage(what),
            "the earlier time comes first, as in --since 2h --until 1h",
        ));
    }
    Ok((start, end))
}

fn moment(text: &str, now: &ZonedDateTime, after: Option<Timestamp>) -> Option<Timestamp> {
    let zone = now.time_zone();
    let zoned = match text {
        "now" => now.clone(),
        "today" => now.start_of_day().ok()?,
        "yesterday" => now.yesterday().ok()?.start_of_day().ok()?,
        // A small number is more likely an age without its unit than a moment in 1970.
        _ if text.parse::<f64>().is_ok() => {
            let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
            let seconds = seconds
                .parse()
                .ok()
                .filter(|&seconds| seconds >= 100_000_000)?;
            return Timestamp::new(seconds, format!("{fraction:0<9.9}").parse().ok()?).ok();
        }
        _ if let Ok(age) =
            humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago")) =>
        {
            return Some(
                now.timestamp()
                    .checked_sub(age)
                    .unwrap_or(Timestamp::UNIX_EPOCH),
            );
        }
        _ if let Ok(moment) = text.parse::<Timestamp>() => return Some(moment),
        _ if let Ok(civil) = text.parse::<DateTime>() => return choose(&[civil], now, after),
        _ => {
            let padding = if text.find(':')? == 1 { "0" } else { "" };
            let time: Time = format!("{padding}{text}").parse().ok()?;
            let anchor = after.map_or(now.clone(), |after| after.to_zoned_datetime(zone.clone()));
            let day = |days: i64| {
                Some(
                    anchor
                        .date()
                        .checked_add(days.days())
                        .ok()?
                        .to_datetime(time),
                )
            };
            return choose(&[day(-1)?, day(0)?, day(1)?], now, after);
        }
    };
    Some(zoned.timestamp())
}

/// Of the moments at which the clocks show one of `readings`, the first after `after`, or else the
/// latest that has passed. When summer time ends, they show each reading of one hour twice.
fn choose(
    readings: &[DateTime],
    now: &ZonedDateTime,
    after: Option<Timestamp>,
) -> Option<Timestamp> {
    let zone = now.time_zone();
    let moments = readings.iter().flat_map(|&reading| {
        let ambiguous = || zone.to_ambiguous_timestamp(reading);
        [ambiguous().compatible(), ambiguous().later()]
    });
    let moments = Vec::from_iter(moments.flatten());
    let fitting = match after {
        Some(after) => moments.iter().find(|&&moment| moment > after),
        None => moments.iter().rfind(|&&moment| moment <= now.timestamp()),
    };
    fitting.or(moments.first()).copied()
}

/// In the local time zone, to the second.
pub fn local(time_ns: u64) -> String {
    let moment = Timestamp::from_nanosecond(time_ns.into()).unwrap_or(Timestamp::MAX);
    moment
        .to_zoned_datetime(TimeZone::system())
        .strftime("%F %T")
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(since: &str, until: &str) -> Result<String> {
        range_seen_at("2026-03-10T02:30:00Z", since, until)
    }

    fn range_seen_at(now: &str, since: &str, until: &str) -> Result<String> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3")?;
        let now = now.parse::<Timestamp>()?.to_zoned_datetime(berlin);
        let (start, end) = range_at(Some(since), Some(until), &now)?;
        let utc = |ns: Option<u64>| {
            Timestamp::from_nanosecond(ns.unwrap().into())
                .unwrap()
                .strftime("%d %T%.f")
                .to_string()
        };
        Ok(format!("{}, {}", utc(start), utc(end)))
    }

    #[test]
    fn every_form_means_what_it_says_in_the_local_zone() {
        for (since, until, expected) in [
            ("10m", "now", "10 02:20:00, 10 02:30:00"),
            ("2h ago", "-1h", "10 00:30:00, 10 01:30:00"),
            ("3:12", "04:00", "10 02:12:00, 10 03:00:00"),
            ("23:50", "00:10:30", "09 22:50:00, 09 23:10:30"),
            ("2026-03-08", "2026-03-08 03:12", "07 23:00:00, 08 02:12:00"),
            ("2026-03-08T03:12:00Z", "05:00", "08 03:12:00, 08 04:00:00"),
            ("yesterday", "today", "08 23:00:00, 09 23:00:00"),
            ("1773100800", "1773100800.25", "10 00:00:00, 10 00:00:00.25"),
        ] {
            assert_eq!(range(since, until).unwrap(), expected, "{since} to {until}");
        }
    }

    /// On this day the clocks go from 03:00 back to 02:00, at 01:00 UTC.
    #[test]
    fn a_repeated_hour_means_its_latest_pass_and_an_end_follows_its_start() {
        for (now, since, until, expected) in [
            ("00:40", "02:10", "02:20", "25 00:10:00, 25 00:20:00"),
            ("01:40", "02:10", "02:20", "25 01:10:00, 25 01:20:00"),
            ("01:40", "02:50", "02:10", "25 00:50:00, 25 01:10:00"),
            ("09:00", "01:50", "02:10", "24 23:50:00, 25 00:10:00"),
            (
                "01:40",
                "2026-10-25 02:10",
                "2026-10-25 02:20",
                "25 01:10:00, 25 01:20:00",
            ),
        ] {
            let range = range_seen_at(&format!("2026-10-25T{now}:00Z"), since, until);
            assert_eq!(range.unwrap(), expected, "{since} to {until} at {now}");
        }
    }

    #[test]
    fn doubtful_times_and_backward_ranges_are_refused() {
        for (since, until) in [
            ("10", "now"),
            ("01/02/2026", "now"),
            ("25:00", "now"),
            ("", "now"),
            ("1h", "2h"),
        ] {
            assert!(range(since, until).is_err(), "{since} to {until}");
        }
    }
}
