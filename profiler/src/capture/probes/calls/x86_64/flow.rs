//! The instructions by which a call begins and ends.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::code::{self, Code};

/// A function with more cold pieces and tail callees than this is not timed.
const MAX_PIECES: usize = 64;
/// The time of this many instructions can be left out of a call's.
const MAX_SKIPPED: usize = 16;

/// A function together with the code that it jumps to.
#[derive(Default)]
pub struct Flow {
    /// Returns, and jumps to code that we cannot follow.
    pub exits: Vec<Instruction>,
    /// Whether any of those is a jump.
    pub jumps_away: bool,
    targets: FxHashSet<u64>,
    /// Whether it has jumps whose targets are in a table.
    has_switch: bool,
}

/// An instruction that every call runs once, before anything else of note.
#[derive(Clone, Copy)]
pub struct Entry {
    pub op: Instruction,
    /// How far the return address lies above the stack pointer.
    pub depth: u32,
}

impl Flow {
    /// A jump to one of `probed` is not followed, since that function's entry ends the call.
    pub fn of(code: Code<'_>, start: u64, probed: &FxHashSet<u64>) -> Option<Self> {
        let (mut flow, mut pieces) = (Self::default(), vec![code.extent(start)?]);
        let mut done = 0;
        while let Some(piece) = pieces.get(done) {
            let body = code.body(piece).filter(|_| done < MAX_PIECES)?;
            done += 1;
            for (index, op) in body.iter().enumerate() {
                match op.flow_control() {
                    FlowControl::Return => flow.exits.push(*op),
                    FlowControl::IndirectBranch if is_tail_call(&body, index) => flow.leave_by(op),
                    FlowControl::IndirectBranch => flow.has_switch = true,
                    FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                        let target = code::target(op)?;
                        flow.targets.insert(target);
                        if probed.contains(&target) || pieces.iter().any(|p| p.contains(&target)) {
                            continue;
                        }
                        match code
                            .extent(target)
                            .filter(|_| code.import(target).is_none())
                        {
                            Some(piece) => pieces.push(piece),
                            None => flow.leave_by(op),
                        }
                    }
                    _ => {}
                }
            }
        }
        flow.exits.retain(code::can_be_probed);
        Some(flow)
    }

    fn leave_by(&mut self, jump: &Instruction) {
        self.jumps_away = true;
        // A probe on a conditional jump would fire whether or not that is taken.
        if jump.flow_control() != FlowControl::ConditionalBranch {
            self.exits.push(*jump);
        }
    }

    pub fn jumps_to(&self, address: u64) -> bool {
        self.targets.contains(&address)
    }

    /// The instructions from `start` on that could stand for it, while `kept` hold their values.
    pub fn entries(&self, code: Code<'_>, start: u64, kept: &[Register]) -> Vec<Entry> {
        let (mut entries, mut address, mut depth) = (Vec::new(), start, 0);
        while let Some(op) = code.at(address).filter(|_| entries.len() <= MAX_SKIPPED) {
            entries.push(Entry { op, depth });
            let reserved = code::reserved_bytes(&op).and_then(|bytes| u16::try_from(bytes).ok());
            let can_be_skipped = op.flow_control() == FlowControl::Next
                && !op.is_string_instruction()
                && !code::writes(&op, kept)
                && (reserved.is_some() || !code::writes(&op, &[Register::RSP]))
                && (!self.has_switch || op.mnemonic() == Mnemonic::Endbr64);
            address = op.next_ip();
            depth += u32::from(reserved.unwrap_or(0));
            if !can_be_skipped || self.jumps_to(address) {
                break;
            }
        }
        entries.retain(|entry| code::can_be_probed(&entry.op));
        entries
    }
}

/// Tells an indirect jump that leaves the function from a `switch`.
fn is_tail_call(body: &[Instruction], index: usize) -> bool {
    let grows_stack = |op: &Instruction| {
        op.mnemonic() == Mnemonic::Push || code::reserved_bytes(op).is_some_and(|bytes| bytes > 0)
    };
    let before = body[..index].iter().rev();
    let mut block = before.take_while(|op| op.flow_control() == FlowControl::Next);
    if body.iter().any(grows_stack) {
        return block.any(|op| code::writes(op, &[Register::RSP]) && !grows_stack(op));
    }
    let jump = &body[index];
    if jump.op0_kind() == OpKind::Memory {
        return jump.memory_index() == Register::None;
    }
    let source = block.find(|op| code::writes(op, &[jump.op0_register()]));
    source.is_none_or(|op| op.mnemonic() == Mnemonic::Mov && op.memory_index() == Register::None)
}

/// Where a Go function goes on once it has found its stack large enough. It starts over each time
/// the stack has to grow, so a probe before that would count too much.
pub fn after_stack_check(code: Code<'_>, start: u64) -> Option<u64> {
    /// That of `stackguard0` in the runtime's `g`.
    const GUARD_OFFSET: u64 = 16;
    let first = std::iter::successors(code.at(start), |op| code.at(op.next_ip()));
    let first: Vec<_> = first.take(8).collect();
    let check = first.windows(2).find(|pair| {
        pair[0].mnemonic() == Mnemonic::Cmp
            && pair[0].op1_kind() == OpKind::Memory
            && pair[0].memory_displacement64() == GUARD_OFFSET
            && pair[1].mnemonic() == Mnemonic::Jbe
    });
    check.map(|pair| pair[1].next_ip())
}

/// The functions among which an IFUNC's resolver chooses.
pub fn implementations(code: Code<'_>, resolver: u64) -> Vec<u64> {
    let body = code.extent(resolver).and_then(|extent| code.body(&extent));
    let loads = body.into_iter().flatten();
    let loads = loads.filter(|op| op.mnemonic() == Mnemonic::Lea && op.is_ip_rel_memory_operand());
    let is_function = |&address: &u64| code.extent(address).is_some_and(|one| one.start == address);
    loads
        .map(|op| op.ip_rel_memory_address())
        .filter(is_function)
        .collect()
}
