//! What is decided before the kernel side is loaded: its settings and the sizes of its maps.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use aya::{BtfError, Ebpf, EbpfError, EbpfLoader, VerifierLogLevel};
use bytemuck::{Pod, Zeroable};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use profiler_common::{
    control::{SLOTS_PER_CPU, Settings},
    runtime::Runtimes,
};

use super::{Abilities, Btf};
use crate::{
    error::Hint,
    sys::{self, cpus},
};

macro_rules! object {
    ($name:literal) => {
        aya::include_bytes_aligned!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/bpf/",
            $name,
            ".bpf.o"
        ))
    };
}

/// The whole kernel side, and the part of it that old kernels take.
#[cfg(arm64)]
static OBJECTS: [&[u8]; 2] = [object!("aarch64"), object!("aarch64-basic")];
#[cfg(not(arm64))]
static OBJECTS: [&[u8]; 2] = [object!("x86_64"), object!("x86_64-basic")];

/// `PROC_PID_INIT_INO`.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Most of a second of system calls at 200,000 a second, or 30,000 copies of a shallow stack.
const RING_BYTES_FOR_BURSTS: u32 = 32 << 20;

/// Sizes in entries. `docs/architecture.md` has the bytes that they come to.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// One more than the highest CPU number.
    pub cpus: u32,
    pub codes: u32,
    /// Of unwind tables. Only those in use take memory.
    pub blocks: u32,
    pub counts: u32,
    pub sent: u32,
    pub ring_bytes: u32,
}

impl Sizes {
    /// Larger machines run more programs and sample more often, but far from in proportion.
    fn for_machine(cpus: u32, online: u32) -> Self {
        let scale = online.div_ceil(8).next_power_of_two().min(16);
        Self {
            cpus,
            codes: 8192 * scale.min(4),
            blocks: 16384 * scale.min(8),
            counts: 8192 * scale,
            sent: (1 << 17) * scale,
            ring_bytes: (4 << 20) * scale,
        }
    }
}

pub struct Setup {
    pub btf: Btf,
    pub abilities: Abilities,
    pub settings: Settings,
    pub sizes: Sizes,
    /// Whether a probe has taken on noticing the ticks that the kernel skips.
    pub has_steady_timer: bool,
    /// The walkers that programs have from the start. Others come when their runtime is met.
    pub walkers: Runtimes,
    globals: Vec<(&'static str, Vec<u8>)>,
    map_sizes: Vec<(&'static str, u32)>,
}

/// Where a task's user registers are in its kernel stack, which has `THREAD_SIZE` bytes.
fn registers_offset(btf: &Btf, page_bytes: u32) -> u32 {
    let [has_kasan, maps_stacks] =
        ["task_struct.kasan_depth", "task_struct.stack_vm_area"].map(|it| btf.offset(it).is_ok());
    let least = if has_kasan { 32 << 10 } else { 16 << 10 };
    let bytes = if maps_stacks {
        page_bytes.max(least)
    } else {
        least
    };
    // These end the stack. Only a kernel built for x86's FRED has the second.
    let [registers, padding] = ["pt_regs", "fred_info"].map(|it| btf.size(it).unwrap_or(0));
    bytes - padding - registers
}

impl Setup {
    pub fn new() -> Result<Self> {
        let btf = Btf::of_running_kernel()?;
        let namespace = std::fs::metadata("/proc/self/ns/pid")
            .context("cannot read /proc/self/ns/pid")
            .hint("mount this pid namespace's /proc, as `unshare --mount-proc` does")?
            .ino();
        let (abilities, page_bytes) = (Abilities::find(&btf)?, procfs::page_size() as u32);
        let mut sizes = Sizes::for_machine(cpus::cpu_limit()?, cpus::online_cpus()?.len() as u32);
        if abilities.is_basic() {
            // It has no use for tables, and every stack crosses the ring.
            (sizes.blocks, sizes.ring_bytes) = (1, 4 * sizes.ring_bytes.min(32 << 20));
            // Before Linux 5.11 maps count as locked memory. If this fails, loading says so.
            let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
        }
        let settings = Settings {
            page_bytes,
            registers_offset: registers_offset(&btf, page_bytes),
            slot_limit: (sizes.cpus * SLOTS_PER_CPU).next_power_of_two(),
            layout: btf.layout()?,
            pid_namespace: if namespace == INITIAL_PID_NAMESPACE {
                0
            } else {
                namespace as u32
            },
            own_pid: std::process::id(),
            ..Settings::zeroed()
        };
        Ok(Self {
            btf,
            abilities,
            settings,
            sizes,
            has_steady_timer: false,
            walkers: Runtimes::default(),
            globals: Vec::new(),
            map_sizes: Vec::new(),
        })
    }

    /// Sets a `#[unsafe(no_mangle)] static` of the kernel side.
    pub fn set_global(&mut self, name: &'static str, value: &impl Pod) {
        self.globals
            .push((name, bytemuck::bytes_of(value).to_vec()));
    }

    pub fn set_map_size(&mut self, name: &'static str, entries: u32) {
        self.map_sizes.push((name, entries));
    }

    /// Makes an array longer, and gives the position of the first new entry.
    pub fn reserve(&mut self, name: &'static str, entries: u32) -> u32 {
        let first = self
            .map_sizes
            .iter()
            .rfind(|it| it.0 == name)
            .map_or(0, |it| it.1);
        self.set_map_size(name, first + entries);
        first
    }

    /// For events that come at the program's pace, not at a timer's.
    pub fn expect_bursts(&mut self) {
        self.sizes.ring_bytes = self.sizes.ring_bytes.max(RING_BYTES_FOR_BURSTS);
    }

    /// Creates the maps. Programs are verified later, and only those that are used.
    pub(super) fn load(&self) -> Result<Ebpf> {
        let sizes = self.sizes;
        let settings = Settings {
            ring_bytes: sizes.ring_bytes,
            sent_mask: sizes.sent - 1,
            ..self.settings
        };
        let log_level = log::max_level() as u8;
        // The object has no CO-RE relocations, so it has no use for the kernel's BTF. aya before
        // 0.15 parses that here if it can open it, which takes 25 MiB and half of our start.
        let mut loader = sys::without_files(EbpfLoader::new);
        loader
            .btf(None)
            .verifier_log_level(VerifierLogLevel::STATS | VerifierLogLevel::DEBUG);
        loader.override_global("SETTINGS", &settings, true);
        loader.override_global(aya_log::LEVEL, &log_level, true);
        for (name, bytes) in &self.globals {
            loader.override_global(name, bytes.as_slice(), true);
        }
        let shared = [
            ("CPUS", sizes.cpus),
            ("SLOTS", sizes.cpus * SLOTS_PER_CPU),
            ("RING", sizes.ring_bytes),
            ("CODES", sizes.codes),
            ("BLOCKS", sizes.blocks),
            ("SENT", sizes.sent),
            ("COUNTS_0", sizes.counts),
            ("COUNTS_1", sizes.counts),
        ];
        for &(name, entries) in shared.iter().chain(&self.map_sizes) {
            loader.map_max_entries(name, entries);
        }
        let loaded = loader
            .load(OBJECTS[usize::from(self.abilities.is_basic())])
            .map_err(|error| match error {
                // Its message would hold the kernel's log of every type.
                EbpfError::BtfError(BtfError::LoadError { io_error, .. }) => io_error.into(),
                other => anyhow::Error::from(other),
            });
        (loaded.context("cannot load the kernel side's types and maps"))
            .hint("`profiler doctor` shows what this machine refuses")
    }
}
