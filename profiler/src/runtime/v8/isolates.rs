//! One process that runs V8. Its workers need nothing of their own: an address tells them apart.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use bytemuck::Zeroable;
use profiler_common::runtime::{
    Runtime,
    records::{Descriptor, RuntimeFrame},
    scratch::Fields,
    v8::{Walker, check_of_code, form},
};
use rustc_hash::FxHashMap;

use super::{
    builtins,
    code::{self, Code, Kind},
    facts::Layout,
    function::{self, Function},
    heap::Heap,
    script::Scripts,
};
use crate::{
    process::Place,
    runtime::support::{Attaching, Engine, Facts, Naming, Native},
};

/// To search in vain is slow, so a stretch of `1 << STRETCH_BITS` bytes is then left alone for a while.
const STRETCH_BITS: u32 = 14;
const REST: Duration = Duration::from_secs(1);

pub struct Isolates {
    heap: Heap,
    scripts: Scripts,
    bias: u64,
    walker: Walker,
    copies_found: usize,
    bytecode_sizes: Vec<u8>,
    strange: FxHashMap<u64, Instant>,
    /// The newest of the fleeting scripts that the frame being named has code from.
    fleeting: Option<u64>,
}

enum Found {
    Compiled(Code),
    BuiltIn(Native),
    /// WebAssembly, or code that has been freed.
    Nothing,
}

impl Isolates {
    pub fn attach(facts: &Facts, Attaching { pid, bias, memory }: Attaching) -> Result<Self> {
        let layout = Layout::of(facts)?;
        let mut walker = Walker::zeroed();
        walker.offsets = layout.walker;
        walker.copies = [bias.wrapping_add(layout.builtins.start); _];
        walker.builtins_length = layout.builtins.end - layout.builtins.start;
        walker.text = bias.wrapping_add(layout.text.start);
        walker.text_length = layout.text.end - layout.text.start;
        let sizes = &layout.bytecode_sizes;
        let sizes = memory.array(
            bias.wrapping_add(sizes.start),
            (sizes.end - sizes.start).min(1024),
        );
        Ok(Self {
            heap: Heap::new(memory, layout),
            scripts: Scripts::new(pid),
            bias,
            walker,
            copies_found: 0,
            bytecode_sizes: sizes.unwrap_or_default(),
            strange: FxHashMap::default(),
            fleeting: None,
        })
    }

    fn find(&mut self, address: u64) -> Found {
        if let Some(native) = self.in_builtins(address) {
            return Found::BuiltIn(native);
        }
        self.strange.retain(|_, since| since.elapsed() < REST);
        if self.strange.contains_key(&(address >> STRETCH_BITS)) {
            return Found::Nothing;
        }
        if let Some(code) = Code::find(address, &self.heap) {
            return Found::Compiled(code);
        }
        let layout = &self.heap.layout;
        let (length, original) = (
            self.walker.builtins_length,
            self.bias.wrapping_add(layout.fingerprint),
        );
        if let Some(found) = builtins::find_copy(address, length, original, &self.heap.memory) {
            // The first place is the original's.
            let place = 1 + self.copies_found % (self.walker.copies.len() - 1);
            self.walker.copies[place] =
                found.wrapping_sub(layout.fingerprint - layout.builtins.start);
            self.copies_found += 1;
        }
        self.in_builtins(address)
            .map(Found::BuiltIn)
            .unwrap_or_else(|| {
                self.strange.insert(address >> STRETCH_BITS, Instant::now());
                Found::Nothing
            })
    }

    fn in_builtins(&self, address: u64) -> Option<Native> {
        let mut within = self
            .walker
            .copies
            .iter()
            .map(|&start| address.wrapping_sub(start));
        let into = within.find(|&into| into < self.walker.builtins_length)?;
        let layout = &self.heap.layout;
        Some(Native::CopyOf(
            layout.builtins.start - layout.text.start + layout.text_offset + into,
        ))
    }

    fn function(&mut self, shared: u64) -> Option<Function> {
        let function = Function::read(shared, &self.heap, &mut self.scripts)?;
        self.fleeting = self.fleeting.max(function.fleeting_script());
        Some(function)
    }

    fn optimised(&mut self, code: &Code, data: u64, shared: u64) -> Option<Vec<Place>> {
        let inlined = code
            .inlined(data, shared, &self.heap)
            .unwrap_or(vec![(shared, None)]);
        let place = |(shared, offset)| Some(self.function(shared)?.place(offset));
        inlined.into_iter().map(place).collect()
    }

    fn interpreted(&mut self, frame: &RuntimeFrame) -> Option<Naming> {
        // The interpreter counts from the tagged pointer to the array.
        let offset =
            i64::from(frame.position as u32) - (i64::from(self.heap.layout.bytecode_data) - 1);
        let bytecode = code::bytecode_of(frame.function, &self.heap);
        // In a copied stack, the function may have been moved since, and another put in its place.
        if bytecode.is_some_and(|it| (it | 1) as u32 != (frame.position >> 32) as u32) {
            return None;
        }
        let position = bytecode.and_then(|it| code::position_of_bytecode(it, offset, &self.heap));
        Some(Naming::one(vec![
            self.function(frame.function)?.place(position),
        ]))
    }

    /// The frame pointer names the function. A running thread may be in a callee that has no frame.
    fn compiled(
        &mut self,
        frame: &RuntimeFrame,
        is_running: bool,
        is_in_file: bool,
    ) -> Option<Naming> {
        let function = self.function(frame.function)?;
        let mut naming = Naming::one(vec![function.place(None)]);
        if function.is_built_in() {
            return Some(naming);
        }
        let found = if is_in_file {
            Found::BuiltIn(Native::Kept)
        } else {
            self.find(frame.position)
        };
        match found {
            Found::BuiltIn(native) if is_running => naming.native = native,
            Found::Compiled(code) => match code.kind(&self.heap) {
                Kind::Optimised(data, shared) if shared == frame.function => {
                    naming.frames[0] = self.optimised(&code, data, shared)?;
                }
                Kind::Optimised(_, shared) if is_running => {
                    naming
                        .frames
                        .insert(0, vec![self.function(shared)?.place(None)]);
                }
                Kind::Baseline(its)
                    if Some(its) == code::bytecode_of(frame.function, &self.heap) =>
                {
                    let position = code.baseline_position(its, &self.bytecode_sizes, &self.heap);
                    naming.frames[0] = vec![function.place(position)];
                }
                Kind::Optimised(..) | Kind::Baseline(_) if !is_running && !code.is_at_start() => {
                    return None;
                }
                _ => {}
            },
            _ => {}
        }
        Some(naming)
    }

    fn without_function(&mut self, frame: &RuntimeFrame, is_running: bool) -> Option<Naming> {
        let alone = |native| Naming {
            native,
            frames: Vec::new(),
            fleeting: None,
        };
        Some(match self.find(frame.position) {
            Found::BuiltIn(native) => alone(native),
            Found::Nothing => alone(Native::Kept),
            Found::Compiled(code) => match code.kind(&self.heap) {
                Kind::Optimised(_, shared) if is_running => {
                    Naming::one(vec![self.function(shared)?.place(None)])
                }
                Kind::Other => Naming::one(vec![Place::only_function("(regular expression)")]),
                // A prologue that does not say whose it is, or an old return address.
                _ => alone(Native::Replaced),
            },
        })
    }
}

impl Engine for Isolates {
    fn object(&self) -> Arc<str> {
        "[javascript]".into()
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor::new(Runtime::V8 as u8, 0, &self.walker)
    }

    fn note(&self) -> Option<String> {
        self.scripts.first_unmapped.as_ref().map(|file| {
            format!(
                "{file} has its generated names and lines: its source map is missing, damaged, newer \
                 than the process, or out of its user's reach"
            )
        })
    }

    fn name(&mut self, frame: &RuntimeFrame) -> Option<Naming> {
        let (is_running, is_in_file) = (
            frame.form & form::RUNNING != 0,
            frame.form & form::IN_FILE != 0,
        );
        let kind = frame.form & !(form::RUNNING | form::IN_FILE);
        self.fleeting = None;
        let mut naming = match kind {
            form::INTERPRETED => self.interpreted(frame)?,
            form::COMPILED => self.compiled(frame, is_running, is_in_file)?,
            _ => self.without_function(frame, is_running)?,
        };
        naming.fleeting = self.fleeting;
        // Only now, so that it holds for all that was read.
        let mut check = 0;
        if kind != form::CODE {
            check = function::check(frame.function, &self.heap)?;
        }
        if kind != form::INTERPRETED && !is_in_file {
            check ^= check_of_code(frame.position, &mut Fields::zeroed(), &*self.heap.memory);
        }
        (check == frame.check).then_some(naming)
    }
}
