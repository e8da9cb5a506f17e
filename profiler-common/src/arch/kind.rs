//! The kinds of rule: how the CFA, which is the caller's stack pointer, is found.

/// There is no unwind data: try the frame pointer.
pub const NO_DATA: u8 = 0;
/// `base + offset`
pub const OFFSET: u8 = 1;
/// `*(base + offset + 8 * index) + extra`: a realigned stack.
pub const INDIRECT: u8 = 2;
/// `base + offset`, and 8 more once `ip % 16` reaches `extra`: a PLT stub.
pub const PLT: u8 = 3;
/// The kernel saved the interrupted registers on the stack.
pub const SIGNAL: u8 = 4;
/// A thread's entry: there is no caller.
pub const OUTERMOST: u8 = 5;
/// Just after the system call that makes a thread: [`OFFSET`] in the old one, [`OUTERMOST`] in the new.
pub const CLONE: u8 = 6;
/// One of Go's switches of stacks, which `extra` names. They can leave no frame pointer to follow.
pub const GOROUTINE: u8 = 7;
/// The unwind data says something that a rule cannot.
pub const UNSUPPORTED: u8 = 8;
/// Code that a runtime has generated. Unless its walker takes the step, as [`NO_DATA`].
/// `extra` is 1 where it is known to have made its frame.
pub const GENERATED: u8 = 9;
/// As [`OFFSET`], in Go's `asyncPreempt` on arm64. A signal's handler has faked the call to it, and
/// put the link register of the code that it stopped at the CFA.
pub const PREEMPTED: u8 = 10;
