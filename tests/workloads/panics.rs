//! Panics through a probed function. It exits with 0 only if every one was caught.

use std::{hint::black_box, panic};

#[inline(never)]
fn check(i: u32) {
    assert!(black_box(i) % 4 != 0);
}

fn main() {
    panic::set_hook(Box::new(|_| ()));
    let caught = (0..100).filter(|&i| panic::catch_unwind(|| check(i)).is_err());
    assert_eq!(caught.count(), 25);
}
