//! Which function of one side is which of the other.
//!
//! Most names have one function on each side, and need nothing. Where a name has more, they are
//! paired by their objects and files, and renamed so that each pair has a name of its own.

use std::{borrow::Cow, cmp::Reverse, path::Path, sync::LazyLock};

use indexmap::{IndexMap, IndexSet};
use regex::Regex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::profile::{
    CodeKind, Function, Profile,
    analysis::{
        Symbol,
        identity::{Definition, Definitions, tell_apart, title},
    },
};

/// Functions of one name whose places differ are compared each with each, up to this many pairs.
const MOST_PAIRS: usize = 1 << 20;

/// What identifies a function from one build to the next, once both sides are prepared.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    pub kernel: bool,
}

impl Identity {
    pub fn of(symbol: &Symbol) -> Self {
        Self {
            name: lasting(symbol.bare_name()).into_owned(),
            kernel: symbol.mark() == "[k]",
        }
    }
}

/// Without what compilers add to a name, and change at will: Rust's hash, and the marks of clones.
fn lasting(name: &str) -> Cow<'_, str> {
    static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
        let clone = r"\.(?:llvm|constprop|isra|part|lto_priv|__uniq)\.[0-9]+|\.cold(?:\.[0-9]+)?";
        let pattern = format!(r"(?:::h[0-9a-f]{{16}}|{clone}| \[clone [^\]]*\]|_\[k\])+$");
        Regex::new(&pattern).expect("a valid pattern")
    });
    SUFFIX.replace(name, "")
}

/// The short name of a native function's object, and its source file. Either can be empty.
type Place<'a> = [&'a str; 2];

fn place<'a>(function: &Definition<'a>) -> Place<'a> {
    match function.object {
        Some(object) if function.is_native() => [object.name(), function.file],
        Some(object) if object.kind == CodeKind::Interpreted => ["", &object.path],
        _ => ["", function.file],
    }
}

/// Renames the functions that share their name with another, alike on both sides.
pub fn pair_up(sides: [&mut Profile; 2]) {
    let names = new_names([&*sides[0], &*sides[1]]);
    for (profile, mut names) in sides.into_iter().zip(names) {
        if names.is_empty() {
            continue;
        }
        profile.rewrite_frames(|profile, id, frame| {
            for (depth, line) in frame.lines.iter_mut().enumerate() {
                if let Some(name) = names.remove(&(id.index(), depth)) {
                    let (name, function) = (profile.text(&name), profile.functions[line.function]);
                    line.function = profile.functions.intern(Function { name, ..function });
                }
            }
        });
    }
}

/// By frame, and by depth within it.
fn new_names(sides: [&Profile; 2]) -> [FxHashMap<(usize, usize), String>; 2] {
    let definitions = sides.map(Definitions::of);
    let mut groups = IndexMap::<_, [Vec<(usize, Place)>; 2], FxBuildHasher>::default();
    for (side, definitions) in definitions.iter().enumerate() {
        for (position, function) in definitions.all.iter().enumerate() {
            let kernel = (function.object).is_some_and(|object| object.kind == CodeKind::Kernel);
            let group = groups.entry((lasting(function.name), kernel)).or_default();
            group[side].push((position, place(function)));
        }
    }
    let files = Files::of(&definitions);
    let mut titles = [FxHashMap::default(), FxHashMap::default()];
    for ((name, _), mut group) in groups {
        forget_partial_files(&mut group);
        let places = (group.each_ref()).map(|it| it.iter().map(|&(_, place)| place).collect());
        let (functions, numbers) = pair(&places, &files);
        if functions.len() > 1 {
            let distinctions = tell_apart(&functions);
            for (side, members) in group.iter().enumerate() {
                for (position, place) in members {
                    let distinction = &distinctions[numbers[side][place]];
                    titles[side].insert(*position, title(&name, distinction));
                }
            }
        }
    }
    [0, 1].map(|side| {
        let mut names = FxHashMap::default();
        for (id, frame) in sides[side].frames.iter() {
            for (depth, line) in frame.lines.iter().enumerate() {
                let position = definitions[side].find(line.function, frame.object);
                if let Some(title) = titles[side].get(&position) {
                    names.insert((id.index(), depth), title.clone());
                }
            }
        }
        names
    })
}

/// Files cannot tell apart the functions of an object in which some of them have no file, as when
/// only one build has debug information.
fn forget_partial_files(group: &mut [Vec<(usize, Place)>; 2]) {
    let without = group
        .iter()
        .flatten()
        .filter(|(_, [_, file])| file.is_empty());
    let objects: FxHashSet<_> = without.map(|(_, [object, _])| *object).collect();
    for (_, [object, file]) in group.iter_mut().flatten() {
        if objects.contains(object) {
            *file = "";
        }
    }
}

/// The distinct functions among `places`, and which of them each place of each side is.
fn pair<'a>(
    places: &[IndexSet<Place<'a>, FxBuildHasher>; 2],
    files: &Files,
) -> (Vec<Place<'a>>, [FxHashMap<Place<'a>, usize>; 2]) {
    let mut functions: Vec<_> = places[1].iter().copied().collect();
    let later: FxHashMap<_, _> = functions.iter().copied().zip(0..).collect();
    let mut earlier = FxHashMap::default();
    let [gone, new] = [0, 1].map(|side| Vec::from_iter(places[side].difference(&places[1 - side])));
    // Native functions move between files and libraries, and are still called by their names.
    let is_only = |side: usize| places[side].len() == 1 && !places[side][0][0].is_empty();
    let mut candidates = Vec::new();
    if gone.len() * new.len() <= MOST_PAIRS {
        let pairs = (gone.iter()).flat_map(|&&old| new.iter().map(move |&&new| (old, new)));
        candidates.extend(pairs.filter(|(old, new)| {
            is_only(0) && is_only(1) || old[0] == new[0] && files.are_one(old[1], new[1])
        }));
    }
    candidates.sort_by_cached_key(|(old, new)| {
        let parts = old[1].rsplit('/').zip(new[1].rsplit('/'));
        Reverse(parts.take_while(|(a, b)| a == b).count())
    });
    let mut taken = FxHashSet::default();
    for (old, new) in candidates {
        if !earlier.contains_key(&old) && taken.insert(new) {
            earlier.insert(old, later[&new]);
        }
    }
    for &place in &places[0] {
        earlier.entry(place).or_insert_with(|| {
            later.get(&place).copied().unwrap_or_else(|| {
                functions.push(place);
                functions.len() - 1
            })
        });
    }
    (functions, [earlier, later])
}

/// The source files of both sides.
struct Files<'a> {
    known: [FxHashSet<&'a str>; 2],
    /// The folders that hold a file which both sides have, and so did not move.
    settled: FxHashSet<&'a Path>,
}

impl<'a> Files<'a> {
    fn of(definitions: &[Definitions<'a>; 2]) -> Self {
        let known: [FxHashSet<_>; 2] =
            (definitions.each_ref()).map(|it| it.all.iter().map(|it| place(it)[1]).collect());
        let shared = known[0].intersection(&known[1]);
        let settled = shared
            .filter_map(|&file| Path::new(file).parent())
            .collect();
        Self { known, settled }
    }

    /// Whether two paths can be one file, in trees that were checked out at different places.
    fn are_one(&self, old: &str, new: &str) -> bool {
        let mut folders = Path::new(old).ancestors();
        let common = folders.find(|folder| Path::new(new).starts_with(folder));
        Path::new(old).file_name() == Path::new(new).file_name()
            && !self.known[1].contains(old)
            && !self.known[0].contains(new)
            && !common.is_some_and(|folder| self.settled.contains(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::analysis::{
        Stacks,
        diff::prepare,
        example::{self, EVENT},
    };

    type Leaf<'a> = (&'a str, &'a str, &'a str, u64);

    /// Each side's names, in the order of its leaves.
    fn paired(kind: CodeKind, sides: [&[Leaf]; 2]) -> [Vec<String>; 2] {
        let [mut before, mut after] = sides.map(|leaves| example::placed(kind, leaves));
        prepare(&mut before, &mut after);
        [before, after].map(|profile| {
            let stacks = Stacks::new(&profile, EVENT);
            let sites = stacks.traces.iter().flat_map(|trace| stacks.sites(trace));
            (sites.map(|site| Identity::of(stacks.symbol(site.symbol)).name)).collect()
        })
    }

    fn script<'a>(name: &'a str, path: &'a str) -> Leaf<'a> {
        (name, path, path, 0)
    }

    #[test]
    fn namesakes_stay_paired_when_their_tree_moves() {
        let before = ["/v1/shop/views.py", "/v1/blog/views.py"].map(|path| script("get", path));
        let after = ["/v2/blog/views.py", "/v2/shop/views.py"].map(|path| script("get", path));
        let [shop, blog] = ["get (shop/views.py)", "get (blog/views.py)"];
        assert_eq!(
            paired(CodeKind::Interpreted, [&before, &after]),
            [[shop, blog], [blog, shop]]
        );
    }

    #[test]
    fn namesakes_differ_even_if_each_side_has_only_one() {
        let main = script("run", "/app/main.py");
        let before = [main, script("get", "/app/shop/views.py")];
        let after = [main, script("get", "/app/blog/views.py")];
        assert_eq!(
            paired(CodeKind::Interpreted, [&before, &after]),
            [
                ["run", "get (shop/views.py)"],
                ["run", "get (blog/views.py)"]
            ]
        );
    }

    #[test]
    fn what_only_one_build_knows_tells_nothing_apart() {
        let before = [("init", "/app", "a.c", 1), ("init", "/app", "b.c", 9)];
        let after = [("init", "/app", "", 1), ("init", "/app", "", 9)];
        assert_eq!(
            paired(CodeKind::Native, [&before, &after]),
            [["init"; 2]; 2]
        );
    }

    #[test]
    fn a_renamed_program_keeps_its_functions_apart_from_a_library() {
        let side = |program| {
            let library = ("hash", "/lib/libc.so.6", "", 1);
            [("hash", program, "", 1), library]
        };
        assert_eq!(
            paired(CodeKind::Native, [&side("/old"), &side("/new")]),
            [["hash (old → new)", "hash (libc.so.6)"]; 2]
        );
    }
}
