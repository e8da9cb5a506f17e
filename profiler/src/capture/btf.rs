//! Offsets in the running kernel's structures, from its BTF.

use anyhow::{Context, Result};
use btf_rs::{Backend, Struct, Type};
use profiler_common::layout::{ABSENT, Layout, Member};
use rustc_hash::FxHashMap;

use crate::error::{Hint, failure};

const PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct Btf {
    types: btf_rs::Btf,
    structs: FxHashMap<String, u32>,
}

impl Btf {
    pub fn of_running_kernel() -> Result<Self> {
        // Mapping is quicker, but possible only since Linux 6.16.
        let types = btf_rs::Btf::from_file_with_backend(PATH, Backend::Mmap)
            .or_else(|_| btf_rs::Btf::from_file_with_backend(PATH, Backend::Cache))
            .with_context(|| format!("cannot read the kernel's type information (BTF) at {PATH}"))
            .hint("use a kernel built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are, with /sys mounted")?;
        let mut structs = FxHashMap::default();
        for (id, found) in (1..).map_while(|id| Some((id, types.resolve_type_by_id(id).ok()?))) {
            if let Type::Struct(found) = found
                && let Ok(name) = types.resolve_name(&found)
            {
                structs.entry(name).or_insert(id);
            }
        }
        Ok(Self { types, structs })
    }

    pub fn layout(&self) -> Result<Layout> {
        let mut layout = [ABSENT; _];
        for (offset, path) in layout.iter_mut().zip(Member::PATHS) {
            *offset = match path.strip_prefix('?') {
                Some(optional) => self.offset(optional).unwrap_or(ABSENT),
                None => self.offset(path)?,
            };
        }
        Ok(layout)
    }

    /// In bytes. `path` is such as `mm_struct.context.vdso`; `|` parts other spellings of it.
    pub fn offset(&self, path: &str) -> Result<u32> {
        Ok(self.bit_offset(path)? / 8)
    }

    pub fn bit_offset(&self, path: &str) -> Result<u32> {
        path.split('|')
            .find_map(|spelling| self.follow(spelling))
            .ok_or_else(|| {
                let hint = "this kernel is not supported: Linux 6.1 and later on x86-64 are";
                failure(
                    format!("the kernel's type information has no `{path}`"),
                    hint,
                )
            })
    }

    fn follow(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let mut within = self
            .types
            .resolve_type_by_id(*self.structs.get(names.next()?)?)
            .ok()?;
        let mut bits = 0;
        for name in names {
            let (offset, member) = self.member(&self.members(within)?, name)?;
            (bits, within) = (bits + offset, member);
        }
        Some(bits)
    }

    /// Looks inside anonymous structures and unions too.
    fn member(&self, within: &Struct, name: &str) -> Option<(u32, Type)> {
        within.members.iter().find_map(|member| {
            let found = || self.types.resolve_chained_type(member).ok();
            let (offset, found) = match self.types.resolve_name(member).unwrap_or_default() {
                own if own == name => (0, found()?),
                own if own.is_empty() => self.member(&self.members(found()?)?, name)?,
                _ => return None,
            };
            Some((member.bit_offset() + offset, found))
        })
    }

    fn members(&self, of: Type) -> Option<Struct> {
        match of {
            Type::Struct(members) | Type::Union(members) => Some(members),
            Type::Typedef(_) | Type::Const(_) | Type::Volatile(_) => {
                self.members(self.types.resolve_chained_type(of.as_btf_type()?).ok()?)
            }
            _ => None,
        }
    }
}
