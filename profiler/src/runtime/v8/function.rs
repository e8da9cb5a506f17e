//! A function's name and script, from its `SharedFunctionInfo`.

use std::sync::Arc;

use profiler_common::runtime::v8::{SCRIPT_ID, check_of_function};

use super::{
    heap::Heap,
    script::{Script, Scripts},
};
use crate::process::Place;

/// A scope with this many variables has a table of their names in place of a list.
const MOST_LISTED_NAMES: u32 = 75;
/// Positions in a `ScopeInfo`, after its map.
const LOCAL_COUNT: u32 = 2;
const START: u32 = 3;
/// In a `DebugInfo`, which takes the script's place under a debugger.
const DEBUGGED_SCRIPT: u32 = 24;

pub struct Function {
    name: String,
    /// A built-in has none.
    script: Option<Arc<Script>>,
    /// In the source.
    start: Option<u32>,
}

/// What the kernel side makes of the object that is at `shared` now.
pub fn check(shared: u64, heap: &Heap) -> Option<u16> {
    let (memory, offsets) = (&heap.memory, &heap.layout.walker);
    let script: u64 = memory.at(shared, offsets.shared_script)?;
    let id = memory.at(script & !1, SCRIPT_ID)?;
    Some(check_of_function(
        script,
        id,
        memory.at(shared, offsets.shared_number)?,
    ))
}

impl Function {
    pub fn read(shared: u64, heap: &Heap, scripts: &mut Scripts) -> Option<Self> {
        let (layout, types) = (&heap.layout, &heap.layout.types);
        (heap.type_of(shared)? == layout.walker.shared_type).then_some(())?;
        let mut script = heap.follow(shared, layout.walker.shared_script)?;
        if heap.type_of(script)? == types.debug_info {
            script = heap.follow(script, DEBUGGED_SCRIPT)?;
        }
        let script = match heap.type_of(script)? == types.script {
            true => Some(scripts.at(script, heap)?),
            false => None,
        };
        let word = heap.memory.at(shared, layout.walker.shared_name)?;
        let (own, inferred, start) = match super::heap::untagged(word) {
            None => Default::default(),
            Some(scope) if heap.type_of(scope)? == types.scope => in_scope(scope, heap)?,
            Some(name) => (heap.name(name)?, String::new(), None),
        };
        let mut function = Self {
            name: String::new(),
            script,
            start,
        };
        function.name = function.choose_name(own, inferred);
        Some(function)
    }

    fn choose_name(&self, own: String, inferred: String) -> String {
        let Some(script) = &self.script else {
            return if own.is_empty() {
                "(built-in)".into()
            } else {
                own
            };
        };
        if !own.is_empty() {
            // Its name stands before its parameters: just so, or with `=` or `:` in between.
            let length = own.encode_utf16().count() as u32;
            let original = |gap| script.original_name(self.start?.checked_sub(length + gap)?);
            return original(0)
                .or_else(|| original(1))
                .map_or(own, str::to_owned);
        }
        if !inferred.is_empty() {
            return inferred;
        }
        let (file, line) = script.locate(self.start, self.start);
        match (file.rsplit('/').next().unwrap_or(file), line) {
            ("", _) => "(anonymous)".into(),
            (file, 0) => format!("(anonymous {file})"),
            (file, line) => format!("(anonymous {file}:{line})"),
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.script.is_none()
    }

    pub fn fleeting_script(&self) -> Option<u64> {
        self.script.as_ref()?.fleeting()
    }

    pub fn place(&self, offset: Option<u32>) -> Place {
        let found = self.script.as_ref().map(|it| it.locate(offset, self.start));
        let (file, line) = found.unwrap_or_default();
        Place {
            function: self.name.clone(),
            file: file.into(),
            line,
        }
    }
}

/// Its own name, the one that V8 has inferred, and its start. They follow the names and the kinds
/// of its variables, except that from V8 13 the start has a fixed place.
fn in_scope(scope: u64, heap: &Heap) -> Option<(String, String, Option<u32>)> {
    let slot = |index: u32| 8 + 8 * index;
    let locals = u32::try_from(heap.small_integer(scope, slot(LOCAL_COUNT))?)
        .ok()
        .filter(|&it| it < 1 << 24)?;
    let names = if locals < MOST_LISTED_NAMES {
        locals
    } else {
        1
    };
    let own = heap.layout.scope_first_local + names + locals;
    let text = |index| match super::heap::untagged(heap.memory.at(scope, slot(index))?) {
        Some(object) if heap.is_string(object)? => heap.name(object).map(Some),
        _ => Some(None),
    };
    let inferred = text(own + 2)?;
    let start = match heap.layout.scope_first_local {
        START => own + 2 + u32::from(heap.follow(scope, slot(own + 2)).is_some()),
        _ => START,
    };
    let start = (heap.small_integer(scope, slot(start))).and_then(|it| it.try_into().ok());
    Some((
        text(own)?.unwrap_or_default(),
        inferred.unwrap_or_default(),
        start,
    ))
}
