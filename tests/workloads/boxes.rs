//! Rust allocations of known sizes.

use std::hint::black_box;

#[inline(never)]
fn by_vec() {
    black_box(vec![0_u8; 300]);
}

#[inline(never)]
fn by_leaking() {
    black_box(Box::leak(Box::new([1_u8; 256])));
}

fn main() {
    for _ in 0..10 {
        by_vec();
        by_leaking();
    }
}
