//! The blobs of the database, which are protobuf messages. Texts are ids in the table `texts`.

use std::io::{Read, Write};

use anyhow::Result;
use bytes::Bytes;
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use prost::{Message, encoding::decode_varint};

use crate::format::budget::Budget;

#[derive(Clone, PartialEq, Message)]
pub struct Stack {
    /// Leaf first.
    #[prost(int64, repeated, tag = "1")]
    pub frames: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Frame {
    /// 0 if the frame has no object.
    #[prost(int64, tag = "1")]
    pub path: i64,
    #[prost(int64, tag = "2")]
    pub build_id: i64,
    #[prost(uint32, tag = "3")]
    pub kind: u32,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(message, repeated, tag = "5")]
    pub lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Line {
    #[prost(int64, tag = "1")]
    pub name: i64,
    #[prost(int64, tag = "2")]
    pub file: i64,
    #[prost(uint32, tag = "3")]
    pub number: u32,
    #[prost(bool, tag = "4")]
    pub unnamed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Labels {
    #[prost(int64, tag = "1")]
    pub comm: i64,
    #[prost(uint32, optional, tag = "2")]
    pub pid: Option<u32>,
    #[prost(uint32, optional, tag = "3")]
    pub tid: Option<u32>,
    #[prost(message, repeated, tag = "4")]
    pub others: Vec<Label>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    /// 0 if the value is `number`.
    #[prost(int64, tag = "2")]
    pub text: i64,
    #[prost(sint64, tag = "3")]
    pub number: i64,
}

/// The samples of one event in one window that share labels, a stack and a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub labels: i64,
    pub stack: i64,
    /// 0 unless samples were kept one by one.
    pub time_ns: u64,
    pub count: u64,
    pub value: i64,
}

/// Sorted rows, column by column and as differences, which leaves small numbers that compress well.
#[derive(Clone, PartialEq, Message)]
struct Columns {
    #[prost(sint64, repeated, tag = "1")]
    labels: Vec<i64>,
    #[prost(sint64, repeated, tag = "2")]
    stacks: Vec<i64>,
    #[prost(uint64, repeated, tag = "3")]
    counts: Vec<u64>,
    /// Each value, less its count times `weight`. Empty if all are 0.
    #[prost(sint64, repeated, tag = "4")]
    values: Vec<i64>,
    #[prost(sint64, tag = "5")]
    weight: i64,
    /// Empty if all are 0.
    #[prost(uint64, repeated, tag = "6")]
    times: Vec<u64>,
}

/// Sorts `rows` and sums those that differ only in count and value.
pub fn combine(rows: &mut Vec<Row>) {
    rows.sort_unstable();
    rows.dedup_by(|next, sum| {
        let same = (next.labels, next.stack, next.time_ns) == (sum.labels, sum.stack, sum.time_ns);
        if same {
            sum.count = sum.count.saturating_add(next.count);
            sum.value = sum.value.saturating_add(next.value);
        }
        same
    });
}

pub fn pack(mut rows: Vec<Row>) -> Vec<u8> {
    combine(&mut rows);
    let weight = rows
        .first()
        .map_or(0, |row| row.value / (row.count as i64).max(1));
    let mut columns = Columns {
        weight,
        ..Columns::default()
    };
    let (mut labels, mut stack) = (0, 0);
    for row in &rows {
        columns
            .labels
            .push(row.labels - std::mem::replace(&mut labels, row.labels));
        columns
            .stacks
            .push(row.stack - std::mem::replace(&mut stack, row.stack));
        columns.counts.push(row.count);
        columns.values.push(
            row.value
                .wrapping_sub(weight.wrapping_mul(row.count as i64)),
        );
        columns.times.push(row.time_ns);
    }
    if columns.values.iter().all(|&value| value == 0) {
        columns.values.clear();
    }
    if columns.times.iter().all(|&time| time == 0) {
        columns.times.clear();
    }
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::new(3));
    packed
        .write_all(&columns.encode_to_vec())
        .and_then(|()| packed.finish())
        .expect("writing to memory")
}

/// [`Columns`] with the long lists still packed, which are faster to read in step.
#[derive(Clone, PartialEq, Message)]
struct PackedColumns {
    #[prost(bytes = "bytes", tag = "1")]
    labels: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    stacks: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    counts: Bytes,
    #[prost(sint64, repeated, tag = "4")]
    values: Vec<i64>,
    #[prost(sint64, tag = "5")]
    weight: i64,
    #[prost(uint64, repeated, tag = "6")]
    times: Vec<u64>,
}

/// Likewise for [`Stack`].
#[derive(Clone, PartialEq, Message)]
pub struct PackedStack {
    #[prost(bytes = "vec", tag = "1")]
    pub frames: Vec<u8>,
}

pub fn unpack(packed: &[u8]) -> Result<Vec<Row>> {
    let budget = Budget::start();
    let mut decoder = ZlibDecoder::new(budget.earned_by(packed));
    let mut bytes = Vec::with_capacity(4 * packed.len());
    while decoder.by_ref().take(1 << 20).read_to_end(&mut bytes)? > 0 {
        // Each byte can become a number of eight.
        budget.check_room_for(8 * bytes.len())?;
    }
    let columns = PackedColumns::decode(Bytes::from(bytes))?;
    let (mut labels_left, mut stacks_left, mut counts_left) = (
        &columns.labels[..],
        &columns.stacks[..],
        &columns.counts[..],
    );
    let signed = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    let (mut labels, mut stack) = (0i64, 0i64);
    let count = counts_left.iter().filter(|&&byte| byte < 0x80).count();
    budget.check_room_for(count * size_of::<Row>())?;
    let mut rows = Vec::with_capacity(count);
    while !counts_left.is_empty() {
        labels = labels.wrapping_add(signed(decode_varint(&mut labels_left)?));
        stack = stack.wrapping_add(signed(decode_varint(&mut stacks_left)?));
        let count = decode_varint(&mut counts_left)?;
        let rest = columns.values.get(rows.len()).copied().unwrap_or(0);
        rows.push(Row {
            labels,
            stack,
            time_ns: columns.times.get(rows.len()).copied().unwrap_or(0),
            count,
            value: rest.wrapping_add(columns.weight.wrapping_mul(count as i64)),
        });
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_blob_of_millions_of_rows_is_refused() {
        for rows in [2_500_000, 12_000_000] {
            let column = Bytes::from(vec![0; rows]);
            let columns = PackedColumns {
                labels: column.clone(),
                stacks: column.clone(),
                counts: column,
                ..PackedColumns::default()
            };
            let mut packed = ZlibEncoder::new(Vec::new(), Compression::new(3));
            packed.write_all(&columns.encode_to_vec()).unwrap();
            let error = unpack(&packed.finish().unwrap()).map(drop).unwrap_err();
            assert!(error.to_string().contains("times its size in memory"));
        }
    }
}
