//! main > outer > inner > leaf, where the time goes.

use std::hint::black_box;

#[inline(never)]
fn leaf() -> u64 {
    (0..300_000_000).fold(0, |sum: u64, n| black_box(sum ^ n))
}

#[inline(never)]
fn inner() -> u64 {
    black_box(leaf())
}

#[inline(never)]
fn outer() -> u64 {
    black_box(inner())
}

fn main() {
    black_box(outer());
}
