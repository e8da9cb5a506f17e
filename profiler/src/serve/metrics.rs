//! This process's own cost, in Prometheus's text format.

use std::{collections::BTreeMap, fmt::Display, fs};

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use procfs::{WithCurrentSystemInfo, process::Process};

use super::{Monitor, reply::Refusal};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub struct Exposition(pub String);

impl Exposition {
    pub fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, help);
        self.0 += &format!("{name} {value}\n");
    }

    pub fn labelled(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: &BTreeMap<String, u64>,
    ) {
        self.describe(name, help);
        for (text, value) in values {
            let text = text
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            self.0 += &format!("{name}{{{label}=\"{text}\"}} {value}\n");
        }
    }

    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }
}

/// A daemon gives its `monitor`.
pub fn answer(monitor: Option<&Monitor>) -> Result<Response, Refusal> {
    let mut out = own_cost()?;
    if let Some(monitor) = monitor {
        monitor.expose(&mut out);
    }
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], out.0).into_response())
}

fn own_cost() -> anyhow::Result<Exposition> {
    let stat = Process::myself()?.stat()?;
    let descriptors: Vec<_> = fs::read_dir("/proc/self/fdinfo")?
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .collect();
    let cpu_seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;

    let mut out = Exposition::default();
    out.single(
        "process_cpu_seconds_total",
        "CPU time of this process.",
        cpu_seconds,
    );
    out.single(
        "process_resident_memory_bytes",
        "Resident memory.",
        stat.rss_bytes().get(),
    );
    out.single(
        "process_open_fds",
        "Open file descriptors.",
        descriptors.len(),
    );
    out.single(
        "profiler_bpf_map_bytes",
        "Kernel memory held by BPF maps.",
        bpf_sum(&descriptors, "map_id", "memlock"),
    );
    // The kernel keeps this time only while `kernel.bpf_stats_enabled` is set.
    let bpf_ns = bpf_sum(&descriptors, "prog_id", "run_time_ns");
    if bpf_ns > 0 {
        out.single(
            "profiler_bpf_cpu_seconds_total",
            "CPU time of BPF programs.",
            bpf_ns as f64 / 1e9,
        );
    }
    Ok(out)
}

/// Sums a field of `fdinfo` over BPF objects, each of which may have several descriptors.
fn bpf_sum(descriptors: &[String], id: &str, amount: &str) -> u64 {
    let field = |info: &str, name: &str| -> Option<u64> {
        let value = info
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.trim().parse().ok()
    };
    let objects = descriptors
        .iter()
        .filter_map(|info| field(info, id).zip(field(info, amount)));
    objects.collect::<BTreeMap<_, _>>().values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let mut out = Exposition::default();
        out.labelled("n_total", "N.", "event", &[("a\"} 1\n\\".into(), 2)].into());
        assert_eq!(
            out.0.lines().nth(2),
            Some(r#"n_total{event="a\"} 1\n\\"} 2"#)
        );
    }

    #[test]
    fn a_map_with_two_descriptors_counts_once() {
        let infos = [
            "memlock:\t4096\nmap_id:\t7\n",
            "memlock:\t4096\nmap_id:\t7\n",
            "memlock:\t1\nprog_id:\t8\n",
        ];
        assert_eq!(bpf_sum(&infos.map(String::from), "map_id", "memlock"), 4096);
    }
}
