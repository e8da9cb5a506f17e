//! Asking the profiler about chosen addresses, by way of a pprof file that has no names yet.

use std::{fs, io::Read, path::Path};

use object::{Object, ObjectSection, ObjectSegment};
use prost::Message;

use crate::support::{CommandExt, Sandbox};

/// A function, its source file and a line.
pub type Place = (String, String, u64);

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

/// A type and its unit, or a function and a line.
#[derive(Clone, Message)]
struct Pair(
    #[prost(uint64, tag = "1")] u64,
    #[prost(uint64, tag = "2")] u64,
);

#[derive(Clone, Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Clone, Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "5")]
    path: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
}

#[derive(Clone, Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Pair>,
}

#[derive(Clone, Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

pub fn build_id(program: &Path) -> String {
    let bytes = fs::read(program).unwrap();
    hex::encode(
        object::File::parse(&*bytes)
            .unwrap()
            .build_id()
            .unwrap()
            .unwrap(),
    )
}

/// Where a debug directory keeps the program's debug file.
pub fn build_id_path(program: &Path) -> String {
    let id = build_id(program);
    format!(".build-id/{}/{}.debug", &id[..2], &id[2..])
}

/// `count` addresses, evenly spread over the program's `.text`.
pub fn spread_over_text(program: &Path, count: u64) -> Vec<u64> {
    let bytes = fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    (0..count)
        .map(|index| text.address() + index * text.size() / count)
        .collect()
}

/// Writes `asked.pb`, with one sample at each of the program's `addresses`.
pub fn write_question(sandbox: &Sandbox, program: &Path, addresses: &[u64]) {
    let bytes = fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let offset = |address: u64| {
        let mut segments = file.segments();
        let segment = segments
            .find(|s| (s.address()..s.address() + s.size()).contains(&address))
            .unwrap();
        address - segment.address() + segment.file_range().0
    };
    let numbered = || (1..).zip(addresses);
    let strings = [
        "",
        "samples",
        "count",
        program.to_str().unwrap(),
        &build_id(program),
    ];
    let question = Pprof {
        sample_types: vec![Pair(1, 2)],
        samples: numbered()
            .map(|(id, _)| Sample {
                locations: vec![id],
                values: vec![id],
            })
            .collect(),
        mappings: vec![Mapping {
            id: 1,
            start: 0,
            path: 3,
            build_id: 4,
        }],
        locations: numbered()
            .map(|(id, &at)| Location {
                id,
                mapping: 1,
                address: offset(at),
                lines: vec![],
            })
            .collect(),
        functions: vec![],
        strings: strings.map(String::from).into(),
    };
    sandbox.write("asked.pb", question.encode_to_vec());
}

/// The profiler's places for each address, innermost first. `words` are further arguments.
pub fn look_up(
    sandbox: &Sandbox,
    program: &Path,
    addresses: &[u64],
    words: &str,
) -> Vec<Vec<Place>> {
    write_question(sandbox, program, addresses);
    sandbox
        .profiler(&format!(
            "export asked.pb --format pprof -o answered.pb.gz {words}"
        ))
        .succeeds();
    let mut leaves = leaves(&sandbox.path("answered.pb.gz"));
    leaves.sort_by_key(|&(value, _)| value);
    assert_eq!(leaves.len(), addresses.len());
    leaves.into_iter().map(|(_, places)| places).collect()
}

/// Each sample's value, and the places of its innermost location.
pub fn leaves(pprof: &Path) -> Vec<(u64, Vec<Place>)> {
    let samples = samples(pprof).into_iter();
    samples
        .filter_map(|(value, frames)| Some((value, frames.into_iter().next()?)))
        .collect()
}

/// Each sample's value, and the places of each of its locations.
pub fn samples(pprof: &Path) -> Vec<(u64, Vec<Vec<Place>>)> {
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(fs::File::open(pprof).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    let profile = Pprof::decode(&*bytes).unwrap();
    let text = |index: u64| profile.strings[index as usize].clone();
    let place = |&Pair(id, line): &Pair| {
        let function = profile
            .functions
            .iter()
            .find(|function| function.id == id)
            .unwrap();
        (text(function.name), text(function.file), line)
    };
    let places = |id: &u64| {
        let location = profile.locations.iter().find(|location| location.id == *id);
        location.unwrap().lines.iter().map(place).collect()
    };
    let sample = |sample: &Sample| {
        (
            *sample.values.last().unwrap(),
            sample.locations.iter().map(places).collect(),
        )
    };
    profile.samples.iter().map(sample).collect()
}

/// The same from `addr2line` or a program that imitates it. Nothing for an address it cannot name.
pub fn ask_addr2line(
    sandbox: &Sandbox,
    tool: &str,
    program: &Path,
    addresses: &[u64],
) -> Vec<Vec<Place>> {
    let mut command = sandbox.command(tool);
    command.args(["-a", "-f", "-i", "-e"]).arg(program);
    let printed = command
        .args(addresses.iter().map(|address| format!("{address:#x}")))
        .succeeds()
        .stdout;
    let lines: Vec<_> = printed.lines().collect();
    let answers = lines
        .split(|line| line.starts_with("0x"))
        .skip(1)
        .map(|answer| {
            let places = answer.chunks(2).filter(|pair| pair[0] != "??").map(|pair| {
                let source = pair[1].split(" (discriminator").next().unwrap();
                let (file, line) = source.rsplit_once(':').unwrap();
                (
                    pair[0].to_owned(),
                    file.to_owned(),
                    line.parse().unwrap_or(0),
                )
            });
            places.collect()
        });
    answers.collect()
}
