//! Return probes, which only `--unsafe-return-probes` asks for.
//!
//! The kernel puts a trampoline's address in the place of the return address, and keeps the true
//! ones in a list for each thread (`prepare_uretprobe` in kernel/events/uprobes.c). Whoever else
//! reads that word is misled: an exception or a panic finds no handler beyond it, and a sanitizer
//! no caller. After a switch of stacks, the list hands out the wrong address. No function is safe
//! from that, since any library may come to install a signal handler that does one of these. So the
//! user has to vouch for the rest of the program, and we check only the function itself.

use std::sync::LazyLock;

use iced_x86::{Code as Opcode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use procfs::KernelVersion;
use rustc_hash::FxHashSet;

use super::op;
use crate::{
    probes::uprobes::planner::code::{self, Code},
    symbols::kernel_function_names,
};

/// Past this, a function is taken to be unsafe.
const MAX_STEPS: usize = 20_000;
const NEVER_RETURN: [&str; 4] = ["abort", "__assert_fail", "__stack_chk_fail", "_exit"];

/// A point in a function's flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    address: u64,
    /// How far the return address lies above `rsp`.
    depth: i64,
    /// And above `rbp`, if that is a frame pointer.
    frame: Option<i64>,
}

pub fn kernel_allows() -> bool {
    static ALLOWS: LazyLock<bool> = LazyLock::new(|| {
        let may_make_call = || {
            kernel_function_names()
                .map_or(true, |all| all.iter().any(|it| it == "__x64_sys_uretprobe"))
        };
        KernelVersion::current().is_ok_and(|version| is_safe(version, may_make_call))
    });
    *ALLOWS
}

/// From Linux 6.11, and in backports, the trampoline makes a system call. Until that was exempted
/// from seccomp, it crashed programs in containers. Only the version tells of the exemption.
fn is_safe(version: KernelVersion, makes_call: impl FnOnce() -> bool) -> bool {
    let version = (version.major, version.minor, version.patch);
    matches!(
        version,
        (6, 12, 14..) | (6, 13, 3..) | (6, 14.., _) | (7.., ..)
    ) || !makes_call()
}

/// Whether no path from `start`, tail calls included, reads the return address, as `setjmp` and
/// `vfork` do.
pub fn ignores_return_address(code: Code<'_>, start: u64) -> bool {
    let first = State {
        address: start,
        depth: 0,
        frame: None,
    };
    let (mut waiting, mut seen) = (vec![first], FxHashSet::default());
    while let Some(state) = waiting.pop() {
        if seen.insert(state) {
            match next_states(code, state).filter(|_| seen.len() < MAX_STEPS) {
                Some(next) => waiting.extend(next),
                None => return false,
            }
        }
    }
    true
}

fn next_states(code: Code<'_>, state: State) -> Option<Vec<State>> {
    let op = code.at(state.address)?;
    let import = op::target(&op).and_then(|target| code.import(target));
    let addresses = match op.flow_control() {
        FlowControl::Next => return Some(vec![state.after(&op)?]),
        FlowControl::Return if state.depth != 0 || !op::is_plain_return(&op) => return None,
        FlowControl::Call | FlowControl::IndirectCall => {
            // A call at the function's very end does not come back.
            let returns = op.next_ip() < code.extent(op.ip())?.end
                && !import.is_some_and(|name| NEVER_RETURN.contains(&&*name));
            returns.then(|| op.next_ip()).into_iter().collect()
        }
        _ => Vec::from_iter(code::successors(&op).skip(import.is_some().into())),
    };
    let to = |address| State { address, ..state };
    Some(addresses.into_iter().map(to).collect())
}

impl State {
    /// `None` if `op` loses track of the stack, or could learn a return address.
    fn after(mut self, op: &Instruction) -> Option<Self> {
        use Register::{RBP, RSP};
        let displacement = op.memory_displacement64() as i64;
        let has_memory = op.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_exposed = match (op.memory_base(), self.frame) {
            _ if !has_memory || op.memory_index() != Register::None => false,
            (RSP, _) => displacement.abs_diff(self.depth) < 8,
            // The saved frame pointer leads to the callers' return addresses.
            (RBP, Some(frame)) => (0..frame + 8).contains(&displacement),
            _ => false,
        };
        let operands = (op.op0_register(), op.op1_register());
        let copies_frame = self.frame.is_some() && operands.1 == RBP && operands.0 != RSP;
        if is_exposed || copies_frame {
            return None;
        }
        self.depth = match (op.mnemonic(), operands) {
            (Mnemonic::Push | Mnemonic::Pop, (register, _)) if register != RSP => {
                self.depth - i64::from(op.stack_pointer_increment())
            }
            _ if op.code() == Opcode::Leaveq => self.frame? - 8,
            (Mnemonic::Mov, (RSP, RBP)) => self.frame?,
            (Mnemonic::Lea, (RSP, _)) if op.memory_base() == RBP => self.frame? - displacement,
            _ if op::writes(op, &[RSP]) => self.depth + op::reserved_bytes(op)?,
            _ => self.depth,
        };
        if op::writes(op, &[RBP]) {
            let sets_frame = op.mnemonic() == Mnemonic::Mov && operands == (RBP, RSP);
            self.frame = (sets_frame && self.depth == 8).then_some(self.depth);
        }
        self.address = op.next_ip();
        (self.depth >= 0).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backported_system_call_counts() {
        for (release, makes_call, expected) in [
            ("5.14.0", false, true),
            ("5.14.0", true, false),
            ("6.12.13", true, false),
            ("6.12.14", true, true),
            ("6.13.2", true, false),
            ("7.0.0", true, true),
        ] {
            assert_eq!(
                is_safe(release.parse().unwrap(), || makes_call),
                expected,
                "{release}"
            );
        }
    }
}
