//! Counting events without sampling them.

use std::{fs, io, time::Duration};

use anyhow::{Context, Result};
use perf_event::{Builder, ReadFormat, events::Software};

use super::{Event, Source, probe, support};
use crate::{
    error::{failure, hinted},
    terminal::note,
};

/// One run of a command, or one interval.
pub struct Run {
    /// In the order of the events.
    pub counts: Vec<Count>,
    pub elapsed: Duration,
    /// A launched command's time in user code and in the kernel.
    pub cpu_times: Option<[Duration; 2]>,
}

/// Whose events count.
pub enum Scope {
    /// A process that is waiting to exec, from that exec on.
    Launched(u32, Heirs),
    Threads {
        tids: Vec<u32>,
        heirs: Heirs,
        /// Only while they run on these.
        cpus: Option<Vec<u32>>,
    },
    /// Everything on these CPUs, or everything in one cgroup.
    Cpus {
        cpus: Vec<u32>,
        cgroup: Option<fs::File>,
    },
}

/// Which of the tasks that a counted one starts are counted too.
#[derive(Clone, Copy, PartialEq)]
pub enum Heirs {
    Nobody,
    Threads,
    All,
}

impl Heirs {
    fn tell(self, builder: &mut Builder, event: &Event) {
        let inherits = self != Self::Nobody && can_inherit(event);
        builder.inherit(inherits);
        builder.inherit_thread(inherits && self == Self::Threads);
    }
}

/// The CPU time in which a launched command had its counters.
pub struct Witness(perf_event::Counter);

impl Witness {
    pub fn of(scope: &Scope) -> Option<Self> {
        let &Scope::Launched(pid, Heirs::All) = scope else {
            return None;
        };
        let mut builder = Builder::new(Software::TASK_CLOCK);
        builder.inherit(true).enable_on_exec(true);
        builder.observe_pid(pid as i32).build().ok().map(Self)
    }

    /// The kernel takes a task's counters away when it runs a program with other privileges. It
    /// does so a little before any task's end too, so a small gap says nothing.
    pub fn note_gap(&mut self, cpu_time: Duration) {
        let counted = self.0.read().map_or(cpu_time, Duration::from_nanos);
        let gap = cpu_time.saturating_sub(counted);
        if gap > (cpu_time / 4).max(Duration::from_millis(20)) {
            note(format!(
                "the counts leave out {:.0}% of the command's CPU time: the kernel stops counting \
                 in a program that is setuid or has capabilities; `profiler stat -a` and \
                 `profiler record` see it",
                100.0 * gap.div_duration_f64(cpu_time)
            ));
        }
    }
}

/// One event's count over a span of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Unsupported,
    /// It waited for a hardware counter all the time.
    NotCounted,
    Counted {
        /// Scaled up if the event had a counter for only part of the time.
        value: u64,
        running_ns: u64,
        enabled_ns: u64,
    },
}

/// What a counter had reached: its count, and the time that it ran and was meant to run.
#[derive(Clone, Copy, Default)]
struct Reading {
    count: u64,
    running_ns: u64,
    enabled_ns: u64,
}

/// Open counters, in the order of the events. `None` for an event that is not supported.
pub struct Counters(Vec<Option<OfEvent>>);

struct OfEvent {
    /// One per thread or CPU, with its last reading.
    counters: Vec<(perf_event::Counter, Reading)>,
    /// For a task's counters that work only on some CPUs: a clock for each, whose running time is
    /// the task's time there. Their own enabled time runs on wherever the task is.
    clocks: Vec<(perf_event::Counter, Reading)>,
}

impl Counters {
    /// Where we may not watch the kernel, `events` are narrowed to user code, as perf does.
    pub fn open(events: &mut [Event], scope: &Scope) -> Result<Self> {
        let open = |event: &mut Event| {
            let mut opened = open_everywhere(event, scope)?;
            let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
            if opened.as_ref().is_err_and(is_denied)
                && let Some(narrowed) = event.in_user_code()
                && let Ok(counters) = open_everywhere(&narrowed, scope)?
            {
                (*event, opened) = (narrowed, Ok(counters));
            }
            match opened {
                Ok(counters) => {
                    let clocks =
                        open_clocks(event, scope).map_err(|error| explain(event, error))?;
                    let unread =
                        |all: Vec<_>| all.into_iter().map(|it| (it, Reading::default())).collect();
                    Ok(Some(OfEvent {
                        counters: unread(counters),
                        clocks: unread(clocks),
                    }))
                }
                Err(error) if support::is_unsupported(&error) => Ok(None),
                Err(error) => Err(explain(event, error)),
            }
        };
        events.iter_mut().map(open).collect::<Result<_>>().map(Self)
    }

    /// Starts counting. A launched process's exec does that instead.
    pub fn enable(&mut self) -> Result<()> {
        let events = self.0.iter_mut().flatten();
        let mut counters = events.flat_map(|it| it.counters.iter_mut().chain(&mut it.clocks));
        (counters.try_for_each(|(counter, _)| counter.enable())).context("cannot start a counter")
    }

    /// Each event's count since the last call.
    pub fn take(&mut self) -> Result<Vec<Count>> {
        let mut counts = Vec::new();
        let gains = |counters: &mut [(perf_event::Counter, Reading)]| {
            let gains = counters
                .iter_mut()
                .map(|(counter, last)| gain(counter, last));
            (gains.collect::<io::Result<Vec<_>>>()).context("cannot read a counter")
        };
        for event in &mut self.0 {
            counts.push(match event {
                None => Count::Unsupported,
                Some(it) if it.clocks.is_empty() => total(&gains(&mut it.counters)?),
                Some(it) => total(&[confined(&gains(&mut it.counters)?, &gains(&mut it.clocks)?)]),
            });
        }
        Ok(counts)
    }
}

/// Says which of `events` will miss the descendants of a process.
pub fn note_uninherited(events: &[Event]) {
    for event in events.iter().filter(|event| !can_inherit(event)) {
        note(format!(
            "{} is not counted in threads and processes that start later; `profiler record -e` \
             and `profiler stat -a` follow them",
            event.name
        ));
    }
}

/// To copy a probe into a new task, the kernel reads its name again from the memory of the task
/// that forks. The name is not there, so the fork would fail.
fn can_inherit(event: &Event) -> bool {
    !matches!(event.source, Source::KernelFunction(_))
}

/// The inner error is the kernel's refusal.
fn open_everywhere(event: &Event, scope: &Scope) -> Result<io::Result<Vec<perf_event::Counter>>> {
    if let Source::KernelFunction(name) = &event.source {
        probe::check_kernel_function(name)?;
    }
    let mut builder = event.builder()?;
    log::debug!("{}: {}", event.name, encoding(&builder));
    Ok(match scope {
        Scope::Cpus { cpus, cgroup } => {
            match cgroup {
                Some(cgroup) => builder.observe_cgroup(cgroup),
                None => builder.any_pid(),
            };
            on_each(cpus, event, &mut builder).into_iter().collect()
        }
        _ if event.is_machine_wide() => {
            return Err(failure(
                format!("{} belongs to the machine, not to a process", event.name),
                "add -a",
            ));
        }
        Scope::Launched(pid, heirs) => {
            heirs.tell(&mut builder, event);
            builder.enable_on_exec(true).observe_pid(*pid as i32);
            builder.build().map(|counter| vec![counter])
        }
        Scope::Threads { tids, heirs, cpus } => {
            heirs.tell(&mut builder, event);
            let mut counters = Vec::new();
            for &tid in tids {
                builder.observe_pid(tid as i32);
                match cpus {
                    Some(cpus) => counters.extend(on_each(cpus, event, &mut builder)),
                    None => counters.push(builder.build()),
                }
            }
            let has_ended = |error: &io::Error| error.raw_os_error() == Some(libc::ESRCH);
            counters.retain(|counter| !counter.as_ref().is_err_and(has_ended));
            counters.into_iter().collect()
        }
    })
}

/// Empty unless `event` follows tasks, and only on some CPUs: those of -C, or of one type of core.
fn open_clocks(event: &Event, scope: &Scope) -> io::Result<Vec<perf_event::Counter>> {
    let (tids, heirs, chosen) = match scope {
        Scope::Cpus { .. } => return Ok(Vec::new()),
        Scope::Launched(pid, heirs) => (std::slice::from_ref(pid), heirs, None),
        Scope::Threads { tids, heirs, cpus } => (&tids[..], heirs, cpus.as_ref()),
    };
    let own = event.counter().and_then(|counter| counter.cpus.as_ref());
    let mut builder = Builder::new(Software::DUMMY);
    builder.read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    builder.enable_on_exec(matches!(scope, Scope::Launched(..)));
    heirs.tell(&mut builder, event);
    let mut clocks = Vec::new();
    if let Some(cpus) = chosen.or(own) {
        for &tid in tids {
            clocks.extend(on_each(cpus, event, builder.observe_pid(tid as i32)));
        }
    }
    // A thread may have ended, and a type of core may have CPUs that are offline.
    let is_gone =
        |error: &io::Error| matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV));
    clocks.retain(|clock| !clock.as_ref().is_err_and(is_gone));
    clocks.into_iter().collect()
}

/// The sum of `gains`, which were meant to run for as long as `clocks` did.
fn confined(gains: &[Reading], clocks: &[Reading]) -> Reading {
    /// Two counters do not start and stop at the same moment, nor are they read at one.
    const SLACK: u64 = 50;
    let running_ns = gains.iter().map(|gain| gain.running_ns).sum();
    let enabled_ns: u64 = clocks.iter().map(|clock| clock.running_ns).sum();
    let took_turns = running_ns < enabled_ns - enabled_ns / SLACK;
    Reading {
        count: gains.iter().map(|gain| gain.count).sum(),
        running_ns,
        enabled_ns: if took_turns { enabled_ns } else { running_ns },
    }
}

fn on_each(
    cpus: &[u32],
    event: &Event,
    builder: &mut Builder,
) -> Vec<io::Result<perf_event::Counter>> {
    let cpus = cpus.iter().filter(|&&cpu| event.exists_on(cpu));
    cpus.map(|&cpu| builder.one_cpu(cpu as usize).build())
        .collect()
}

/// With the field names that `perf stat -vv` uses.
fn encoding(builder: &Builder) -> String {
    let attributes = builder.attrs();
    let fields = [
        ("type", attributes.type_.into()),
        ("config", attributes.config),
        ("config1", attributes.config1),
        ("config2", attributes.config2),
        ("bp_type", attributes.bp_type.into()),
        ("exclude_user", attributes.exclude_user()),
        ("exclude_kernel", attributes.exclude_kernel()),
        ("exclude_hv", attributes.exclude_hv()),
        ("exclude_idle", attributes.exclude_idle()),
        ("exclude_host", attributes.exclude_host()),
        ("pinned", attributes.pinned()),
        ("precise_ip", attributes.precise_ip()),
    ];
    let set = fields.iter().filter(|(_, value)| *value != 0);
    let words: Vec<_> = set
        .map(|(name, value)| format!(" {name}={value:#x}"))
        .collect();
    format!("perf_event_attr{}", words.concat())
}

fn explain(event: &Event, error: io::Error) -> anyhow::Error {
    let hint = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => {
            let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
            format!(
                "run as root; kernel.perf_event_paranoid is {}, and at 2 or less you may count your \
                 own programs",
                level.as_deref().map_or("unknown", str::trim)
            )
        }
        Some(libc::EMFILE) => {
            "each event takes a descriptor per thread or CPU: name fewer, or raise `ulimit -Hn`"
                .into()
        }
        Some(libc::ENOSPC) => "x86 has four breakpoints, shared with debuggers".into(),
        _ => "`profiler doctor` checks what this machine allows".into(),
    };
    hinted(
        anyhow::Error::new(error).context(format!("cannot count {}", event.name)),
        hint,
    )
}

fn gain(counter: &mut perf_event::Counter, last: &mut Reading) -> io::Result<Reading> {
    let nanoseconds = |time: Option<Duration>| time.unwrap_or_default().as_nanos() as u64;
    let now = match counter.read_full() {
        Ok(data) => Reading {
            count: data.count(),
            running_ns: nanoseconds(data.time_running()),
            enabled_ns: nanoseconds(data.time_enabled()),
        },
        // A pinned event that could not have a counter reads as empty.
        Err(error) if error.raw_os_error().is_none() => Reading {
            enabled_ns: last.enabled_ns + 1,
            ..*last
        },
        Err(error) => return Err(error),
    };
    let last = std::mem::replace(last, now);
    Ok(Reading {
        count: now.count.saturating_sub(last.count),
        running_ns: now.running_ns.saturating_sub(last.running_ns),
        enabled_ns: now.enabled_ns.saturating_sub(last.enabled_ns),
    })
}

/// Each counter is scaled by its own share of the time, as CPUs are not equally contended.
fn total(gains: &[Reading]) -> Count {
    let running_ns = gains.iter().map(|gain| gain.running_ns).sum();
    let enabled_ns = gains.iter().map(|gain| gain.enabled_ns).sum();
    if running_ns == 0 && enabled_ns > 0 {
        return Count::NotCounted;
    }
    let scaled = |gain: &Reading| {
        let product = u128::from(gain.count) * u128::from(gain.enabled_ns);
        let scaled = product.checked_div(gain.running_ns.into());
        scaled.map_or(gain.count, |scaled| scaled as u64)
    };
    Count::Counted {
        value: gains.iter().map(scaled).fold(0, u64::saturating_add),
        running_ns,
        enabled_ns,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total_of(gains: &[(u64, u64, u64)]) -> Count {
        let reading = |&(count, running_ns, enabled_ns)| Reading {
            count,
            running_ns,
            enabled_ns,
        };
        total(&gains.iter().map(reading).collect::<Vec<_>>())
    }

    #[test]
    fn each_counter_is_scaled_by_its_own_share() {
        assert_eq!(
            total_of(&[(100, 25, 100), (7, 100, 100)]),
            Count::Counted {
                value: 407,
                running_ns: 125,
                enabled_ns: 200
            }
        );
    }

    #[test]
    fn time_on_another_type_of_core_is_not_made_up_for() {
        let reading = |count, running_ns| Reading {
            count,
            running_ns,
            enabled_ns: 1000,
        };
        let value = |running_ns, time_there| match total(&[confined(
            &[reading(70, running_ns)],
            &[reading(0, time_there)],
        )]) {
            Count::Counted { value, .. } => value,
            other => panic!("{other:?}"),
        };
        assert_eq!([value(200, 200), value(100, 200)], [70, 140]);
    }

    #[test]
    fn a_sleeping_task_counts_zero_but_a_starved_event_is_unknown() {
        assert!(matches!(
            total_of(&[(0, 0, 0)]),
            Count::Counted { value: 0, .. }
        ));
        assert_eq!(total_of(&[(0, 0, 100)]), Count::NotCounted);
    }
}
