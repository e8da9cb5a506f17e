//! Fuzzing the readers of perf maps, jitdump files and runtimes' own tables.

use bytes::Bytes;

use super::{
    function_table,
    jit::{code_map::CodeMap, jitdump, perf_map, tail::Tail},
};
use crate::{fuzz::file_of, shield::shielded};

pub fn names(bytes: &[u8]) {
    generated_code(bytes);
    let _ = shielded(|| {
        // The seed, xtask/src/fuzz/go.s, has its functions here.
        for table in function_table(&Bytes::copy_from_slice(bytes))?.iter() {
            table.unwind_rules(0x1000..0x2000);
            table.unusual_function(0x1000..0x2000);
            (0x1000..0x1040)
                .step_by(7)
                .for_each(|address| drop(table.places(address)));
        }
        Ok(())
    });
}

fn generated_code(bytes: &[u8]) {
    let file = file_of(bytes);
    for read in [perf_map::read, jitdump::read] {
        let mut map = CodeMap::default();
        let _ = Tail::default().follow(&file, &mut map, read);
        for _ in 0..2 {
            for address in [0x100, 0x210, u64::MAX] {
                map.find(address);
            }
            map.replace();
        }
    }
}
