//! Attaching probes at chosen instructions, and learning what each kind costs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
    time::Instant,
};

use anyhow::{Context, Result};
use aya::maps::HashMap;
use procfs::{KernelVersion, process::Process};
use profiler_common::{
    calls::point::{Point, PointKey, PointSettings, REHEARSAL, action},
    control::Cookie,
};

use super::x86_64::{
    Exit, Method,
    stand_ins::{self, StandIn},
};
use crate::capture::{
    Kernel, Scope, Setup,
    probes::uprobes::{Edge, Uprobes},
};

const MAX_POINTS: u32 = 1 << 16;

/// The probes of one object.
pub struct Layout {
    pub path: PathBuf,
    /// By offset.
    pub points: BTreeMap<u64, Point>,
}

/// The programs that serve a set of points.
#[derive(Clone, Copy)]
pub struct Programs {
    pub at_point: &'static str,
    pub at_return: &'static str,
}

/// What probes add to a call, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Prices {
    entry: u64,
    step: u64,
    return_probe: u64,
}

/// Probes in place. Dropping this waits until they are gone.
#[derive(Default)]
pub struct Points {
    attached: Vec<Uprobes>,
    leaving: Vec<JoinHandle<()>>,
}

pub fn configure(setup: &mut Setup) -> Result<()> {
    let settings = PointSettings {
        dispatched_probe: setup.btf.offset("uprobe_dispatch_data.tu")?,
        probe_offset: setup.btf.offset("trace_uprobe.offset")?,
    };
    setup.set_global("POINT_SETTINGS", &settings);
    setup.set_map_size("POINTS", MAX_POINTS);
    Ok(())
}

/// From Linux 6.11 the trampoline of a return probe makes a system call, and until that was exempted
/// from seccomp, it crashed programs in containers.
pub fn can_have_return_probes() -> bool {
    KernelVersion::current().is_ok_and(|version| {
        let version = (version.major, version.minor, version.patch);
        !matches!(version, (6, 11, _) | (6, 12, ..14) | (6, 13, ..3))
    })
}

impl Prices {
    pub fn of(&self, method: Method) -> u64 {
        let exit = match method.exit {
            Exit::Unseen | Exit::AtEntry => 0,
            Exit::ReturnProbe => self.return_probe,
            Exit::Instructions => self.entry + self.step,
        };
        self.entry + if method.is_stepped { self.step } else { 0 } + exit
    }
}

impl Points {
    /// `object` numbers the layout.
    pub fn attach(
        &mut self,
        kernel: &mut Kernel,
        scope: &Scope,
        programs: Programs,
        (object, layout): (u32, &Layout),
    ) -> Result<()> {
        let mut table: HashMap<_, PointKey, Point> = kernel.map("POINTS")?.try_into()?;
        for (&offset, point) in &layout.points {
            let object = object.into();
            (table.insert(PointKey { object, offset }, point, 0))
                .context("the functions have more return instructions than can be probed")?;
        }
        for (program, edge, wanted) in [
            (programs.at_return, Edge::Return, action::HIJACK),
            (programs.at_point, Edge::Entry, u32::MAX),
        ] {
            let points = layout.points.iter();
            let places = points.filter(|(_, point)| point.actions & wanted != 0);
            let places: Vec<_> = places.map(|(&offset, _)| (&*layout.path, offset)).collect();
            if !places.is_empty() {
                let program = (program, Cookie::new(0, object));
                let probes = Uprobes::attach(kernel, scope, program, edge, &places)?;
                self.attached.push(probes);
            }
        }
        Ok(())
    }

    pub fn note(&self) -> Option<&'static str> {
        self.attached.iter().find_map(Uprobes::note)
    }

    /// Returns at once. The kernel takes tens of milliseconds over each attachment.
    pub fn detach(&mut self) {
        let attached = self.attached.drain(..).rev();
        (self.leaving).extend(attached.map(|probes| thread::spawn(move || drop(probes))));
    }

    /// Times `programs` on stand-ins, which they know as `function`. Call it before any `attach`.
    pub fn rehearse(
        &mut self,
        kernel: &mut Kernel,
        programs: Programs,
        function: u32,
    ) -> Result<Prices> {
        use action::{ENTER, FOLLOW, HIJACK};
        let hijack = if can_have_return_probes() {
            FOLLOW | HIJACK
        } else {
            0
        };
        let cast: [(StandIn, u32); _] = [
            (stand_ins::counted, ENTER),
            (stand_ins::stepped, ENTER),
            (stand_ins::with_return_probe, ENTER | hijack),
        ];
        let mut layout = Layout {
            path: Path::new("/proc/self/exe").into(),
            points: BTreeMap::new(),
        };
        let maps = Process::myself()?.maps()?;
        for (stand_in, actions) in cast {
            let address = stand_in as usize as u64;
            let holds = |map: &&procfs::process::MemoryMap| {
                (map.address.0..map.address.1).contains(&address)
            };
            let map = (maps.iter().find(holds)).context("cannot find our own code")?;
            let point = Point {
                actions,
                function,
                depth: 0,
            };
            (layout.points).insert(address - map.address.0 + map.offset, point);
        }
        let ourselves = Scope {
            tids: vec![nix::unistd::gettid().as_raw() as u32],
            ..Scope::default()
        };
        self.attach(kernel, &ourselves, programs, (REHEARSAL, &layout))?;
        let [entry, stepped, hijacked] = cast.map(|(stand_in, _)| time(stand_in));
        self.detach();
        Ok(Prices {
            entry,
            step: stepped.saturating_sub(entry),
            return_probe: hijacked.saturating_sub(entry),
        })
    }
}

impl Drop for Points {
    fn drop(&mut self) {
        self.detach();
        for thread in self.leaving.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Nanoseconds a call, in the round that was least disturbed.
fn time(stand_in: StandIn) -> u64 {
    const CALLS: u32 = 25;
    let round = |_| {
        let began = Instant::now();
        for _ in 0..CALLS {
            std::hint::black_box(stand_in(0));
        }
        (began.elapsed() / CALLS).as_nanos() as u64
    };
    (0..8).map(round).min().unwrap_or(0)
}
