//! What language runtimes need beyond ELF and DWARF. `docs/runtimes.md` describes each.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod go;
mod hints;
mod jit;
mod jvm;
mod node;
mod place;
pub mod python;

use std::ops::Range;

use bytes::Bytes;
pub use hints::{add_hints, hint_notes};
pub use jit::{JitNames, JitProcess};
pub use place::Place;
use profiler_common::rule::Rule;

use crate::profile::Profile;

const RUNTIMES: [&dyn Runtime; 3] = [&go::Go, &jvm::Jvm, &node::Node];

/// Each runtime implements the parts that apply to it.
trait Runtime: Sync {
    /// Present if it generates code as it runs.
    fn engine(&self) -> Option<&'static Engine> {
        None
    }

    /// Reads a name from a perf map or jitdump file, if it is spelled as this runtime spells them.
    fn read_jit_name(&self, _name: &str) -> Option<Place> {
        None
    }

    /// Has a live process of this runtime bring its perf map up to date, if it does not do so itself.
    fn request_names(&self, _process: &JitProcess, _reach: Reach) -> anyhow::Result<()> {
        Ok(())
    }

    /// What a live process of this runtime lacks for whole stacks.
    fn stack_advice(&self, _process: &JitProcess) -> Option<String> {
        None
    }

    /// The runtime's own table of functions in an ELF file, if it has one.
    fn function_table(&self, _elf: &Bytes) -> anyhow::Result<Option<Box<dyn FunctionTable>>> {
        Ok(None)
    }
}

/// A runtime that generates code, and how to make it name that code.
struct Engine {
    name: &'static str,
    /// Whether a program or library with this file name holds the runtime.
    is_in: fn(&str) -> bool,
    /// The environment variable from which it takes options.
    variable: &'static str,
    options: &'static str,
    /// A name in its stacks that needs explaining, and the explanation.
    caveat: Option<(&'static str, &'static str)>,
    /// What to do about a process that was started without them.
    remedy: &'static str,
}

pub trait FunctionTable: Send {
    /// Innermost first. Empty if the table does not cover the linker's `address`.
    fn places(&self, address: u64) -> Vec<Place>;

    /// Each function's address and name.
    fn functions(&self) -> Vec<(u64, String)>;

    /// The addresses of the function that holds `address`.
    fn extent(&self, address: u64) -> Option<Range<u64>>;

    /// What it cannot tell of this file, though it can of others.
    fn shortcoming(&self) -> Option<&'static str>;

    /// Whether `address` lies between the first function's start and the last one's end.
    fn spans(&self, address: u64) -> bool;

    /// Rules for `addresses`, except where only the frame pointer tells.
    fn unwind_rules(&self, addresses: Range<u64>) -> Vec<(Range<u64>, Rule)>;
}

/// Which running processes may be asked for their names. Asking pauses a JVM briefly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// For `--no-runtime-hints`.
    Nobody,
    /// Those that were started with profiling in mind, for a machine-wide capture.
    #[default]
    Prepared,
    /// Any that is sampled, because the user chose the target.
    Everybody,
}

pub fn function_table(elf: &Bytes) -> anyhow::Result<Option<Box<dyn FunctionTable>>> {
    RUNTIMES
        .iter()
        .find_map(|runtime| runtime.function_table(elf).transpose())
        .transpose()
}

/// How to get names for the generated code in `profile`.
pub fn jit_remedy(profile: &Profile) -> String {
    let remedies: Vec<_> = engines_in(profile).map(|engine| engine.remedy).collect();
    if remedies.is_empty() {
        return "have the program write /tmp/perf-PID.map or a jitdump file".into();
    }
    remedies.join("; ")
}

/// What a reader should know about the names of generated code in `profile`.
pub fn caveats(profile: &Profile) -> impl Iterator<Item = &'static str> {
    let has = |name| (profile.functions.iter()).any(|(id, _)| profile.function_name(id) == name);
    let caveats = engines_in(profile).filter_map(|engine| engine.caveat);
    caveats.filter_map(move |(name, words)| has(name).then_some(words))
}

fn engines() -> impl Iterator<Item = &'static Engine> {
    RUNTIMES.iter().filter_map(|runtime| runtime.engine())
}

fn engines_in(profile: &Profile) -> impl Iterator<Item = &'static Engine> {
    engines().filter(|engine| {
        profile
            .objects
            .iter()
            .any(|(_, object)| (engine.is_in)(object.name()))
    })
}
