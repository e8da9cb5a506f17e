//! Small files that stand for a great deal are read or refused in little memory.

use std::io::{self, Read, Write};

use flate2::{Compression, write::GzEncoder};
use prost::encoding::encode_varint;

use super::damage::message;
use crate::{
    error::causes,
    format::{budget::Budget, folded, read},
    profile::{EventId, Profile},
};

const TOO_LARGE: &str = "times its size in memory";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut member = GzEncoder::new(Vec::new(), Compression::best());
    member.write_all(bytes).unwrap();
    member.finish().unwrap()
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    encode_varint(content.len() as u64, &mut bytes);
    [&bytes, content].concat()
}

/// Notes the most memory that was held at any call.
struct Watched<'a, T>(T, &'a Budget, u64);

impl<T: Read> Read for Watched<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.2 = self.2.max(self.1.spent());
        self.0.read(buffer)
    }
}

impl<T: Write> Write for Watched<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.2 = self.2.max(self.1.spent());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_in_one_mib(text: &str) -> Profile {
    let budget = Budget::start();
    let mut input = Watched(text.as_bytes(), &budget, 0);
    let profile = read(&mut input).unwrap().profile;
    assert!(input.2 < 1 << 20, "{} bytes for {text:.20}", input.2);
    profile
}

fn assert_refused(bytes: &[u8], why: &str) {
    let error = read(bytes).map(drop).unwrap_err();
    assert!(causes(&error).contains(why), "{error:#}");
}

#[test]
fn repeated_text_takes_no_more_memory_than_one_copy() {
    for (text, values) in [
        ("a;b 1\n", &[50_000][..]),
        ("a;b 1\na;c 2\n", &[50_000, 100_000]),
        ("a;b 1 2\na;b 0 1\n", &[150_000, 50_000]),
        ("a;b 1 2\n", &[100_000, 50_000]),
        ("app 1 cycles:\n\t4 f (/a)\n\n", &[50_000]),
    ] {
        let samples = read_in_one_mib(&text.repeat(50_000)).samples;
        assert_eq!(Vec::from_iter(samples.iter().map(|sum| sum.value)), values);
    }
}

#[test]
fn frames_past_the_deepest_are_not_kept() {
    let frames = String::from_iter((0..30_000).map(|n| format!("\t{n:x} f{n} (/a)\n")));
    let names = String::from_iter((0..30_000).map(|n| format!("f{n};")));
    for text in [format!("app 1 1.0: e:\n{frames}"), format!("{names}f 1")] {
        assert!(read(text.as_bytes()).unwrap().profile.frames.len() < 4100);
    }
}

#[test]
fn a_stack_or_line_that_never_ends_is_refused() {
    let frames = format!("app 1 1.0: e:\n{}", "\t4 f\n".repeat(1_000_001));
    assert_refused(frames.as_bytes(), "more frames than the limit");
    let error = read(io::repeat(b'a')).map(drop).unwrap_err();
    assert!(causes(&error).contains("line 1 is longer than the limit"));
}

#[test]
fn pprof_that_multiplies_in_memory_is_refused() {
    let long = field(6, &[b'x'; 1 << 20]);
    let mappings =
        (3..120).flat_map(|id| [field(6, &[id]), field(3, &[0x08, id, 0x28, 2, 0x30, id])]);
    let types = b"\x0a\x04\x08\x02\x10\x02".repeat(100);
    let inlined = [&b"\x08\x01"[..], &b"\x22\x02\x08\x01".repeat(1000)].concat();
    let stacks = (4000..4010).map(|depth| {
        let sample = [field(1, &vec![1; depth]), b"\x10\x01".into()];
        field(2, &sample.concat())
    });
    let header = format!(
        "#profiler recording 1 {{\"notes\":[{}\"\"]}}",
        "\"\",".repeat(700_000)
    );
    for rest in [
        vec![long.clone(), mappings.flatten().collect()],
        vec![long, types],
        vec![
            field(5, b"\x08\x01\x10\x01"),
            field(4, &inlined),
            stacks.flatten().collect(),
        ],
        vec![field(6, header.as_bytes()), b"\x68\x02".into()],
        vec![field(13, &[1; 1 << 20]).repeat(11)],
    ] {
        assert_refused(&gzip(&message(&rest.concat())), TOO_LARGE);
    }
}

#[test]
fn a_folded_line_is_not_built_in_memory() {
    let mut profile = read_in_one_mib("a 1");
    let frame = profile.bare_frame(&"x".repeat(50_000));
    profile.samples[0].stack = profile.stacks.intern(vec![frame; 4000].into());
    let budget = Budget::start();
    let mut out = Watched(io::sink(), &budget, 0);
    folded::write(
        &profile,
        EventId::from_index(0),
        folded::Weight::Value,
        &mut out,
    )
    .unwrap();
    assert!((1..1 << 20).contains(&out.2), "{}", out.2);
}
