//! Giving a program one name on both sides, and its unnamed code one row.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{CodeKind, Function, Object, Profile, Sample};

/// The kernel cuts a thread's name to this many bytes.
const LONGEST_COMM: usize = 15;
const MOST: f64 = 0.5;

/// Each side's name for one thing.
type Pair = [String; 2];

/// Calls a renamed program, library or script `old → new` on both sides, and its threads too.
pub fn unite_renamed(mut sides: [&mut Profile; 2]) {
    let both = [&*sides[0], &*sides[1]];
    let objects = renamed_objects(both);
    let threads = heaviest_of_their_own(both, MOST, |profile, sample| {
        vec![&profile.texts[profile.labels[sample.labels].comm]]
    });
    // Folded stacks have no threads or objects: a program's name is their outermost frame.
    let roots = heaviest_of_their_own(both, MOST, |profile, sample| {
        let root = profile.stacks[sample.stack].split_last();
        let root = root.filter(|(_, rest)| !rest.is_empty() && profile.objects.len() == 0);
        let line = root.and_then(|(&root, _)| profile.frames[root].lines.last());
        Vec::from_iter(line.map(|line| profile.function_name(line.function)))
    });
    for (side, profile) in sides.iter_mut().enumerate() {
        let united = |pair: &Pair| (pair[side].clone(), format!("{} → {}", pair[0], pair[1]));
        let objects: FxHashMap<_, _> = objects.iter().map(united).collect();
        let named_after_objects = objects.iter().map(|(old, new)| {
            let comm = &old[..old.floor_char_boundary(LONGEST_COMM)];
            (comm.to_owned(), new.clone())
        });
        let threads = threads.iter().map(united).chain(named_after_objects);
        let threads = threads.map(|(old, new)| (profile.text(&old), profile.text(&new)));
        let threads: FxHashMap<_, _> = threads.collect();
        profile.rewrite_labels(|it| it.comm = *threads.get(&it.comm).unwrap_or(&it.comm));
        if let Some((old, new)) = roots.as_ref().map(united) {
            let (old, new) = (profile.function(&old, ""), profile.function(&new, ""));
            profile.rewrite_frames(|_, _, frame| {
                let lines = frame.lines.iter_mut().filter(|line| line.function == old);
                lines.for_each(|line| line.function = new);
            });
        }
        if !objects.is_empty() {
            rename_objects(profile, &objects);
        }
    }
}

/// Objects that only one side has are one if they are one build, two versions of a library, or
/// what most of each side's stacks go through.
fn renamed_objects(sides: [&Profile; 2]) -> Vec<Pair> {
    let names = sides.map(|it| BTreeSet::from_iter(it.objects.iter().map(|(_, it)| it.name())));
    let alone = |side: usize| {
        let (objects, others) = (sides[side].objects.iter(), &names[1 - side]);
        (objects.map(|(_, object)| object)).filter(|object| !others.contains(object.name()))
    };
    let likenesses: [fn(&Object) -> Option<&str>; 2] = [
        |object| Some(object.build_id.as_str()).filter(|id| !id.is_empty()),
        |object| Some(object.name().split_once(".so")?.0),
    ];
    let mut pairs = Vec::new();
    for likeness in likenesses {
        let later = alone(1).filter_map(|it| Some((likeness(it)?, it.name())));
        let later: FxHashMap<_, _> = later.collect();
        let pair = |it: &Object| Some([it.name(), later.get(likeness(it)?)?].map(String::from));
        pairs.extend(alone(0).filter_map(pair));
    }
    // An interpreter can spend most of a short run in starting, so a script needs less.
    for (kind, share) in [(CodeKind::Native, MOST), (CodeKind::Interpreted, 0.1)] {
        pairs.extend(heaviest_of_their_own(sides, share, |profile, sample| {
            let frames = profile.stacks[sample.stack].iter();
            let objects = frames.filter_map(|&frame| profile.frames[frame].object);
            let mut objects: Vec<_> = objects.collect();
            objects.sort_unstable();
            objects.dedup();
            let objects = objects.into_iter().map(|id| &profile.objects[id]);
            objects
                .filter(|it| it.kind == kind)
                .map(Object::name)
                .collect()
        }));
    }
    let mut taken = FxHashSet::default();
    pairs.retain(|pair| pair.iter().all(|name| taken.insert(name.clone())));
    pairs
}

/// On each side, the name that the other side lacks and at least `share` of its samples have.
fn heaviest_of_their_own<'a>(
    sides: [&'a Profile; 2],
    share: f64,
    names: impl Fn(&'a Profile, &Sample) -> Vec<&'a str>,
) -> Option<Pair> {
    let counts = sides.map(|profile| {
        let mut counts = BTreeMap::<&str, u128>::new();
        for sample in &profile.samples {
            for name in names(profile, sample) {
                *counts.entry(name).or_default() += u128::from(sample.count);
            }
        }
        counts
    });
    let [before, after] = [0, 1].map(|side| {
        let total: u128 = (sides[side].samples.iter().map(|it| u128::from(it.count))).sum();
        let own = (counts[side].iter()).filter(|(name, _)| !counts[1 - side].contains_key(*name));
        let (name, count) = own.max_by_key(|(_, count)| **count)?;
        (*count as f64 >= share * total as f64 && !name.is_empty()).then(|| name.to_string())
    });
    Some([before?, after?])
}

fn rename_objects(profile: &mut Profile, names: &FxHashMap<String, String>) {
    profile.rewrite_frames(|profile, _, frame| {
        let Some(mut object) = frame.object.map(|id| profile.objects[id].clone()) else {
            return;
        };
        let Some((old, new)) = names.get_key_value(object.name()) else {
            return;
        };
        object.path.clone_from(new);
        frame.object = Some(profile.objects.intern(object));
        for line in &mut frame.lines {
            let function = profile.functions[line.function];
            if let Some(offset) = profile.texts[function.name].strip_prefix(old.as_str())
                && !function.named
            {
                let name = profile.text(&format!("{new}{offset}"));
                line.function = profile.functions.intern(Function { name, ..function });
            }
        }
    });
}

/// Offsets move with every build. So unless `other` has the very same build, this takes an
/// object's unnamed code together, as one function.
pub fn pool_unnamed_code(profile: &mut Profile, other: &Profile) {
    let builds = other.objects.iter().map(|(_, it)| it.build_id.as_str());
    let builds: FxHashSet<_> = builds.filter(|build| !build.is_empty()).collect();
    profile.rewrite_frames(|profile, _, frame| {
        let (Some(object), [line]) = (frame.object, &mut frame.lines[..]) else {
            return;
        };
        let (object, function) = (&profile.objects[object], profile.functions[line.function]);
        if !function.named && !builds.contains(object.build_id.as_str()) {
            let name = profile.text(&format!("{} (unnamed code)", object.name()));
            line.function = profile.functions.intern(Function { name, ..function });
        }
    });
}
