//! Spins in a method, for a fixed amount of work.

struct Wheel(u64);

impl Wheel {
    #[inline(never)]
    fn spin(&self) {
        let mut turn = 0;
        while turn < self.0 {
            turn = std::hint::black_box(turn) + 1;
        }
    }
}

fn main() {
    Wheel(std::hint::black_box(200_000_000)).spin();
    std::hint::black_box(());
}
