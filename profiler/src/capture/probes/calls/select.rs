//! From `[OBJECT:]GLOB` to functions.

use std::{collections::BTreeMap, path::Path, str::FromStr};

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use profiler_common::calls::MAX_FUNCTIONS;

use super::objects::{self, Object};
use crate::{
    capture::Scope,
    error::{Usage, failure, hinted},
    event,
    symbols::{Binary, FunctionSymbol, Sources},
    terminal::grouped,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    object: Option<String>,
    text: String,
    /// `None` for such names as `operator[]`, which can only be meant as they stand.
    glob: Option<glob::Pattern>,
}

/// An object, and what was chosen from it.
pub struct Selection {
    pub object: Object,
    pub binary: Binary,
    all: Vec<FunctionSymbol>,
    /// By offset. Each has the name under which it is shown.
    pub functions: BTreeMap<u64, FunctionSymbol>,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(both: &str) -> Result<Self, Self::Err> {
        let (object, text) = match both.split_once(':') {
            Some((object, text)) if !text.starts_with(':') => (Some(object), text),
            _ => (None, both),
        };
        if text.is_empty() || object == Some("") {
            return Err("expected [OBJECT:]GLOB, such as 'parse_*' or libc:malloc");
        }
        Ok(Self {
            object: object.map(str::to_owned),
            text: text.to_owned(),
            glob: glob::Pattern::new(text).ok(),
        })
    }
}

impl Pattern {
    fn matches(&self, function: &FunctionSymbol) -> bool {
        [&function.name, &function.symbol].iter().any(|&name| {
            *name == self.text || self.glob.as_ref().is_some_and(|glob| glob.matches(name))
        })
    }

    /// Where to look: in each group in turn, until one has a match.
    fn groups(&self, running: &[Object], scope: &Scope) -> Result<Vec<Vec<Object>>> {
        let Some(name) = &self.object else {
            if running.is_empty() {
                return Err(self.needs_object(scope));
            }
            let (libraries, programs) = running.iter().cloned().partition(|one| one.is_library);
            return Ok(vec![programs, libraries]);
        };
        let loaded = running.iter().filter(|object| object.is_called(name));
        let mut found: Vec<_> = loaded.cloned().collect();
        if found.is_empty() {
            found.extend(event::probe::find_object(name).and_then(|path| Object::at(&path, true)));
        }
        if found.is_empty() {
            let what = format!("cannot find a program or library called {name:?}");
            return Err(failure(what, "give its path"));
        }
        Ok(vec![found])
    }

    fn needs_object(&self, scope: &Scope) -> anyhow::Error {
        let hint = format!(
            "name it, as in -f './program:{}', or put a command after --",
            self.text
        );
        match &scope.program {
            Some(program) => failure(
                format!("cannot find the command {}", Path::new(program).display()),
                "check its spelling, or give its path, as in ./program",
            ),
            None if scope.is_machine_wide() => {
                let what = format!("with no command or -p, {:?} needs an object", self.text);
                hinted(Usage(what), hint)
            }
            None => failure("cannot tell which program the target runs", hint),
        }
    }
}

pub fn select(patterns: &[Pattern], scope: &Scope, sources: &Sources) -> Result<Vec<Selection>> {
    let running = objects::of_scope(scope);
    let mut opened = IndexMap::new();
    for pattern in patterns {
        let (mut searched, mut is_found) = (Vec::new(), false);
        for group in pattern.groups(&running, scope)? {
            if is_found {
                break;
            }
            for object in group {
                let identity = object.identity;
                if !opened.contains_key(&identity) {
                    let is_optional = object.is_library && pattern.object.is_none();
                    match Selection::open(object, sources) {
                        Err(_) if is_optional => continue,
                        selection => opened.insert(identity, selection?),
                    };
                }
                is_found |= opened[&identity].add(pattern);
                searched.push(identity);
            }
        }
        if !is_found {
            return Err(no_match(pattern, searched.iter().map(|key| &opened[key])));
        }
    }
    let count: usize = opened.values().map(|one| one.functions.len()).sum();
    if count > MAX_FUNCTIONS {
        let (count, limit) = (grouped(count as u64), grouped(MAX_FUNCTIONS as u64));
        return Err(failure(
            format!("{count} functions match, and the limit is {limit}"),
            "narrow the pattern; `profiler record` shows which functions matter",
        ));
    }
    let all = opened.into_values();
    Ok(all.filter(|one| !one.functions.is_empty()).collect())
}

impl Selection {
    fn open(object: Object, sources: &Sources) -> Result<Self> {
        object.traits(&[]).map_err(|error| {
            hinted(
                error,
                "for a script or a wrapper, name the real program: -f OBJECT:GLOB",
            )
        })?;
        let binary = object.open(sources)?;
        let all = binary
            .functions()
            .into_iter()
            .filter_map(as_shown)
            .collect();
        Ok(Self {
            object,
            binary,
            all,
            functions: BTreeMap::new(),
        })
    }

    /// Gives whether anything matched.
    fn add(&mut self, pattern: &Pattern) -> bool {
        let oddness = |one: &FunctionSymbol| (one.name.starts_with('_'), one.name.len());
        let mut is_found = false;
        for function in self.all.iter().filter(|one| pattern.matches(one)) {
            let chosen = self.functions.entry(function.offset);
            let chosen = chosen.or_insert_with(|| function.clone());
            if oddness(function) < oddness(chosen) {
                chosen.clone_from(function);
            }
            is_found = true;
        }
        is_found
    }
}

/// Compilers make pieces and copies of a function, and mark each with a suffix.
fn as_shown(mut function: FunctionSymbol) -> Option<FunctionSymbol> {
    const COPIES: [&str; 4] = [".constprop.", ".isra.", ".lto_priv.", ".llvm."];
    let symbol = &function.symbol;
    // A cold piece is jumped to, not called.
    if symbol.ends_with(".cold") || symbol.contains(".cold.") {
        return None;
    }
    let suffixes = COPIES.iter().chain(&[".part."]);
    if let Some(end) = suffixes.filter_map(|mark| function.name.find(mark)).min() {
        function.name.truncate(end);
    }
    // This piece is called by the rest of the function, which must not count as a second call.
    if symbol.contains(".part.") {
        function.name += ".part";
    }
    Some(function)
}

fn no_match<'a>(
    pattern: &Pattern,
    searched: impl Iterator<Item = &'a Selection> + Clone,
) -> anyhow::Error {
    let mut objects = searched.clone().map(|one| &one.object);
    let first = objects.next().map_or("the target", |object| &object.name);
    let others = match objects.next() {
        Some(_) if pattern.object.is_none() => " or its libraries",
        _ => "",
    };
    let error = anyhow!("no function in {first}{others} matches {:?}", pattern.text);
    let names = searched.flat_map(|one| &one.all).map(|one| &*one.name);
    let error = hinted(
        error,
        "an inlined function cannot be probed, nor one in a stripped file without its debug file",
    );
    match event::nearest(&pattern.text.replace(['*', '?'], ""), names) {
        Some(guess) => hinted(error, guess),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_colon_ends_an_object() {
        for (both, object, text) in [
            ("libc:mall*", Some("libc"), "mall*"),
            ("ns::f", None, "ns::f"),
            ("./app:ns::f", Some("./app"), "ns::f"),
        ] {
            let pattern: Pattern = both.parse().unwrap();
            assert_eq!((pattern.object.as_deref(), &*pattern.text), (object, text));
        }
        assert!("libc:".parse::<Pattern>().is_err());
    }

    #[test]
    fn copies_share_their_originals_name_and_pieces_do_not() {
        let shown = |symbol: &str| {
            let function = FunctionSymbol {
                offset: 0,
                name: symbol.into(),
                symbol: symbol.into(),
                indirect: false,
            };
            as_shown(function).map(|function| function.name)
        };
        assert_eq!(shown("f.constprop.0.isra.0").unwrap(), "f");
        assert_eq!(shown("f.part.0.isra.0").unwrap(), "f.part");
        assert_eq!(shown("main.work").unwrap(), "main.work");
        assert_eq!(shown("f.cold"), None);
    }
}
