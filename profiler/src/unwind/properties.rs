//! Whatever a file holds, its tables are well formed, and building them does not panic.

use std::sync::LazyLock;

use object::{Object, ObjectSection};
use profiler_common::rule::{PAGE_MASK, kind};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use super::{CallFrames, agreement, page};

static LIBC: LazyLock<Vec<u8>> = LazyLock::new(agreement::libc);

/// The parts that the builder reads: the headers, and the starts of the CFI and its index.
fn sensitive_offsets() -> Vec<usize> {
    let file = object::File::parse(&**LIBC).unwrap();
    let start = |name| file.section_by_name(name).unwrap().file_range().unwrap().0 as usize;
    [
        0,
        start(".eh_frame_hdr"),
        start(".eh_frame"),
        LIBC.len() - 4096,
    ]
    .into_iter()
    .flat_map(|start| start..start + 1024)
    .collect()
}

fn check_first_pages(elf: &[u8], first_code: u64) {
    let frames = CallFrames::parse(elf);
    for start in [0, first_code & !PAGE_MASK, 1 << 35] {
        let rows = page::rules(&frames, None, elf, start);
        assert_eq!(rows[0].0, 0);
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0 && a.1 != b.1));
        assert!(
            rows.iter()
                .all(|&(start, rule)| u64::from(start) <= PAGE_MASK
                    && rule.kind <= kind::UNSUPPORTED)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_gives_well_formed_pages(damage in prop::collection::vec((any::<Index>(), any::<u8>()), 1..60)) {
        let first_code = CallFrames::parse(&LIBC).code_segments().next().unwrap().offset;
        let (mut elf, offsets) = (LIBC.clone(), sensitive_offsets());
        damage.iter().for_each(|(place, byte)| elf[*place.get(&offsets)] = *byte);
        check_first_pages(&elf, first_code);
    }

    #[test]
    fn a_cut_file_gives_well_formed_pages(length in any::<Index>()) {
        let first_code = CallFrames::parse(&LIBC).code_segments().next().unwrap().offset;
        check_first_pages(&LIBC[..length.index(LIBC.len())], first_code);
    }
}
