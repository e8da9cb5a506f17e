//! A fleet's history, in ClickHouse. The SQL runs on release 18.16 and on current ones.

mod agent;
mod client;
mod insert;
mod read;
mod spool;
mod sql;

pub use agent::Agent;
pub use client::Client;
pub use spool::SPOOL_DROPPED;

/// The UTC date, which partitions every table.
fn day(time_ns: u64) -> String {
    let moment = jiff::Timestamp::from_nanosecond(time_ns.into()).unwrap_or(jiff::Timestamp::MAX);
    moment.strftime("%F").to_string()
}
