//! The seam between a runtime and the rest.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc, time::Instant};

use anyhow::Result;
use bytemuck::Pod;
use bytes::Bytes;
use profiler_common::{
    arch::rule::Rule,
    records::FileIdentity,
    runtime::{
        Runtime,
        records::{Descriptor, RuntimeFrame, segment_key},
    },
};

use super::announced::Announced;
use crate::{
    elf::{CallFrames, Image},
    process::{Place, Remote},
    profile::{FrameId, Loss, Profile},
};

/// Each runtime implements the parts that apply to it.
pub trait Support: Sync {
    /// Whether a program or library with this file name usually holds the runtime.
    fn is_object(&self, _name: &str) -> bool {
        false
    }

    /// This is asked of every file, so it must be quick to say no.
    fn recognise(&self, _file: &Candidate<'_>) -> Option<Build> {
        None
    }

    /// Its name, and what its stacks have.
    fn gives(&self) -> [&'static str; 2];

    /// For one with its own chain of frames: `None` for a frame that is not shown.
    fn place(&self, _function: &Announced, _frame: &RuntimeFrame) -> Option<Place> {
        None
    }

    /// What a stack is counted as, if that chain could not be followed.
    fn broken_chain(&self) -> Loss {
        Loss::CutInterpreterFrames
    }

    /// Whether a frame that the runtime has named is a part of it, and not of the program.
    fn is_own_frame(&self, _function: &str, _file: &str) -> bool {
        false
    }

    /// For one that generates code. The error completes "its code has no names:".
    fn attach(&self, _facts: &Facts, _process: Attaching) -> Result<Box<dyn Engine>> {
        anyhow::bail!("it generates none")
    }

    /// The runtime's own table of functions in an ELF file, if it has one.
    fn function_table(&self, _elf: &Bytes) -> Result<Option<Box<dyn FunctionTable>>> {
        Ok(None)
    }

    /// That of a file of code in the runtime's own format. Its addresses are offsets.
    fn precompiled(&self, _file: &Bytes) -> Option<Box<dyn FunctionTable>> {
        None
    }

    /// For the code of a file that its call frames leave out.
    fn own_rules(&self, elf: &Bytes, _frames: &CallFrames) -> Option<Box<dyn OwnRules>> {
        Some(
            self.precompiled(elf)
                .or_else(|| self.function_table(elf).ok()?)?,
        )
    }

    /// Drops native frames that say nothing, or say what is not so, from a user stack, leaf first.
    /// Gives whether the rest is now known to be whole.
    fn tidy(&self, _profile: &Profile, _frames: &mut Vec<FrameId>) -> bool {
        false
    }

    /// By how the name of one of its own threads starts, or of a function in its own object.
    fn activities(&self) -> &'static [(&'static str, Activity)] {
        &[]
    }
}

/// A file that may hold a runtime.
pub struct Candidate<'a> {
    pub image: Image<'a>,
    pub bytes: Bytes,
    pub path: &'a Path,
    pub name: &'a str,
    pub identity: FileIdentity,
}

/// Numbers that a file publishes, by name: constants, and the linker's addresses.
pub type Facts = BTreeMap<String, i64>;

/// A file that holds a runtime.
pub enum Build {
    Chained(Chain),
    Generating(Runtime, Facts),
    /// With a note that says so.
    Unknown(String),
}

/// A build of a runtime that keeps its own chain of frames.
pub struct Chain {
    pub runtime: Runtime,
    /// Its executable segments, each with its key.
    pub segments: Vec<(u64, Descriptor)>,
    /// `None` if its walker tells where each call from C is on the stack.
    pub loops: Option<Loops>,
    /// For what must be read from each process.
    pub attach: Option<Box<Attach>>,
}

pub type Attach = dyn Fn(Attaching) -> Result<Box<dyn Engine>> + Send + Sync;

/// The native functions that run an interpreter's frames, as offsets in its file.
#[derive(Default)]
pub struct Loops {
    /// There is a frame of one of these for each call from C.
    pub entries: Vec<Range<u64>>,
    /// These do the work for an entry that calls them.
    pub cores: Vec<Range<u64>>,
    /// An entry can also start another to go on with the same call, through at most so many frames.
    pub restart_frames: usize,
    /// How the name of a library starts that runs calls on stacks of its own.
    pub stack_library: Option<&'static str>,
}

impl Candidate<'_> {
    /// `root` is the linker's address that the walker starts from.
    pub fn chain(&self, runtime: Runtime, root: u64, walker: &impl Pod) -> Chain {
        let segments = self.image.layout.code_starts().map(|[offset, address]| {
            let descriptor = Descriptor::new(runtime as u8, root.wrapping_sub(address), walker);
            (segment_key(&self.identity, offset), descriptor)
        });
        Chain {
            runtime,
            // A real file has one or two, and a false one must not crowd out the others.
            segments: segments.take(4).collect(),
            loops: None,
            attach: None,
        }
    }

    /// The addresses of a function, by its name.
    pub fn function(&self, name: &str) -> Option<Range<u64>> {
        let address = self.image.export(name);
        (self.image).extent(address.or_else(|| Some(self.image.symbol(name)?.0))?)
    }

    pub fn offsets(&self, functions: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        (functions
            .into_iter()
            .filter_map(|it| self.image.offsets(&it)))
        .collect()
    }

    /// `known` completes "its stacks have only native frames".
    pub fn unknown(&self, what: &str, known: &str) -> Build {
        let path = self.path.display();
        Build::Unknown(format!(
            "{path} is {what}, so its stacks have only native frames{known}"
        ))
    }
}

pub struct Attaching {
    pub pid: u32,
    /// What the loader has added to the linker's addresses.
    pub bias: u64,
    pub memory: Arc<Remote>,
}

/// One process that generates code.
pub trait Engine: Send {
    /// What a frame that has just been named has for an object.
    fn object(&self) -> Arc<str>;

    /// It can change, as more of the process becomes known.
    fn descriptor(&self) -> Descriptor;

    /// `None` if the code is no longer what was sampled, or cannot be read.
    fn name(&mut self, frame: &RuntimeFrame) -> Option<Naming>;

    /// Whether no other code can have taken the addresses that a stack held at that moment. A walk
    /// of a copy makes its checks too late to tell.
    fn is_steady_since(&mut self, _moment: Instant) -> bool {
        true
    }

    /// What its names have lacked, if anything.
    fn note(&self) -> Option<String> {
        None
    }

    fn has_thread_names(&self) -> bool {
        false
    }

    /// `tid` counts in the process's own pid namespace.
    fn thread_name(&mut self, _tid: u32) -> Option<String> {
        None
    }
}

pub struct Naming {
    pub native: Native,
    /// Those that follow it, leaf first, each with its inlined calls.
    pub frames: Vec<Vec<Place>>,
    /// For code that programs make and drop by the thousand, at the same few addresses: what tells
    /// it from its successors.
    pub fleeting: Option<u64>,
}

/// What becomes of the native frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Native {
    Replaced,
    Kept,
    /// It is in a copy of the runtime's file, at this offset.
    CopyOf(u64),
}

impl Naming {
    pub fn one(places: Vec<Place>) -> Self {
        Self {
            native: Native::Replaced,
            frames: vec![places],
            fleeting: None,
        }
    }
}

/// Work that a runtime does for itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Collection,
    Compilation,
}

pub trait OwnRules: Send {
    /// Whether `address` lies between the first function's start and the last one's end.
    fn spans(&self, address: u64) -> bool;

    /// Rules for `addresses`, except where only the frame pointer tells.
    fn unwind_rules(&self, addresses: Range<u64>) -> Vec<(Range<u64>, Rule)>;

    /// A function that reaches into `addresses`, whose instructions tell better than those rules.
    fn unusual_function(&self, _addresses: Range<u64>) -> Option<Range<u64>> {
        None
    }
}

pub trait FunctionTable: OwnRules {
    /// Innermost first. Empty if the table does not cover the linker's `address`.
    fn places(&self, address: u64) -> Vec<Place>;

    /// For each of those places, the line on which its function starts. Empty if that is not known.
    fn first_lines(&self, _address: u64) -> Vec<u32> {
        Vec::new()
    }

    /// Each function's address and name.
    fn functions(&self) -> Vec<(u64, String)>;

    /// The addresses of the function that holds `address`.
    fn extent(&self, address: u64) -> Option<Range<u64>>;

    /// What it cannot tell of this file, though it can of others.
    fn shortcoming(&self) -> Option<&'static str>;
}
