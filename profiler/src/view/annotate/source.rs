//! A function's source lines.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Kind, Listing, SourceFiles, Subject, listing::stretches};
use crate::{
    profile::{
        About,
        analysis::{
            Weight,
            hotspots::{Inlined, Spot, hotspots},
        },
    },
    terminal::printable,
};

pub(super) fn list(subject: Subject<'_>, files: &mut SourceFiles, listing: &mut Listing) {
    let Subject {
        profile,
        stacks,
        symbol,
        context,
    } = subject;
    let mut spots = hotspots(stacks, Inlined::IsCallee, |site| {
        (site.symbol == symbol).then(|| site.source(profile))
    });
    let lineless = spots.remove(&None);
    if spots.is_empty() {
        let name = &stacks.symbol(symbol).name;
        return listing.warn(format!(
            "{name} has no line numbers; build it with -g, or pass --debug-dir DIR with its debug file"
        ));
    }
    let mut by_file = BTreeMap::<_, BTreeMap<usize, Spot>>::new();
    for ((name, line), spot) in spots
        .into_iter()
        .filter_map(|(key, spot)| Some((key?, spot)))
    {
        by_file.entry(name).or_default().insert(line as usize, spot);
    }
    let mut by_file = Vec::from_iter(by_file);
    by_file.sort_by_cached_key(|(_, lines)| {
        Reverse(
            lines
                .values()
                .map(|spot| spot.children)
                .sum::<Weight>()
                .value,
        )
    });
    let object = stacks
        .sites_of(symbol)
        .find_map(|site| profile.frames[site.place?.0].object);

    for (name, lines) in by_file {
        let file = files.file(name);
        let edited = About::edited_note(name);
        if profile.about.notes.contains(&edited) {
            listing.warn(edited);
        }
        match &file {
            Some(file) => {
                listing.check_age(file, object.map(|id| &profile.objects[id]), &profile.about)
            }
            None => listing.warn(format!(
                "cannot read {name}; pass --source-dir DIR to say where it is"
            )),
        }
        let shown = file
            .as_ref()
            .map_or(name.into(), |file| file.path.to_string_lossy());
        listing.add_text(Kind::Heading, printable(&shown).into_owned());
        let end = file.as_ref().map_or(0, |file| file.line_count()) + 1;
        for (number, stretch) in stretches(lines.keys().copied(), context, 1..end)
            .into_iter()
            .enumerate()
        {
            if number > 0 && file.is_some() {
                listing.add_gap();
            }
            for line in stretch.filter(|line| *line < end || lines.contains_key(line)) {
                let text = file.as_ref().and_then(|file| file.line(line as u32));
                listing.add_code(line.to_string(), text.unwrap_or_default(), lines.get(&line));
            }
        }
    }
    if let Some(spot) = lineless {
        listing.add_code("?".into(), "(no line number)".into(), Some(&spot));
    }
}
