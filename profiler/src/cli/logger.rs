//! What `-v` shows.

use std::time::Instant;

use console::style;
use log::{LevelFilter, Log, Metadata, Record};

use crate::terminal::{printable, say};

struct Logger {
    started: Instant,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // Other crates' logs can hold credentials, such as an HTTP client's headers.
        metadata.target().starts_with("profiler")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let label = format!(
                "[{:8.3} {}]",
                self.started.elapsed().as_secs_f64(),
                record.target()
            );
            say(
                style(label.as_str()).dim(),
                &printable(&record.args().to_string()),
            );
        }
    }

    fn flush(&self) {}
}

pub fn install(verbosity: u8) {
    log::set_max_level(match verbosity {
        0 => LevelFilter::Off,
        1 => LevelFilter::Debug,
        _ => LevelFilter::Trace,
    });
    log::set_boxed_logger(Box::new(Logger {
        started: Instant::now(),
    }))
    .expect("the first logger");
}
