//! A fleet's history, in ClickHouse. The SQL runs on release 18.16 and on current ones.

mod client;
mod insert;
mod read;
mod sql;

pub use client::Client;
pub use insert::{Inserter, Key};

/// The UTC date, which partitions every table.
fn day(time_ns: u64) -> String {
    let moment = jiff::Timestamp::from_nanosecond(time_ns.into()).unwrap_or(jiff::Timestamp::MAX);
    moment.strftime("%F").to_string()
}
