//! Which program each thread belongs to.
//!
//! A process goes by its main thread's name. `exec` changes that name and keeps the pid, and
//! samples need not have times, so the other threads are placed by the code that they ran.

use rustc_hash::FxHashMap;

use crate::profile::{CodeKind, LabelsId, Profile, StackId, label};

/// These start programs, and never a thread.
const LAUNCHERS: [&str; 9] = [
    "ash", "bash", "busybox", "dash", "env", "ksh", "nohup", "sh", "zsh",
];

#[derive(Clone, Copy)]
struct Thread<'a> {
    id: LabelsId,
    tid: Option<u32>,
    name: &'a str,
    /// The file name of the executable, if any of its stacks passes through that.
    executable: Option<&'a str>,
    samples: u64,
}

/// The name of the program of each set of labels.
pub fn names(profile: &Profile) -> Vec<&str> {
    let mut threads = Vec::from_iter(profile.labels.iter().map(|(id, labels)| Thread {
        id,
        tid: labels.tid,
        name: &profile.texts[labels.comm],
        executable: None,
        samples: 0,
    }));
    let mut names = Vec::from_iter(threads.iter().map(|thread| thread.name));
    let is_main = |id: LabelsId| {
        let labels = &profile.labels[id];
        (labels.pid.zip(labels.tid)).is_none_or(|(pid, tid)| pid == tid)
    };
    if threads.iter().all(|thread| is_main(thread.id)) {
        return names;
    }
    let executables = Executables::of(profile);
    for sample in &profile.samples {
        let thread = &mut threads[sample.labels.index()];
        thread.samples = thread.samples.saturating_add(sample.count);
        thread.executable = (thread.executable).or_else(|| executables.find(sample.stack));
    }
    let mut processes = FxHashMap::<_, Vec<_>>::default();
    for thread in threads {
        let host = profile.label(thread.id, label::HOST);
        let pid = profile.labels[thread.id].pid;
        processes.entry((host, pid)).or_default().push(thread);
    }
    for threads in processes.into_values() {
        let (mains, others): (Vec<_>, Vec<_>) = threads.into_iter().partition(|t| is_main(t.id));
        let programs = programs(&mains);
        let usual = usual_program(&programs, &others);
        for thread in &others {
            names[thread.id.index()] = own_program(&programs, thread).unwrap_or(usual);
        }
    }
    names
}

/// One main thread for each name, unless it is a launcher's. The most sampled comes first.
fn programs<'a>(mains: &[Thread<'a>]) -> Vec<Thread<'a>> {
    let mut programs = Vec::<Thread>::new();
    for main in mains {
        match programs.iter_mut().find(|known| known.name == main.name) {
            Some(known) => {
                known.samples = known.samples.saturating_add(main.samples);
                known.executable = known.executable.or(main.executable);
            }
            None => programs.push(*main),
        }
    }
    programs.retain(|main| !LAUNCHERS.contains(&main.executable.unwrap_or(main.name)));
    programs.sort_by_key(|main| (std::cmp::Reverse(main.samples), main.name));
    programs
}

/// The program whose name the thread inherited, or whose executable it ran.
fn own_program<'a>(programs: &[Thread<'a>], thread: &Thread) -> Option<&'a str> {
    let ran = |main: &&Thread| main.executable.is_some() && main.executable == thread.executable;
    let named = programs.iter().find(|main| main.name == thread.name);
    Some(named.or(programs.iter().find(ran))?.name)
}

/// For the threads that show neither: the program that has other threads, or else the busiest that
/// is not known to be another executable. If its main thread was never sampled, its first thread.
fn usual_program<'a>(programs: &[Thread<'a>], threads: &[Thread<'a>]) -> &'a str {
    let executable = threads.iter().find_map(|thread| thread.executable);
    let could_be = |main: &&Thread| main.executable.zip(executable).is_none_or(|(a, b)| a == b);
    let first = threads
        .iter()
        .min_by_key(|thread| (thread.tid, thread.name));
    (threads
        .iter()
        .find_map(|thread| own_program(programs, thread)))
    .or(programs.iter().find(could_be).or(first).map(|it| it.name))
    .unwrap_or_default()
}

struct Executables<'a> {
    profile: &'a Profile,
    /// For each object, its file name if it is neither a library nor made-up.
    names: Vec<Option<&'a str>>,
}

impl<'a> Executables<'a> {
    fn of(profile: &'a Profile) -> Self {
        let names = profile.objects.iter().map(|(_, object)| {
            let is_file = object.kind == CodeKind::Native && object.path.starts_with('/');
            let is_library = [".so", ".node"].iter().any(|it| object.name().contains(it));
            (is_file && !is_library).then(|| object.name())
        });
        let names = names.collect();
        Self { profile, names }
    }

    fn find(&self, stack: StackId) -> Option<&'a str> {
        let mut frames = self.profile.stacks[stack].iter().rev();
        frames.find_map(|&frame| self.names[self.profile.frames[frame].object?.index()])
    }
}

#[cfg(test)]
mod tests {
    /// Threads of pid 10 as `(name, tid, object)`, each with one sample.
    fn programs(threads: &[(&str, u32, &str)]) -> Vec<String> {
        let sample = |(name, tid, object): &(&str, u32, &str)| {
            format!("{name} 10/{tid} 1.0: 1 cycles:\n\t1 f ({object})\n\n")
        };
        let text: String = threads.iter().map(sample).collect();
        let profile = crate::format::read(text.as_bytes()).unwrap().profile;
        let names = super::names(&profile);
        let samples = profile.samples.iter();
        samples.map(|it| names[it.labels.index()].into()).collect()
    }

    #[test]
    fn threads_follow_the_executable_that_they_ran_in_either_order() {
        let [script, app] = [("start.py", 10, "/bin/python3"), ("app", 10, "/bin/app")];
        let [worker, pool] = [
            ("worker", 11, "/bin/app"),
            ("pool", 12, "/lib/libgomp.so.1"),
        ];
        assert_eq!(
            programs(&[app, worker, pool, script]),
            ["app", "app", "app", "start.py"]
        );
        assert_eq!(
            programs(&[script, pool, worker, app]),
            ["start.py", "app", "app", "app"]
        );
    }

    #[test]
    fn a_script_never_stands_in_for_a_main_thread_that_was_not_sampled() {
        let jvm = "/lib/libjvm.so";
        assert_eq!(
            programs(&[
                ("run.sh", 10, "/bin/bash"),
                ("GC", 12, jvm),
                ("java", 11, jvm)
            ]),
            ["run.sh", "java", "java"]
        );
        assert_eq!(
            programs(&[("start.py", 10, "/bin/python3"), ("app", 11, "/bin/app")]),
            ["start.py", "app"]
        );
    }
}
