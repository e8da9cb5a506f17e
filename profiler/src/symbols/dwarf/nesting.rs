//! addr2line recurses once for each level of inlining, so a made-up file could overflow the stack.

use anyhow::ensure;
use gimli::{Dwarf, Reader};

const DEEPEST: isize = 500;

pub fn check<R: Reader>(dwarf: &Dwarf<R>) -> anyhow::Result<()> {
    let mut units = dwarf.units();
    while let Some(unit) = units.next()? {
        let Ok(abbreviations) = dwarf.abbreviations(&unit) else {
            continue;
        };
        let mut entries = unit.entries_raw(&abbreviations, None)?;
        while !entries.is_empty() {
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
            }
            ensure!(
                entries.next_depth() <= DEEPEST,
                "it nests more than {DEEPEST} deep"
            );
        }
    }
    Ok(())
}
