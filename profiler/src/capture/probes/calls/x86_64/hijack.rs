//! Deciding whether a return probe is safe.
//!
//! The kernel puts a trampoline's address in the place of the return address, and keeps the true
//! ones in a list for each thread (`prepare_uretprobe` in kernel/events/uprobes.c). Whoever else
//! reads that word is misled: an exception or a panic finds no handler beyond it, Go cannot move
//! the stack, and `setjmp` or `vfork` returns to it a second time. After a switch between
//! coroutines, the list hands out the wrong address. So a function gets a return probe only if all
//! the code that can run during its call is known, and does none of this.

use iced_x86::{Code as Opcode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Code};

/// Past these, a function is taken to be unsafe.
const MAX_CALLEES: usize = 256;
const MAX_STEPS: usize = 20_000;

/// The C library's functions that neither call back nor look at the stack, without the `__` and
/// `_chk` of their fortified forms.
const HARMLESS: &str = "\
    malloc calloc realloc free aligned_alloc memalign posix_memalign mmap munmap madvise \
    memchr memcmp memcpy memmove memset bcmp strcat strchr strcmp strcpy strdup strlen strncmp \
    strncpy strnlen strrchr strstr strtod strtol strtoul atoi atol snprintf sprintf \
    printf fprintf puts fputs putchar fputc putc fwrite fflush \
    open close read write pread pwrite lseek fsync recv send poll epoll_wait pause \
    sleep usleep nanosleep clock_nanosleep sched_yield clock clock_gettime gettimeofday time \
    pthread_mutex_lock pthread_mutex_unlock pthread_cond_wait pthread_cond_signal sem_wait \
    sem_post errno_location getpid rand random sqrt sin cos tan exp log pow floor ceil fmod";
const NEVER_RETURN: [&str; 4] = ["abort", "__assert_fail", "__stack_chk_fail", "_exit"];

pub struct Hijacks<'a> {
    code: Code<'a>,
    /// Whether to judge a function by its own instructions alone.
    trusts_callees: bool,
    /// The direct callees of each function; `None` if it is unsafe in itself.
    callees: FxHashMap<u64, Option<Vec<u64>>>,
}

/// A point in a function's flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    address: u64,
    /// How far the return address lies above `rsp`.
    depth: i64,
    /// And above `rbp`, if that is a frame pointer.
    frame: Option<i64>,
}

impl<'a> Hijacks<'a> {
    pub fn new(code: Code<'a>, trusts_callees: bool) -> Self {
        let callees = FxHashMap::default();
        Self {
            code,
            trusts_callees,
            callees,
        }
    }

    pub fn is_safe(&mut self, start: u64) -> bool {
        let (mut waiting, mut seen) = (vec![start], FxHashSet::from_iter([start]));
        while let Some(function) = waiting.pop() {
            let known = self.callees.entry(function);
            match known.or_insert_with(|| callees(self.code, function, self.trusts_callees)) {
                Some(callees) if seen.len() <= MAX_CALLEES => {
                    waiting.extend(callees.iter().filter(|&&callee| seen.insert(callee)));
                }
                _ => return false,
            }
        }
        true
    }
}

/// Follows every path from `start`, tail calls included.
fn callees(code: Code<'_>, start: u64, are_trusted: bool) -> Option<Vec<u64>> {
    let first = State {
        address: start,
        depth: 0,
        frame: None,
    };
    let (mut waiting, mut seen, mut callees) = (vec![first], FxHashSet::default(), Vec::new());
    while let Some(state) = waiting.pop() {
        if !seen.insert(state) {
            continue;
        }
        let op = code.at(state.address).filter(|_| seen.len() < MAX_STEPS)?;
        let to = |address| State { address, ..state };
        let Some(target) = code::target(&op) else {
            match op.flow_control() {
                FlowControl::Next => waiting.push(state.after(&op)?),
                FlowControl::Return if state.depth == 0 && code::is_plain_return(&op) => {}
                FlowControl::Exception | FlowControl::Interrupt => {}
                FlowControl::IndirectCall if are_trusted => {
                    waiting.extend(after_call(code, state, &op)?)
                }
                FlowControl::IndirectBranch if are_trusted => {}
                _ => return None,
            }
            continue;
        };
        let import = code.import(target);
        let returns = import.as_deref().map_or(Some(true), import_returns);
        let returns = returns.or(are_trusted.then_some(true))?;
        if op.is_call_near() {
            callees.extend((import.is_none() && !are_trusted).then_some(target));
            waiting.extend(after_call(code, state, &op)?.filter(|_| returns));
        } else {
            waiting.extend(import.is_none().then(|| to(target)));
            waiting.extend((!op.is_jmp_short_or_near()).then(|| to(op.next_ip())));
        }
    }
    Some(callees)
}

/// `None` if the function's end is not known. A call at that very end does not come back.
fn after_call(code: Code<'_>, state: State, call: &Instruction) -> Option<Option<State>> {
    let address = call.next_ip();
    Some((address < code.extent(call.ip())?.end).then_some(State { address, ..state }))
}

/// `None` if it is not known to be safe.
fn import_returns(name: &str) -> Option<bool> {
    if NEVER_RETURN.contains(&name) {
        return Some(false);
    }
    let name = name.trim_start_matches("__").trim_end_matches("_chk");
    HARMLESS.split(' ').any(|one| one == name).then_some(true)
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
            _ if code::writes(op, &[RSP]) => self.depth + code::reserved_bytes(op)?,
            _ => self.depth,
        };
        if code::writes(op, &[RBP]) {
            let sets_frame = op.mnemonic() == Mnemonic::Mov && operands == (RBP, RSP);
            self.frame = (sets_frame && self.depth == 8).then_some(self.depth);
        }
        self.address = op.next_ip();
        (self.depth >= 0).then_some(self)
    }
}
