//! Reading large profiles, beside `go tool pprof` and inferno.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    os::unix::fs::symlink,
};

use anyhow::Result;

use super::{Bench, table::Table};
use crate::{
    shell::{Run, which},
    tools,
};

const FUNCTIONS: u64 = 20_000;
const SAMPLES_PER_STACK: u64 = 10;
const PERIOD_NS: u64 = 1_001_001;

pub fn run(bench: &Bench) -> Result<()> {
    let mut table = Table::new("Reading samples one by one, ten to a stack, of 15 to 45 frames");
    symlink(
        tools::optimised("inferno-collapse-perf"),
        bench.path("inferno"),
    )?;
    for samples in [100_000, 1_000_000] {
        write_pprof(File::create(bench.path("input.pb"))?, samples)?;
        bench.command("gzip -1f input.pb").run()?;
        let readers = [
            ("profiler", "profiler report input.pb.gz"),
            (
                "go tool pprof",
                "go tool pprof -top -symbolize=none input.pb.gz",
            ),
        ];
        compare(bench, &mut table, &format!("pprof of {samples}"), &readers)?;

        write_perf_script(File::create(bench.path("input.txt"))?, samples / 2)?;
        let readers = [
            ("profiler", "profiler export input.txt --format folded"),
            ("inferno", "./inferno --nthreads 1 input.txt"),
        ];
        compare(
            bench,
            &mut table,
            &format!("perf script of {}", samples / 2),
            &readers,
        )?;
    }
    fs::remove_file(bench.path("input.txt"))?;
    table.print();
    Ok(())
}

fn compare(bench: &Bench, table: &mut Table, input: &str, readers: &[(&str, &str)]) -> Result<()> {
    for _ in 0..bench.runs {
        for (name, line) in bench.choose(readers, |reader| reader.0) {
            let row = format!("{input}: {name}");
            let is_installed = match *name {
                "go tool pprof" => which("go").is_some(),
                "inferno" => bench.path("inferno").exists(),
                _ => true,
            };
            if is_installed {
                bench.time(table, &row, line)?;
            } else {
                table.add_missing(&row);
            }
        }
    }
    Ok(())
}

/// The functions of each sample, leaf first, with more to choose from toward the leaf. The samples
/// of one stack lie far apart.
fn stacks(samples: u64) -> impl Iterator<Item = Vec<u64>> {
    (0..samples).map(move |sample| {
        let mut random = fastrand::Rng::with_seed(sample * 7919 % samples / SAMPLES_PER_STACK);
        let depth = random.u32(15..=45);
        let choices = |level| (FUNCTIONS as f64).powf(f64::from(level) / f64::from(depth)) as u64;
        (1..=depth)
            .rev()
            .map(|level| random.u64(1..=choices(level)))
            .collect()
    })
}

fn name(function: u64) -> String {
    format!("app::module_{}::function_{function}", function % 97)
}

fn write_perf_script(file: File, samples: u64) -> Result<()> {
    let mut out = BufWriter::new(file);
    for (sample, stack) in stacks(samples).enumerate() {
        let seconds = 1000.0 + sample as f64 / 999.0;
        writeln!(
            out,
            "app  4152 [001] {seconds:12.6}: {PERIOD_NS:10} cpu-clock: "
        )?;
        for function in stack {
            writeln!(
                out,
                "\t{:16x} {}+0x1c (/opt/app)",
                function * 64 + 0x1c,
                name(function)
            )?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

/// The field numbers are those of pprof's `profile.proto`.
fn write_pprof(file: File, samples: u64) -> Result<()> {
    let mut out = BufWriter::new(file);
    let mut write = |number, content: &[u8]| out.write_all(&field(number, content));
    let strings = ["", "samples", "count", "cpu", "nanoseconds"].map(String::from);
    write(1, &numbers(&[1, 2]))?;
    write(1, &numbers(&[3, 4]))?;
    for stack in stacks(samples) {
        write(
            2,
            &[
                field(1, &varints(&stack)),
                field(2, &varints(&[1, PERIOD_NS])),
            ]
            .concat(),
        )?;
    }
    for id in 1..=FUNCTIONS {
        write(
            4,
            &[numbers(&[id, 0, id * 64]), field(4, &numbers(&[id]))].concat(),
        )?;
        write(5, &numbers(&[id, strings.len() as u64 - 1 + id]))?;
    }
    for text in strings.into_iter().chain((1..=FUNCTIONS).map(name)) {
        write(6, text.as_bytes())?;
    }
    Ok(out.flush()?)
}

fn field(number: u64, content: &[u8]) -> Vec<u8> {
    [&varints(&[number << 3 | 2, content.len() as u64]), content].concat()
}

/// As fields 1, 2 and so on.
fn numbers(values: &[u64]) -> Vec<u8> {
    (1..)
        .zip(values)
        .flat_map(|(number, &value)| varints(&[number << 3, value]))
        .collect()
}

fn varints(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &value in values {
        prost::encoding::encode_varint(value, &mut bytes);
    }
    bytes
}
