//! Which frames of a profile are in one function, and what tells functions of one name apart.
//!
//! A function is a name, in an object, defined in a source file. A profile has only the file of
//! each line, and one function's lines can come from several: from headers, from a grammar, or
//! from a neighbour that the compiler did not account for. So a file counts only if it is of a
//! kind that defines functions, and native code is split only where its addresses are apart too.

use std::{ops::RangeInclusive, path::Path};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::profile::{CodeKind, FunctionId, Object, ObjectId, Profile, TextId};

/// Rust and Go are not here, as their names already hold their modules.
const DEFINING_ENDINGS: [&str; 17] = [
    "c", "cc", "cpp", "cxx", "C", "m", "f", "f90", "py", "js", "mjs", "cjs", "ts", "rb", "php",
    "lua", "pl",
];

/// One function.
#[derive(Clone, Copy, Debug)]
pub struct Definition<'a> {
    pub name: &'a str,
    /// False if `name` is the stand-in `FILE+0xOFFSET`.
    pub named: bool,
    pub object: Option<&'a Object>,
    /// The source file that defines it; empty if unknown.
    pub file: &'a str,
}

/// The functions of a profile.
pub struct Definitions<'a> {
    pub all: Vec<Definition<'a>>,
    positions: FxHashMap<Use, usize>,
}

type Use = (FunctionId, Option<ObjectId>);
type Span = RangeInclusive<u64>;

impl<'a> Definitions<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let mut spans = IndexMap::<Use, Span, FxBuildHasher>::default();
        for (_, frame) in profile.frames.iter() {
            for line in &frame.lines {
                let at = frame.offset;
                let span = spans
                    .entry((line.function, frame.object))
                    .or_insert(at..=at);
                *span = at.min(*span.start())..=at.max(*span.end());
            }
        }
        let mut namesakes = IndexMap::<(TextId, &str), Vec<_>, FxBuildHasher>::default();
        for ((function, object), span) in spans {
            let path = object.map_or("", |id| &profile.objects[id].path);
            let uses = namesakes.entry((profile.functions[function].name, path));
            uses.or_default().push(((function, object), span));
        }
        let mut definitions = Self {
            all: Vec::with_capacity(namesakes.len()),
            positions: FxHashMap::default(),
        };
        for uses in namesakes.into_values() {
            definitions.add(profile, uses);
        }
        definitions
    }

    /// The position in `all` of a function that a frame in `object` has.
    pub fn find(&self, function: FunctionId, object: Option<ObjectId>) -> usize {
        self.positions[&(function, object)]
    }

    /// `uses` have one name and one object.
    fn add(&mut self, profile: &'a Profile, mut uses: Vec<(Use, Span)>) {
        let ((function, object), _) = uses[0];
        let bare = Definition {
            name: profile.function_name(function),
            named: profile.functions[function].named,
            object: object.map(|id| &profile.objects[id]),
            file: "",
        };
        let first = self.all.len();
        let (mut files, mut homeless) = (FxHashMap::default(), Vec::new());
        // The definition whose addresses reach furthest so far, and how far.
        let mut reach: Option<(usize, u64)> = None;
        uses.sort_by_key(|(_, span)| *span.start());
        for (used, span) in uses {
            let file = &*profile.texts[profile.functions[used.0].file];
            let ending = file.rsplit_once('.').map_or("", |(_, ending)| ending);
            if !DEFINING_ENDINGS.contains(&ending) {
                homeless.push(used);
                continue;
            }
            let overlapped = reach.filter(|&(_, end)| bare.is_native() && *span.start() <= end);
            let position = *files.entry(tidied(file)).or_insert_with(|| {
                overlapped.map(|(position, _)| position).unwrap_or_else(|| {
                    self.all.push(Definition { file, ..bare });
                    self.all.len() - 1
                })
            });
            if reach.is_none_or(|(_, end)| end < *span.end()) {
                reach = Some((position, *span.end()));
            }
            self.positions.insert(used, position);
        }
        if !homeless.is_empty() && self.all.len() != first + 1 {
            self.all.push(bare);
        }
        let last = self.all.len() - 1;
        (self.positions).extend(homeless.into_iter().map(|used| (used, last)));
    }

    /// For each function, what tells it from others with its name and its object's short name.
    pub fn distinctions(&self) -> Vec<String> {
        let mut namesakes = FxHashMap::<_, Vec<usize>>::default();
        for (position, function) in self.all.iter().enumerate() {
            let key = (function.name, function.object.map_or("", Object::name));
            namesakes.entry(key).or_default().push(position);
        }
        let mut distinctions = vec![String::new(); self.all.len()];
        for positions in namesakes.into_values().filter(|group| group.len() > 1) {
            let functions = positions.iter().map(|&position| self.all[position]);
            let places = functions.map(|function| match function.object {
                Some(object) if object.kind == CodeKind::Interpreted => ["", &object.path],
                object => [object.map_or("", |object| &object.path), function.file],
            });
            let told = tell_apart(&places.collect::<Vec<_>>());
            for (position, distinction) in positions.into_iter().zip(told) {
                distinctions[position] = distinction;
            }
        }
        distinctions
    }
}

impl Definition<'_> {
    /// Whether it is machine code from a file, so that its offsets mean something.
    pub fn is_native(&self) -> bool {
        let kind = self.object.map(|object| object.kind);
        matches!(kind, Some(CodeKind::Native | CodeKind::Kernel))
    }
}

/// A function's name as views show it.
pub fn title(name: &str, distinction: &str) -> String {
    match distinction {
        "" => name.to_owned(),
        _ => format!("{name} ({distinction})"),
    }
}

/// The shortest words that tell `places` apart. Each is an object and a source file.
pub fn tell_apart(places: &[[&str; 2]]) -> Vec<String> {
    let [objects, files] = [0, 1].map(|part| shortest_ends(places.iter().map(|it| it[part])));
    let mut files_in = FxHashMap::<&str, usize>::default();
    for [object, _] in places {
        *files_in.entry(object).or_default() += 1;
    }
    let words = |[object, file]: &[&str; 2]| {
        let file = (files_in[object] > 1 || object.is_empty()).then(|| files[file]);
        let object = (files_in.len() > 1).then(|| objects[object]);
        let parts = [object, file].into_iter().flatten();
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ")
    };
    places.iter().map(words).collect()
}

/// For each path, the fewest of its last parts that no other path ends in.
fn shortest_ends<'a>(paths: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, &'a str> {
    let ends = |path: &'a str| path.rmatch_indices('/').map(move |(at, _)| &path[at + 1..]);
    let mut shortest: FxHashMap<_, _> = paths.map(|path| (path, path)).collect();
    let mut uses = FxHashMap::<&str, usize>::default();
    for end in shortest.keys().flat_map(|&path| ends(path).chain([path])) {
        *uses.entry(end).or_default() += 1;
    }
    for (path, end) in &mut shortest {
        *end = ends(path).find(|end| uses[end] == 1).unwrap_or(path);
    }
    shortest
}

/// The parts of `path` without `.` and `..`, since units of one program spell one file differently.
fn tidied(path: &str) -> Vec<&std::ffi::OsStr> {
    let mut parts = Vec::new();
    for part in Path::new(path).iter().filter(|&part| part != ".") {
        if part != ".." || parts.pop().is_none() {
            parts.push(part);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use crate::profile::{
        CodeKind::{self, Interpreted, Native},
        analysis::{
            Stacks,
            example::{self, EVENT},
        },
    };

    fn names(kind: CodeKind, leaves: &[(&str, &str, &str, u64)]) -> Vec<String> {
        let stacks = Stacks::new(&example::placed(kind, leaves), EVENT);
        let functions = stacks.symbols.into_iter().filter(|it| !it.is_command);
        functions.map(|symbol| symbol.name).collect()
    }

    #[test]
    fn scripts_of_one_name_are_told_apart_by_their_folders() {
        let [shop, blog] = ["/srv/shop/views.py", "/srv/blog/views.py"];
        let leaves = [
            ("get", shop, shop, 0),
            ("get", blog, blog, 0),
            ("put", shop, shop, 0),
        ];
        assert_eq!(
            names(Interpreted, &leaves),
            ["get (shop/views.py)", "get (blog/views.py)", "put"]
        );
    }

    #[test]
    fn static_functions_are_told_apart_by_their_files() {
        let leaves = [
            ("init", "/app", "/src/net.c", 10),
            ("init", "/app", "/src/disk.c", 90),
            ("init", "/app", "/src/x/../net.c", 20),
        ];
        assert_eq!(names(Native, &leaves), ["init (net.c)", "init (disk.c)"]);
    }

    #[test]
    fn lines_from_other_files_do_not_split_a_function() {
        let leaves = [
            ("eval", "/app", "/src/eval.c", 10),
            ("eval", "/app", "/src/stray.c", 20),
            ("eval", "/app", "/src/eval.c", 30),
            ("eval", "/app", "/src/cases.h", 90),
            ("eval", "/app", "", 95),
        ];
        assert_eq!(names(Native, &leaves), ["eval"]);
    }
}
