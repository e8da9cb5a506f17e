//! Running the kernel side: loading it, pointing it at a target, draining it.

mod attached;
mod batch;
mod btf;
mod cgroup;
pub mod counter;
mod cpus;
mod definitions;
mod drain;
pub mod family;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod interpreters;
mod kernel;
mod launch;
mod ledger;
pub mod privileges;
mod probe;
pub mod probes;
mod scripts;
mod session;
mod setup;
mod shared;
mod stop;
mod syscall;
mod target;
mod upload;

pub use batch::{Batch, RawSample, UserStack};
pub use btf::Btf;
pub use cpus::{online_cpus, parse_cpu_list};
pub use feed::{Arrival, Feed};
pub use kernel::Kernel;
pub use launch::{Launch, Streams, TimeLimit, conclude, status_code};
pub use ledger::Ledger;
pub use probe::{Labeller, Probe};
pub use session::{Ending, Options, Progress, run};
pub use setup::Setup;
pub use stop::{Interrupts, Stopper};
pub use target::{Scope, Target};
