//! Rules for code that has no unwind data, read from its instructions.
//!
//! No symbols are needed. Each piece of code that nothing has reached yet is run in the abstract,
//! on a guess at how it begins: as a function, or as a case of a `switch`. The guess stands only
//! if the code bears it out, above all by returning with the stack where it found it.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use indexmap::IndexMap;
use profiler_common::arch::rule::{Rule, kind};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::state::State;
use crate::elf::{
    Control, Machine,
    aarch64::{Effect, LINK, Op, SP, decode},
};

/// How far before the wanted code we look for its function's start.
const MARGIN: u64 = 32 << 10;
/// Calls are looked for this far around the wanted code.
const CALLERS_REACH: u64 = 128 << 10;
/// Bounds the work that a hostile file can cause.
const MAX_INSTRUCTIONS: usize = 1 << 18;
/// Stubs and tail calls jump through these.
const VENEER_REGISTERS: [u8; 2] = [16, 17];

/// Rules for as much of `wanted` as can be proved, and for some code around it. Positions are
/// offsets in `code`. `wanted` is sorted; only its first range may begin within a function, at `cut`.
pub fn derive(code: &[u8], wanted: &[Range<u64>], cut: u64) -> Vec<(Range<u64>, Rule)> {
    let is_code = |range: &&Range<u64>| {
        ops_at(code, range.start.next_multiple_of(4))
            .take_while(|op| op.ip() < range.end)
            .any(|op| op.is_plausible() && !op.is_nop())
    };
    let wanted = Vec::from_iter(wanted.iter().filter(is_code));
    let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else {
        return Vec::new();
    };
    let start = first.start.saturating_sub(CALLERS_REACH) & !3;
    let around = &code[start as usize..code.len().min((last.end + CALLERS_REACH) as usize)];
    let mut explorer = Explorer {
        code,
        known: IndexMap::default(),
        loose_ends: BTreeMap::new(),
        called: Machine::Aarch64
            .direct_calls(around, start)
            .map(|it| it.1)
            .collect(),
        budget: MAX_INSTRUCTIONS,
    };
    if first.start == cut {
        // A sweep that began within a function could take that place for its start.
        let before = cut.saturating_sub(MARGIN)..cut;
        let start = explorer
            .called
            .iter()
            .filter(|it| before.contains(it))
            .max();
        explorer.sweep(*start.unwrap_or(&before.start)..cut);
    }
    wanted
        .into_iter()
        .for_each(|range| explorer.sweep(range.clone()));
    (explorer.known.into_iter())
        .map(|(at, (rule, _))| (at..at + 4, rule))
        .collect()
}

/// The end of the code at a process's entry: its first call or jump.
pub fn end_of_entry(code: &[u8], start: u64) -> u64 {
    let first = ops_at(code, start)
        .take(16)
        .find(|op| op.control() != Control::Next);
    first.map_or(start, |op| op.next_ip())
}

/// Whether the function at `start` soon leaves through a pointer, as a tail call does.
pub fn jumps_on(code: &[u8], start: u64) -> bool {
    const SOON: usize = 128;
    let next = |op: &Op| match op.control() {
        Control::Jump => ops_at(code, op.target()?).next(),
        Control::Next | Control::Branch => ops_at(code, op.next_ip()).next(),
        _ => None,
    };
    let mut ops = std::iter::successors(ops_at(code, start).next(), next).take(SOON);
    // That register is a PLT stub's.
    ops.any(|op| op.control() == Control::Dispatch && op.register(5) != 17)
}

fn ops_at(code: &[u8], at: u64) -> impl Iterator<Item = Op> {
    decode(code.get(at as usize..).unwrap_or_default(), at)
}

/// What speaks for a guess, weakest first.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Evidence {
    None,
    /// It saves its return address, and then calls or dispatches.
    Plausible,
    /// It returns with the stack where it should be; or it joins known code, and agrees with that.
    Returns,
}

struct Explorer<'a> {
    code: &'a [u8],
    /// Each rule with the depth of the stack, in the order of discovery, so that a wrong guess can be taken back.
    known: IndexMap<u64, (Rule, Option<i32>), FxBuildHasher>,
    /// States from which the code goes on to a place that we could not tell.
    loose_ends: BTreeMap<u64, State>,
    called: FxHashSet<u64>,
    budget: usize,
}

impl Explorer<'_> {
    fn decode(&mut self, at: u64) -> Option<Op> {
        self.budget = self.budget.checked_sub(1)?;
        ops_at(self.code, at).next()
    }

    fn sweep(&mut self, range: Range<u64>) {
        let mut may_start = true;
        for at in (range.start.next_multiple_of(4)..range.end).step_by(4) {
            let Some(op) = self.decode(at) else { break };
            if op.is_nop() {
                continue;
            }
            if !self.known.contains_key(&at)
                && op.is_plausible()
                && (may_start || self.called.contains(&at))
            {
                self.settle(at);
            }
            may_start = self.known.contains_key(&at)
                || !matches!(op.control(), Control::Next | Control::Branch);
        }
    }

    /// Keeps the best guess at the state in which the code at `start` begins, if any is good enough.
    fn settle(&mut self, start: u64) {
        let before = self.loose_ends.range(..start).rev().take(4);
        let cases = before
            .chain(self.loose_ends.range(start..).take(1))
            .map(|it| *it.1);
        let mut guesses = Vec::from_iter([State::AT_ENTRY].into_iter().chain(cases));
        guesses.dedup_by_key(|it| it.rule());
        let mut plausible = None;
        for (position, guess) in guesses.into_iter().enumerate() {
            let mark = self.known.len();
            match self.explore(start, guess) {
                Some(Evidence::Returns) => return,
                // For code that is never seen to return, such as a `main` that calls `exit`.
                Some(evidence)
                    if position == 0
                        && (evidence == Evidence::Plausible || self.called.contains(&start)) =>
                {
                    plausible = Some(guess);
                }
                _ => {}
            }
            self.go_back_to(mark);
        }
        plausible.and_then(|guess| self.explore(start, guess));
    }

    fn go_back_to(&mut self, mark: usize) {
        for (at, _) in self.known.drain(mark..) {
            self.loose_ends.remove(&at);
        }
    }

    /// Learns all that can be reached from `start`. Fails if `state` cannot be.
    ///
    /// Nothing says which calls return. One is taken not to if the code after it makes no sense,
    /// and that code is tried last, so that a jump to it has the first word.
    fn explore(&mut self, start: u64, state: State) -> Option<Evidence> {
        let proved = self.known.len();
        let (mut evidence, sequels) = self.up_to_calls(start, state, proved)?;
        let mut sequels = VecDeque::from(sequels);
        while let Some((at, state)) = sequels.pop_front() {
            let (mark, next) = (
                self.known.len(),
                ops_at(self.code, at).take(16).find(|op| !op.is_nop()),
            );
            let makes_frame = |op: Op| matches!(op.effect(), Effect::Transfer(it) if it.base == SP && it.advance < 0);
            if next.is_some_and(|op| self.called.contains(&op.ip()) || makes_frame(op)) {
                continue;
            }
            match self.up_to_calls(at, state, proved) {
                Some((more, further)) => {
                    evidence = evidence.max(more);
                    sequels.extend(further);
                }
                None => self.go_back_to(mark),
            }
        }
        Some(evidence)
    }

    /// Also gives where those calls return to. The first `proved` known instructions come from
    /// earlier guesses, which stood.
    fn up_to_calls(
        &mut self,
        start: u64,
        state: State,
        proved: usize,
    ) -> Option<(Evidence, Vec<(u64, State)>)> {
        let (mut evidence, mut sequels, mut paths) =
            (Evidence::None, Vec::new(), vec![(start, state)]);
        while let Some((at, mut state)) = paths.pop() {
            let (op, depth) = (self.decode(at)?, state.depth());
            if state.is_outermost() {
                self.known
                    .entry(at)
                    .or_insert((Rule::of_kind(kind::OUTERMOST), depth));
                if op.control() == Control::Next {
                    paths.push((op.next_ip(), state));
                } else if op.control() == Control::Call {
                    evidence = Evidence::Returns;
                }
                continue;
            }
            let mut rule = state.rule()?;
            if let Some((position, _, (known, known_depth))) = self.known.get_full(&at) {
                let is_level = depth.is_some() && depth == *known_depth;
                if (known.base, known.offset) != (rule.base, rule.offset) && !is_level {
                    return None;
                }
                // Code that follows a call at once may be another function.
                if position < proved && at != start {
                    evidence = Evidence::Returns;
                }
                continue;
            }
            match op.control() {
                Control::Next => {
                    state.run(op.effect())?;
                    paths.push((op.next_ip(), state));
                }
                Control::Jump => paths.push((op.target()?, state)),
                Control::Branch => paths.extend([(op.target()?, state), (op.next_ip(), state)]),
                Control::Call => {
                    state.call();
                    rule = state.rule()?;
                    evidence = evidence.max(Evidence::Plausible);
                    sequels.push((op.next_ip(), state));
                }
                Control::Return => {
                    // `retaa` names no register.
                    evidence = (state.can_return_through(op.register(5).min(LINK)))
                        .then_some(Evidence::Returns)?;
                }
                Control::Dispatch
                    if VENEER_REGISTERS.contains(&op.register(5))
                        && state.can_return_through(LINK) =>
                {
                    evidence = Evidence::Returns;
                }
                Control::Dispatch => {
                    if depth != Some(0) {
                        evidence = evidence.max(Evidence::Plausible);
                    }
                    self.loose_ends.insert(at, state);
                }
                Control::Stop => op.is_plausible().then_some(())?,
            }
            self.known.insert(at, (rule, depth));
        }
        Some((evidence, sequels))
    }
}
