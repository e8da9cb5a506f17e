//! One running .NET process. The offsets are those that 9 and 10 publish in their data descriptors,
//! and for 8 those of its source.

use std::{fs::File, hash::BuildHasher, path::Path, sync::Arc};

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use procfs::process::{MMapPath, Process};
use profiler_common::runtime::{
    Runtime,
    dotnet::{HEADER_METHOD, Walker, check_of, form, is_dynamic, name_hash},
    records::{Descriptor, RuntimeFrame},
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{assembly::Assembly, bounds, metadata::Metadata, pdb::Pdb};
use crate::{
    process::{MappedFile, Place, Remote, Root},
    runtime::support::{Attaching, Engine, Facts, Naming},
};

const MOST_MODULES: usize = 1024;
/// The object of code that no library has.
const GENERATED: &str = "[dotnet]";
/// `MethodDesc`s stand in a chunk, after its head. Each has these low bits of its token, and the
/// chunk has the others.
const CHUNK_HEAD_BYTES: u64 = 24;
const TOKEN_BITS: u32 = 12;

struct Module {
    path: Arc<str>,
    metadata: Metadata,
    pdb: Option<Pdb>,
}

pub struct Clr {
    pid: u32,
    major: u32,
    memory: Arc<Remote>,
    walker: Walker,
    /// By the address of their name, which is in their mapped file, and by that name.
    modules: FxHashMap<(u64, String), Option<Arc<Module>>>,
    object: Arc<str>,
}

impl Clr {
    pub fn attach(facts: &Facts, Attaching { pid, bias, memory }: Attaching) -> Result<Self> {
        // It is the first of the addresses that debuggers need, which are set as the runtime starts.
        let ranges = memory.get((facts["table"] as u64).wrapping_add(bias));
        let mut walker = Walker::zeroed();
        walker.ranges = ranges
            .filter(|&it| it != 0)
            .context(".NET has not started")?;
        walker.name_offset = if facts["major"] == 8 { 24 } else { 32 };
        Ok(Self {
            pid,
            major: facts["major"] as u32,
            memory,
            walker,
            modules: FxHashMap::default(),
            object: GENERATED.into(),
        })
    }

    fn place(&mut self, frame: &RuntimeFrame) -> Option<Place> {
        let memory = self.memory.clone();
        let header: u64 = memory.get(frame.function.checked_sub(8)?)?;
        let method = memory
            .at(header, HEADER_METHOD)
            .filter(|&it| check_of(it) == frame.check)?;
        let head: u64 = memory.get(method)?;
        if is_dynamic(head) {
            let name = memory.c_string(memory.at(method, self.walker.name_offset as u32)?)?;
            // The kernel finds none if the name is on a page of the runtime's that nothing has touched.
            let hashes = [0, name_hash(&mut { self.walker }, method, &*memory)];
            return (hashes.contains(&((frame.position >> 32) as u32)) && !name.is_empty())
                .then(|| Place::only_function(name));
        }
        let [token, index, ..]: [u16; 4] = bytemuck::cast(head);
        let chunk = method.checked_sub(CHUNK_HEAD_BYTES + 8 * u64::from(index as u8))?;
        let low_bits = |it: u16| u32::from(it) % (1 << TOKEN_BITS);
        let row = low_bits(memory.at(chunk, 18_u32)?) << TOKEN_BITS | low_bits(token);
        let module = self.module(self.module_of(memory.get(chunk)?)?)?;
        let line = |pdb: &Pdb| {
            let info = memory.get(header).filter(|&it| it != 0);
            let offset = info
                .and_then(|it| bounds::il_offset(&memory, it, self.major, frame.position as u32));
            pdb.place(row, offset)
        };
        let (file, line) = module.pdb.as_ref().and_then(line).unwrap_or_default();
        self.object = module.path.clone();
        Some(Place {
            function: module.metadata.method_name(row)?,
            file,
            line,
        })
    }

    /// That which defines the type with this `MethodTable`.
    fn module_of(&self, mut table: u64) -> Option<u64> {
        const MODULE: u32 = 24;
        /// In 8, a generic type's is that of an argument, and the true one may be in an extra slot.
        const HAS_EXTRA_MODULE: u16 = 0x10;
        if self.major > 8 {
            return self.memory.at(table, MODULE);
        }
        let canonical: u64 = self.memory.at(table, 40_u32)?;
        if canonical & 3 != 0 {
            table = canonical & !3;
        }
        let [flags, _, virtuals] = self.memory.at::<[u16; 3]>(table, 8_u32)?;
        let slot = match (flags & HAS_EXTRA_MODULE, (flags & 0xf).count_ones()) {
            (0, _) => MODULE,
            (_, before @ ..2) => 48 + 8 * before,
            (_, before) => 64 + 8 * (u32::from(virtuals).div_ceil(8) + before - 2),
        };
        self.memory.at(table, slot)
    }

    fn module(&mut self, module: u64) -> Option<Arc<Module>> {
        let name: u64 = self
            .memory
            .at(module, if self.major < 10 { 264_u32 } else { 192 })?;
        if self.modules.len() >= MOST_MODULES {
            self.modules.clear();
        }
        let (pid, key) = (self.pid, (name, self.memory.c_string(name)?));
        (self
            .modules
            .entry(key)
            .or_insert_with(|| load(pid, name).map(Arc::new)))
        .clone()
    }
}

/// The library whose file is mapped at `address`.
fn load(pid: u32, address: u64) -> Option<Module> {
    let mut mappings = Process::new(pid as i32).ok()?.maps().ok()?.into_iter();
    let mapping = mappings.find(|it| (it.address.0..it.address.1).contains(&address))?;
    let (MMapPath::Path(path), (start, end)) = (mapping.pathname, mapping.address) else {
        return None;
    };
    let link = format!("/proc/{pid}/map_files/{start:x}-{end:x}");
    let file = Path::new(&link).is_file().then(|| File::open(link))?.ok()?;
    let file = Arc::new(MappedFile::new(file, path.clone(), Root::Ours).ok()?);
    let assembly = Assembly::new(file.shared_bytes())?;
    Some(Module {
        path: path.to_string_lossy().into(),
        metadata: assembly.metadata()?,
        pdb: Pdb::of(&assembly, &path, pid),
    })
}

impl Engine for Clr {
    fn object(&self) -> Arc<str> {
        self.object.clone()
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor::new(Runtime::DotNet as u8, 0, &self.walker)
    }

    fn name(&mut self, frame: &RuntimeFrame) -> Option<Naming> {
        self.object = GENERATED.into();
        if frame.form != form::METHOD {
            return Some(Naming::one(vec![Place::only_function("[stub]")]));
        }
        let place = self.place(frame)?;
        // The runtime's own stubs are dynamic methods too, but they stay.
        let is_fleeting = &*self.object == GENERATED && !place.function.starts_with("IL_STUB_");
        Some(Naming {
            fleeting: is_fleeting
                .then(|| FxBuildHasher.hash_one((frame.function, &place.function))),
            ..Naming::one(vec![place])
        })
    }
}
