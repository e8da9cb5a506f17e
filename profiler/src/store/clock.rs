//! The time by which history ages. A clock that jumps a year ahead must not wipe it.

use std::time::Duration;

/// A jump is taken for the truth once it has lasted this long.
const PROBATION: Duration = Duration::from_secs(3600);
const SLACK_NS: u64 = 60_000_000_000;

#[derive(Default)]
pub struct SteadyClock {
    /// A time of day that was believed, and the uptime then.
    anchor: Option<(u64, Duration)>,
}

impl SteadyClock {
    /// `wall_ns`, unless it has lately run ahead of `uptime`.
    pub fn now_ns(&mut self, wall_ns: u64, uptime: Duration) -> u64 {
        if let Some((anchor_ns, then)) = self.anchor {
            let elapsed = uptime.saturating_sub(then);
            let expected_ns = anchor_ns + elapsed.as_nanos() as u64;
            if wall_ns > expected_ns + SLACK_NS && elapsed < PROBATION {
                return expected_ns;
            }
        }
        self.anchor = Some((wall_ns, uptime));
        wall_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_ahead_is_believed_after_an_hour_and_a_jump_back_at_once() {
        let mut clock = SteadyClock::default();
        let mut now = |wall: u64, uptime| {
            clock.now_ns(wall * 1_000_000_000, Duration::from_secs(uptime)) / 1_000_000_000
        };
        assert_eq!(
            [now(1000, 0), now(900_010, 10), now(1020, 20)],
            [1000, 1010, 1020]
        );
        assert_eq!(
            [now(900_030, 30), now(903_700, 3700), now(500, 3710)],
            [1030, 903_700, 500]
        );
    }
}
