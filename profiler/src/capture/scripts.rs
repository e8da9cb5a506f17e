//! The Python half of a stack, from the kernel side's records to frames.

use std::{cell::RefCell, sync::Arc};

use profiler_common::{
    python::{FunctionHead, PythonFrame},
    step::End,
};
use rustc_hash::FxHashMap;

use super::{UserStack, definitions::Definitions};
use crate::{
    process::Code,
    runtime::{
        Place,
        python::{self, Call, Function},
    },
};

pub struct KnownFunction {
    function: Function,
    /// By instruction.
    places: RefCell<FxHashMap<i32, Arc<Code>>>,
}

/// What a slot has sent ahead of a native stack.
#[derive(Default)]
pub struct Script {
    /// The native stack's id.
    pub id: u64,
    pub end: Option<End>,
    pub frames: Vec<PythonFrame>,
    /// The low half of each native frame's.
    pub stack_pointers: Vec<u32>,
}

impl KnownFunction {
    pub fn new(head: &FunctionHead, line_table: &[u8]) -> Self {
        Self {
            function: Function::new(head, line_table),
            places: RefCell::default(),
        }
    }

    fn code_at(&self, instruction: i32) -> Arc<Code> {
        let new = || {
            let Place {
                function,
                file,
                line,
            } = self.function.place(instruction);
            Arc::new(Code::Interpreted {
                function,
                file,
                line,
            })
        };
        self.places
            .borrow_mut()
            .entry(instruction)
            .or_insert_with(new)
            .clone()
    }
}

impl Script {
    /// `is_interpreter` tells of each native frame whether it lies in an interpreter's file.
    pub fn add_to(
        &self,
        stack: &mut UserStack,
        is_interpreter: impl Iterator<Item = bool>,
        definitions: &Definitions,
    ) {
        let calls = self.calls(definitions);
        let Some((calls, end @ (End::Whole | End::TooDeep))) = calls.zip(self.end) else {
            stack.lacks_python = true;
            return;
        };
        let native = std::mem::take(&mut stack.frames)
            .into_iter()
            .zip(is_interpreter);
        let is_whole = stack.end == End::Whole;
        let frames = python::interleave(
            native.collect(),
            &self.stack_pointers,
            calls,
            is_whole,
            |frame| frame.1,
        );
        let mut frames: Vec<_> = frames.into_iter().map(|(frame, _)| frame).collect();
        if end == End::TooDeep {
            // The native frames further out would seem to call the last one that we have.
            while frames
                .pop_if(|(code, _)| !matches!(**code, Code::Interpreted { .. }))
                .is_some()
            {}
            stack.end = End::TooDeep;
        }
        stack.frames = frames.into();
    }

    fn calls(&self, definitions: &Definitions) -> Option<Vec<Call<(Frame, bool)>>> {
        let call = |frames: &[PythonFrame]| {
            let mut shown = Vec::new();
            for frame in frames {
                let known = definitions.functions.get(frame.function)?;
                if !known.function.is_shim() {
                    shown.push(((known.code_at(frame.instruction), 0), false));
                }
            }
            Some(Call {
                frames: shown,
                anchor: frames.last()?.anchor,
            })
        };
        self.frames
            .split_inclusive(|frame| frame.anchor != 0)
            .map(call)
            .collect()
    }
}

type Frame = (Arc<Code>, u64);
