//! Naming a stored profile, perhaps on another machine.

use std::{collections::BTreeMap, mem};

use rustc_hash::FxHashMap;

use super::{
    Binary, Place, Sources,
    answer::{line, start_in_stand_in},
    kernel,
    search::{Search, Wanted, is_build_id},
};
use crate::{
    error,
    process::Root,
    profile::{CodeKind, Frame, FrameId, Object, ObjectId, Profile},
    shield::shielded,
};

/// Gives a stored profile the names and lines that `sources` and this machine can add.
pub fn name_later(mut profile: Profile, sources: &Sources) -> anyhow::Result<Profile> {
    sources.check()?;
    let mut search = Search::new(sources.clone());
    let mut better = FxHashMap::default();
    for (object, frames) in frames_without_lines(&profile) {
        let object = &profile.objects[object];
        match shielded(|| improve(&profile, object, &frames, &mut search)) {
            Ok(improved) => better.extend(improved),
            Err(error) => search.notes.push(format!(
                "cannot name {}: {}",
                object.path,
                error::causes(&error)
            )),
        }
    }
    // That programs have changed since is no news, unless the user is trying to add names.
    if sources.debug_dirs.is_empty() && sources.vmlinux.is_none() {
        search.notes.clear();
    }
    for note in search.server_failures().iter().chain(&search.notes) {
        profile.about.add_note(note);
    }
    if !better.is_empty() {
        replace_frames(&mut profile, &better);
    }
    Ok(profile)
}

/// By object, for those that can be identified and were recorded without debug information.
fn frames_without_lines(profile: &Profile) -> BTreeMap<ObjectId, Vec<FrameId>> {
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for (id, frame) in profile.frames.iter() {
        if let Some(object) = frame.object {
            by_object.entry(object).or_default().push(id);
        }
    }
    let has_line = |&frame: &FrameId| {
        profile.frames[frame]
            .lines
            .iter()
            .any(|line| line.number > 0)
    };
    by_object.retain(|&object, frames| {
        is_build_id(&profile.objects[object].build_id) && !frames.iter().any(has_line)
    });
    by_object
}

fn improve(
    profile: &Profile,
    object: &Object,
    frames: &[FrameId],
    search: &mut Search,
) -> anyhow::Result<Vec<(FrameId, Vec<Place>)>> {
    let Some(binary) = find(profile, object, frames, search)? else {
        return Ok(Vec::new());
    };
    if binary.has_lines() {
        binary.prepare(frames.iter().map(|&id| profile.frames[id].offset));
    }
    let can_gain = |&&id: &&FrameId| binary.has_lines() || !outermost(profile, id).1;
    let improved = frames.iter().filter(can_gain).filter_map(|&id| {
        let mut places = binary.places(profile.frames[id].offset);
        let (name, named) = outermost(profile, id);
        if named && object.kind == CodeKind::Kernel {
            name.clone_into(&mut places.last_mut()?.function);
        }
        places
            .iter()
            .any(|place| !named || place.line > 0)
            .then_some((id, places))
    });
    let improved = improved.collect();
    search.notes.extend(binary.rest());
    Ok(improved)
}

fn find(
    profile: &Profile,
    object: &Object,
    frames: &[FrameId],
    search: &mut Search,
) -> anyhow::Result<Option<Binary>> {
    if object.path == kernel::IMAGE {
        return Binary::of_kernel(&object.build_id, &profile.about.kernel_release, search);
    }
    if object.kind != CodeKind::Native {
        return Ok(None);
    }
    let path = crate::process::spelling::on_disk(&object.path);
    let wanted = Wanted::by_build_id(&path, &Root::Ours, &object.build_id);
    let earlier_notes = search.notes.len();
    if let Some(program) = search.program(wanted) {
        return Binary::of_program(program, search).map(Some);
    }
    let Some(debug) = search.debug_file(wanted) else {
        return Ok(None);
    };
    search.notes.truncate(earlier_notes);
    let binary = Binary::of_debug_file(debug, search)?;
    anyhow::ensure!(
        lines_up(profile, frames, &binary),
        "its debug file does not say where its code was; put the program itself beside that file"
    );
    Ok(Some(binary))
}

/// Checks a guessed layout: stand-in names say where functions start, and so must the symbols.
fn lines_up(profile: &Profile, frames: &[FrameId], binary: &Binary) -> bool {
    let votes = frames.iter().filter_map(|&id| {
        let offset = profile.frames[id].offset;
        let (name, named) = outermost(profile, id);
        let start = start_in_stand_in(name).filter(|&start| !named && start != offset)?;
        Some(if binary.extent(offset)?.start == start {
            1
        } else {
            -1
        })
    });
    votes.sum::<i64>() >= 0
}

fn outermost(profile: &Profile, frame: FrameId) -> (&str, bool) {
    let line = profile.frames[frame].lines.last();
    line.map_or(("", false), |line| {
        (
            profile.function_name(line.function),
            profile.functions[line.function].named,
        )
    })
}

fn replace_frames(profile: &mut Profile, better: &FxHashMap<FrameId, Vec<Place>>) {
    let (old_frames, old_stacks) = (
        mem::take(&mut profile.frames),
        mem::take(&mut profile.stacks),
    );
    let frames: Vec<_> = (old_frames.iter())
        .map(|(id, frame)| {
            let lines = match better.get(&id) {
                Some(places) => places.iter().map(|place| line(profile, place)).collect(),
                None => frame.lines.clone(),
            };
            profile.frames.intern(Frame { lines, ..*frame })
        })
        .collect();
    let stacks: Vec<_> = (old_stacks.iter())
        .map(|(_, stack)| {
            profile
                .stacks
                .intern(stack.iter().map(|id| frames[id.index()]).collect())
        })
        .collect();
    for sample in &mut profile.samples {
        sample.stack = stacks[sample.stack.index()];
    }
}
