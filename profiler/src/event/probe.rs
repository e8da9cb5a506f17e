//! Probes on functions, in programs and in the kernel.

use std::{
    collections::BTreeMap,
    env,
    ffi::CString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, elf, read::elf::ElfFile64};

use perf_event::{Builder, events::KProbe};

use super::{Counter, pmu, spec::nearest};
use crate::{
    error::{Hint, failure},
    symbols::kernel_function_names,
};

const LIBRARY_DIRS: [&str; 5] = [
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];

/// A place in a file, as the uprobe PMU takes it. (perf-event2's own `UProbe` cannot be opened.)
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Uprobe {
    kind: u32,
    path: CString,
    offset: u64,
}

impl Uprobe {
    pub fn find(object: &str, function: &str) -> Result<Self> {
        let kind = fs::read_to_string(Path::new(pmu::DEVICES).join("uprobe/type"))
            .context("this kernel has no uprobes")
            .hint("use a kernel built with CONFIG_UPROBE_EVENTS, as the distributions' are")?;
        let (path, offset) = locate(object, function)?;
        Ok(Self {
            kind: kind.trim().parse()?,
            path: CString::new(path.into_os_string().into_encoded_bytes())?,
            offset,
        })
    }

    /// The builder points to our path, so it must not outlive us.
    pub fn builder(&self) -> Builder<'_> {
        let counter = Counter {
            config: [0, self.path.as_ptr() as u64, self.offset, 0],
            ..Counter::new(self.kind, 0)
        };
        counter.builder()
    }
}

pub(super) fn kprobe(function: &str) -> Result<Builder<'static>> {
    let probe = KProbe::for_function(false, CString::new(function)?, 0)
        .ok()
        .context("this kernel has no kprobes (CONFIG_KPROBE_EVENTS)")
        .hint("a tracepoint may mark the same place: see `profiler list tracepoint`")?;
    Ok(Builder::new(probe))
}

/// The file that `object` means, and the offset in it at which `function` starts.
///
/// `object` is a path, a program on `PATH`, or a library such as `libc` or `libssl.so.3`.
/// `function` is a symbol, or a C++ or Rust name without its arguments.
pub fn locate(object: &str, function: &str) -> Result<(PathBuf, u64)> {
    let path = find_object(object)
        .with_context(|| format!("cannot find a program or library called {object:?}"))
        .hint("give its path")?;
    let offset = offset_of(&path, function)
        .with_context(|| format!("cannot probe {function} in {}", path.display()))?;
    Ok((path, offset))
}

pub fn find_object(name: &str) -> Option<PathBuf> {
    let listed = |variable| env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    let (programs, mut libraries): (Vec<_>, Vec<_>) = (listed("PATH"), listed("LD_LIBRARY_PATH"));
    libraries.extend(LIBRARY_DIRS.map(PathBuf::from));
    let exact = programs.iter().chain(&libraries).map(|dir| dir.join(name));
    // A bare `libc.so` is a linker script, so only numbered names are tried.
    let numbered = libraries.iter().flat_map(|dir| {
        let stem = dir.join(name.trim_end_matches(".so"));
        let pattern = glob::Pattern::escape(&stem.to_string_lossy()) + ".so.[0-9]*";
        glob::glob(&pattern).into_iter().flatten().flatten()
    });
    let elsewhere = numbered.chain(exact).filter(|_| !name.contains('/'));
    let mut candidates = [PathBuf::from(name)].into_iter().chain(elsewhere);
    std::path::absolute(candidates.find(|path| path.is_file())?).ok()
}

fn offset_of(path: &Path, function: &str) -> Result<u64> {
    let cache = object::ReadCache::new(fs::File::open(path)?);
    let file = ElfFile64::<Endianness, _>::parse(&cache).context("not a 64-bit ELF file")?;
    let versions = file.elf_section_table().versions(file.endian(), &cache)?;
    // Programs linked today call only the default version of a symbol.
    let current = file.dynamic_symbols().filter(|symbol| {
        let version = |table: &object::read::elf::VersionTable<_>| {
            table.version_index(file.endian(), symbol.index())
        };
        !versions
            .as_ref()
            .is_some_and(|table| version(table).is_hidden())
    });
    let functions: Vec<_> = current
        .chain(file.symbols())
        .filter(|symbol| symbol.kind() == object::SymbolKind::Text && !symbol.is_undefined())
        .filter_map(|symbol| Some((readable(symbol.name().ok()?), symbol)))
        .collect();
    let matches: BTreeMap<_, _> = functions
        .iter()
        .filter(|(name, symbol)| name == function || symbol.name() == Ok(function))
        .map(|(_, symbol)| (symbol.address(), symbol))
        .collect();
    let Some((&address, symbol)) = matches.first_key_value() else {
        let guess = nearest(function, functions.iter().map(|(name, _)| name.as_str()));
        let otherwise = "it may be inlined, or the file stripped; `nm` lists the symbols";
        return Err(failure("no such symbol", guess.unwrap_or(otherwise.into())));
    };
    if matches.len() > 1 {
        let symbols: Vec<_> = matches.values().flat_map(|symbol| symbol.name()).collect();
        return Err(failure(
            format!("{} functions have that name", symbols.len()),
            format!("give one of their symbols: {}", symbols.join(" ")),
        ));
    }
    ensure!(
        symbol.elf_symbol().st_type() != elf::STT_GNU_IFUNC,
        "it is an indirect function, which only chooses the real one when a program starts"
    );
    let offset = file.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        let within = address.checked_sub(segment.address())?;
        start.checked_add(within).filter(|_| within < size)
    });
    offset.context("its code is not in this file")
}

fn readable(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let cpp = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok());
    cpp.flatten()
        .and_then(|cpp| cpp.demangle_with_options(&options).ok())
        .unwrap_or_else(|| symbol.to_owned())
}

pub fn check_kernel_function(name: &str) -> Result<()> {
    let functions = kernel_function_names()?;
    if functions.iter().any(|function| function == name) {
        return Ok(());
    }
    let otherwise = "it may be inlined, or in a module that is not loaded; see /proc/kallsyms";
    Err(failure(
        format!("the kernel has no function called {name:?}"),
        nearest(name, functions.iter().map(String::as_str)).unwrap_or(otherwise.into()),
    ))
}
