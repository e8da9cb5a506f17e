//! The programs and libraries that a target runs.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use object::{
    Architecture, Endianness, Object as _, ObjectSymbol, ReadCache, read::elf::ElfFile64,
};
use procfs::process::{MMPermissions, MMapPath, Process};
use rustc_hash::FxHashSet;

use crate::{
    capture::Scope,
    invoker::Invoker,
    process::Root,
    symbols::{Binary, Sources},
};

#[derive(Clone, Debug)]
pub struct Object {
    /// By which we can open it. For a file in a container or a deleted one, that is through /proc.
    pub path: PathBuf,
    /// The last part of its own path.
    pub name: String,
    pub is_library: bool,
    /// Device and inode.
    pub identity: (u64, u64),
}

/// What an object's headers tell, far more cheaply than a [`Binary`].
pub struct Traits {
    pub is_go: bool,
    /// Those of the names asked about that it takes from another object, and that it has itself.
    pub imports: Vec<&'static str>,
    pub definitions: Vec<&'static str>,
}

impl Object {
    pub fn at(path: &Path, is_library: bool) -> Option<Self> {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            path: path.into(),
            name: path.file_name()?.to_string_lossy().into_owned(),
            is_library,
            identity: (metadata.dev(), metadata.ino()),
        })
    }

    /// Whether it is `libc.so.6`, say, given that or `libc.so` or `libc`.
    pub fn is_called(&self, name: &str) -> bool {
        let rest = self.name.strip_prefix(name);
        rest.is_some_and(|rest| {
            let is_version = name.contains(".so") && rest.starts_with('.');
            rest.is_empty() || rest.starts_with(".so") || is_version
        })
    }

    pub fn open(&self, sources: &Sources) -> Result<Binary> {
        Binary::open(&Root::Ours, &self.path, sources)
    }

    pub fn traits(&self, names: &[&'static str]) -> Result<Traits> {
        let failed = || format!("cannot probe {}", self.path.display());
        let cache = ReadCache::new(File::open(&self.path).with_context(failed)?);
        let file = ElfFile64::<Endianness, _>::parse(&cache).ok();
        let file = (file.context("it is not a 64-bit ELF file")).with_context(failed)?;
        ensure!(
            file.architecture() == Architecture::X86_64,
            "{}: it is not for x86-64",
            failed()
        );
        let mut traits = Traits {
            is_go: [".gopclntab", ".go.buildinfo"]
                .iter()
                .any(|name| file.section_by_name(name).is_some()),
            imports: Vec::new(),
            definitions: Vec::new(),
        };
        for symbol in file.dynamic_symbols().chain(file.symbols()) {
            let own = symbol.name_bytes().unwrap_or_default();
            let list = if symbol.is_undefined() {
                &mut traits.imports
            } else {
                &mut traits.definitions
            };
            list.extend(names.iter().find(|name| name.as_bytes() == own));
        }
        Ok(traits)
    }
}

/// Each once, programs first. What a launched command goes on to run or `dlopen` is not known.
pub fn of_scope(scope: &Scope) -> Vec<Object> {
    let mut objects = match &scope.program {
        Some(program) => of_command(program),
        None => (scope.processes().iter().chain(&scope.tids))
            .flat_map(|&pid| of_process(pid).unwrap_or_default())
            .collect(),
    };
    objects.sort_by_key(|object| object.is_library);
    let mut seen = FxHashSet::default();
    objects.retain(|object| seen.insert(object.identity));
    objects
}

fn of_process(pid: u32) -> Option<Vec<Object>> {
    let program = Object::at(Path::new(&format!("/proc/{pid}/exe")), false)?;
    let maps = Process::new(pid as i32).ok()?.maps().ok()?;
    let code = maps.into_iter();
    let code = code.filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let objects = code.filter_map(|map| {
        let (MMapPath::Path(path), (start, end)) = (map.pathname, map.address) else {
            return None;
        };
        let mapped = format!("/proc/{pid}/map_files/{start:x}-{end:x}");
        let mut object = Object::at(Path::new(&mapped), true)?;
        let name = path.file_name()?.to_string_lossy();
        object.name = name.trim_end_matches(" (deleted)").to_owned();
        object.is_library = object.identity != program.identity;
        // Debug files are found by the real path.
        if Object::at(&path, true).is_some_and(|ours| ours.identity == object.identity) {
            object.path = path;
        }
        Some(object)
    });
    Some(objects.collect())
}

fn of_command(program: &OsStr) -> Vec<Object> {
    let is_path = program.as_encoded_bytes().contains(&b'/');
    let directories = env::var_os("PATH").filter(|_| !is_path).unwrap_or_default();
    let mut candidates = env::split_paths(&directories).map(|directory| directory.join(program));
    let Some(program) = candidates.find_map(|path| Object::at(&path, false)) else {
        return Vec::new();
    };
    // Only the loader knows all its rules for finding libraries.
    let mut ldd = Command::new("ldd");
    ldd.arg("--").arg(&program.path).stdin(Stdio::null());
    if let Some(user) = Invoker::behind_sudo() {
        ldd.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    let listing = ldd.output().map(|ran| ran.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let libraries = listing.lines().filter_map(|line| {
        let (both, _address) = line.trim().rsplit_once(" (0x")?;
        let path = both.split_once(" => ").map_or(both, |(_, path)| path);
        Object::at(Path::new(path), true)
    });
    [program].into_iter().chain(libraries).collect()
}
