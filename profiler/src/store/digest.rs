//! Names for frames and stacks that follow from their content, so that each is stored once.
//!
//! Readers never compute a digest. If a release hashes differently, some are merely stored twice.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use crate::profile::{Line, Profile};

/// By id.
pub struct Digests {
    pub frames: Vec<u64>,
    pub stacks: Vec<u64>,
}

pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Digests {
    pub fn of(profile: &Profile) -> Self {
        let texts: Vec<_> = profile.texts.iter().map(|(_, text)| digest(text)).collect();
        let objects: Vec<_> = profile
            .objects
            .iter()
            .map(|(_, object)| digest(object))
            .collect();
        let with_line = |so_far, line: &Line| {
            let function = profile.functions[line.function];
            digest((
                so_far,
                texts[function.name.index()],
                texts[function.file.index()],
                function.named,
                line.number,
            ))
        };
        let frames: Vec<_> = (profile.frames.iter())
            .map(|(_, frame)| {
                let place = digest((
                    frame.object.map(|object| objects[object.index()]),
                    frame.offset,
                ));
                frame.lines.iter().fold(place, with_line)
            })
            .collect();
        let stacks = (profile.stacks.iter())
            .map(|(_, stack)| {
                digest(
                    stack
                        .iter()
                        .map(|frame| frames[frame.index()])
                        .collect::<Vec<_>>(),
                )
            })
            .collect();
        Self { frames, stacks }
    }
}
