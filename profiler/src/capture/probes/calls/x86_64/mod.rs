//! Choosing the instructions at which to probe functions, so that it is safe, exact and cheap.

mod code;
mod flow;
mod hijack;
pub mod stand_ins;

use std::collections::BTreeMap;

use anyhow::Result;
use iced_x86::{FlowControl, Instruction, Register};
use profiler_common::calls::point::{Point, action};
use rustc_hash::FxHashSet;

use self::{
    code::Code,
    flow::{Entry, Flow},
    hijack::Hijacks,
};
use super::{
    objects::Object,
    points::{Layout, can_have_return_probes},
};
use crate::symbols::{Binary, FunctionSymbol};

/// A signal's handler that calls one of these leaves a function that itself calls nothing.
const ESCAPES: [&str; 3] = ["__cxa_throw", "swapcontext", "setcontext"];
const HANDLERS: [&str; 2] = ["sigaction", "signal"];
/// The C library's own handler then unwinds the stack.
const CANCEL: &str = "pthread_cancel";
const ARGUMENTS: [Register; 3] = [Register::RDI, Register::RSI, Register::RDX];

/// What a program needs to see of a function.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// That it was called.
    Count,
    /// Its start and end.
    Time,
    /// Its first three arguments.
    Arguments,
    /// Those, and its result. The caller vouches for it that no exception leaves it.
    ResultOfC,
    /// Its arguments and its result.
    Result,
}

/// How the end of a call is seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Unseen,
    ReturnProbe,
    /// By probes on the instructions that leave the function.
    Instructions,
    /// Likewise, but the entry's probe is on the only one.
    AtEntry,
}

/// How one function is probed.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub exit: Exit,
    /// Whether the entry's instruction is single-stepped.
    pub is_stepped: bool,
    /// Whether its time can end early, at a tail call to code that we cannot follow.
    pub jumps_away: bool,
}

pub struct Planner<'a> {
    code: Code<'a>,
    pub is_go: bool,
    /// `None` if nothing here may have a return probe.
    hijacks: Option<Hijacks<'a>>,
    probed: FxHashSet<u64>,
    layout: Layout,
}

impl<'a> Planner<'a> {
    /// `functions` are all those that will be added. `trusts_callees` is the user's word that none
    /// of what they call unwinds or switches the stack.
    pub fn new<'b>(
        (object, binary): (&Object, &'a Binary),
        functions: impl Iterator<Item = &'b FunctionSymbol>,
        trusts_callees: bool,
    ) -> Result<Self> {
        let traits = object.traits(&[&ESCAPES[..], &HANDLERS, &[CANCEL]].concat())?;
        // Any other object has such a function only because it is linked statically, and uses it.
        let own = traits
            .definitions
            .iter()
            .filter(|_| !object.is_called("libc"));
        let used: Vec<_> = own.chain(&traits.imports).collect();
        let uses = |names: &[&str]| used.iter().any(|name| names.contains(name));
        let can_escape = uses(&[CANCEL]) || uses(&ESCAPES) && uses(&HANDLERS);
        let code = Code(binary);
        Ok(Self {
            code,
            is_go: traits.is_go,
            hijacks: ((trusts_callees || !can_escape) && can_have_return_probes())
                .then(|| Hijacks::new(code, trusts_callees)),
            probed: functions.flat_map(|one| starts(code, one)).collect(),
            layout: Layout {
                path: object.path.clone(),
                points: BTreeMap::new(),
            },
        })
    }

    /// Probes `function` as `number`. `None` if it has no instruction that can take a probe.
    pub fn add(&mut self, function: &FunctionSymbol, number: u32, need: Need) -> Option<Method> {
        let starts = starts(self.code, function).into_iter();
        let methods = starts.filter_map(|start| self.add_at(start, number, need));
        methods.reduce(|all, one| Method {
            jumps_away: all.jumps_away || one.jumps_away,
            ..if all.exit == Exit::Unseen { one } else { all }
        })
    }

    pub fn layout(self) -> Layout {
        self.layout
    }

    fn add_at(&mut self, start: u64, function: u32, need: Need) -> Option<Method> {
        let flow = Flow::of(self.code, start, &self.probed);
        let checked = self
            .is_go
            .then(|| flow::after_stack_check(self.code, start));
        let from = checked.flatten().unwrap_or(start);
        let kept = if matches!(need, Need::Count | Need::Time) {
            &[][..]
        } else {
            &ARGUMENTS
        };
        let entries = match &flow {
            Some(flow) => flow.entries(self.code, from, kept),
            None => (self.code.at(from).filter(code::can_be_probed).iter())
                .map(|&op| Entry { op, depth: 0 })
                .collect(),
        };
        let mut entry = cheapest(entries.iter())?;
        let loops = flow.as_ref().is_some_and(|flow| flow.jumps_to(from));
        let jumps_away = flow.as_ref().is_some_and(|flow| flow.jumps_away);

        // A return probe goes where the return address is on top of the stack.
        let on_top = cheapest(entries.iter().filter(|entry| entry.depth == 0 && !loops));
        let exit = if matches!(need, Need::Count | Need::Arguments)
            || (self.is_go && need == Need::Time)
        {
            Exit::Unseen
        } else if entry.op.flow_control() == FlowControl::Return {
            Exit::AtEntry
        } else if let Some(on_top) = on_top.filter(|_| self.can_hijack(start, need)) {
            entry = on_top;
            Exit::ReturnProbe
        } else if flow.is_some() {
            Exit::Instructions
        } else {
            Exit::Unseen
        };

        let is_stepped = !code::is_emulated(&entry.op);
        let point = self.point(&entry.op)?;
        if point.actions & action::ENTER != 0 {
            return None;
        }
        (point.function, point.depth) = (function, entry.depth);
        point.actions |= action::ENTER | if loops { action::LOOP } else { 0 };
        point.actions |= match exit {
            Exit::Unseen => 0,
            Exit::ReturnProbe => action::FOLLOW | action::HIJACK,
            Exit::Instructions => action::FOLLOW,
            Exit::AtEntry => action::FOLLOW | action::LEAVE,
        };
        if let Some(flow) = flow.filter(|_| exit == Exit::Instructions) {
            // At a jump there is no result yet.
            let is_wanted = |op: &&Instruction| need == Need::Time || code::is_plain_return(op);
            for op in flow.exits.iter().filter(is_wanted) {
                self.point(op)?.actions |= action::LEAVE;
            }
        }
        Some(Method {
            exit,
            is_stepped,
            jumps_away: jumps_away && exit == Exit::Instructions,
        })
    }

    fn can_hijack(&mut self, start: u64, need: Need) -> bool {
        match &mut self.hijacks {
            _ if need == Need::ResultOfC => can_have_return_probes(),
            Some(hijacks) => hijacks.is_safe(start),
            None => false,
        }
    }

    fn point(&mut self, op: &Instruction) -> Option<&mut Point> {
        let offset = self.code.0.offset(op.ip())?;
        Some(self.layout.points.entry(offset).or_default())
    }
}

/// A single step takes a second trap, which in a virtual machine can cost twenty times the first.
fn cheapest<'a>(mut entries: impl Iterator<Item = &'a Entry> + Clone) -> Option<Entry> {
    let first = entries.clone().next();
    // A `ret` is stepped too, but one probe then does for both ends.
    let best = entries.find(|one| code::is_emulated(&one.op) || code::is_plain_return(&one.op));
    best.or(first).copied()
}

fn starts(code: Code<'_>, function: &FunctionSymbol) -> Vec<u64> {
    match code.0.address(function.offset) {
        Some(resolver) if function.indirect => flow::implementations(code, resolver),
        start => start.into_iter().collect(),
    }
}
