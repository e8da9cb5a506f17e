//! Naming the frames of a running capture.

use std::{
    mem,
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{
    Binary, Sources, answer::Answer, generated::Generated, kernel::Kernel, search::Search,
};
use crate::{
    error,
    process::{Code, MappedFile},
    profile::{CodeKind, FrameId, Object, Profile},
    runtime::{Place, Reach},
    shield::shielded,
};

/// A file that has shown no new address for this long gives up its parsed tables.
const IDLE: Duration = Duration::from_secs(60);
const MOST_NOTES: usize = 10;

/// Names each address once, and remembers the answer from one profile to the next.
pub struct Namer {
    search: Search,
    /// By [`MappedFile::serial`].
    files: FxHashMap<u64, KnownFile>,
    generated: Generated,
    kernel: Kernel,
    /// The problems that are mentioned by name, and when each was last met.
    noted: FxHashMap<String, Instant>,
}

struct KnownFile {
    mapped: Weak<MappedFile>,
    build_id: String,
    answers: FxHashMap<u64, Answer>,
    tables: Tables,
    notes: Vec<String>,
}

enum Tables {
    Unloaded,
    Loaded { binary: Box<Binary>, used: Instant },
    Unreadable,
}

impl Namer {
    pub fn new(sources: Sources) -> Self {
        Self {
            search: Search::new(sources),
            files: FxHashMap::default(),
            generated: Generated::default(),
            kernel: Kernel::default(),
            noted: FxHashMap::default(),
        }
    }

    /// Does now what the first kernel frame would have to wait for.
    pub fn warm_up(&mut self) {
        self.kernel.warm_up();
    }

    pub fn set_reach(&mut self, reach: Reach) {
        self.generated.reach = reach;
    }

    /// Does now what the first frame in `code` would have to wait for. For generated code, that
    /// also finds the process's files while it still runs.
    pub fn watch(&mut self, code: &Arc<Code>) {
        if let Code::File(mapped) = &**code {
            known(&mut self.files, mapped).learn(mapped, &[], &mut self.search);
        }
        self.generated.watch(code);
    }

    /// True if a watched process has put new code where other code was. The interval should then
    /// end at once: it gets the old names, and the next one the new.
    pub fn code_was_replaced(&mut self) -> bool {
        self.generated.code_was_replaced()
    }

    /// One frame for each of `offsets`, which are distinct and sorted.
    pub fn user_frames(
        &mut self,
        profile: &mut Profile,
        code: &Arc<Code>,
        offsets: &[u64],
    ) -> Vec<FrameId> {
        match &**code {
            Code::File(mapped) => self.file_frames(profile, mapped, offsets),
            Code::Unreadable { path, reason } => {
                self.note(
                    profile,
                    &format!("{} has no names: {reason}", path.display()),
                );
                unnamed_frames(profile, native(path, ""), offsets)
            }
            Code::Anonymous { base, .. } => {
                let (frames, notes) = self.generated.frames(profile, code, *base, offsets);
                notes.iter().for_each(|note| self.note(profile, note));
                frames
            }
            Code::Interpreted {
                function,
                file,
                line,
            } => {
                // As its object, the file keeps a function apart from others of its name.
                let object = profile.objects.intern(Object {
                    kind: CodeKind::Interpreted,
                    ..native(file.as_ref(), "")
                });
                let place = Place {
                    function: function.clone(),
                    file: file.clone(),
                    line: *line,
                };
                vec![Answer::Named(vec![place]).frame(profile, object, 0); offsets.len()]
            }
        }
    }

    /// One frame for each of the running kernel's `addresses`, which are distinct and sorted.
    pub fn kernel_frames(&mut self, profile: &mut Profile, addresses: &[u64]) -> Vec<FrameId> {
        self.kernel.frames(profile, addresses, &mut self.search)
    }

    /// Ends an interval, and lets go of what is held for code that nobody else holds any more.
    pub fn forget_unused(&mut self) {
        self.generated.end_interval();
        self.noted.retain(|_, met| met.elapsed() < IDLE);
        self.files.retain(|_, file| {
            if matches!(&file.tables, Tables::Loaded { used, .. } if used.elapsed() > IDLE) {
                file.tables = Tables::Unloaded;
            }
            file.mapped.strong_count() > 0
        });
    }

    fn file_frames(
        &mut self,
        profile: &mut Profile,
        mapped: &Arc<MappedFile>,
        offsets: &[u64],
    ) -> Vec<FrameId> {
        let file = known(&mut self.files, mapped);
        file.learn(mapped, offsets, &mut self.search);
        let object = profile.objects.intern(native(&mapped.path, &file.build_id));
        let frames = offsets.iter().map(|&offset| {
            let unnamed = Answer::Unnamed { start: offset };
            file.answers
                .get(&offset)
                .unwrap_or(&unnamed)
                .frame(profile, object, offset)
        });
        let frames = frames.collect();
        for note in file.notes.clone() {
            self.note(profile, &note);
        }
        frames
    }

    /// Thousands of programs can share a problem, and would crowd out every other kind of note.
    fn note(&mut self, profile: &mut Profile, note: &str) {
        let listed = self.noted.len() < MOST_NOTES || self.noted.contains_key(note);
        if listed {
            self.noted.insert(note.to_owned(), Instant::now());
        }
        profile.about.add_note(if listed {
            note
        } else {
            "more files have problems with their symbols"
        });
    }
}

impl KnownFile {
    fn learn(&mut self, mapped: &MappedFile, offsets: &[u64], search: &mut Search) {
        let new = offsets
            .iter()
            .copied()
            .filter(|offset| !self.answers.contains_key(offset));
        let new: Vec<_> = new.collect();
        if new.is_empty() && !self.answers.is_empty() {
            return;
        }
        let loaded = match mem::replace(&mut self.tables, Tables::Unreadable) {
            Tables::Unreadable => return,
            Tables::Unloaded => None,
            Tables::Loaded { binary, .. } => Some(binary),
        };
        let learned = shielded(|| {
            let was_unchanged = mapped.is_unchanged();
            let binary = match loaded.filter(|_| was_unchanged) {
                Some(binary) => binary,
                None => Box::new(Binary::of_mapped(mapped, search)?),
            };
            binary.prepare(new.iter().copied());
            let answer = |offset| {
                Answer::new(binary.places(offset), || {
                    binary.function_start(offset).unwrap_or(offset)
                })
            };
            let answers: Vec<_> = new
                .into_iter()
                .map(|offset| (offset, answer(offset)))
                .collect();
            // Asked again, since a write can come at any moment of the reading.
            let same_build = !self.build_id.is_empty() && self.build_id == binary.build_id();
            anyhow::ensure!(
                mapped.is_unchanged() || (!was_unchanged && same_build),
                "it was written over after it ran"
            );
            Ok((binary, answers))
        });
        match learned {
            Ok((binary, answers)) => {
                self.answers.extend(answers);
                binary.build_id().clone_into(&mut self.build_id);
                search.notes.extend(binary.rest());
                self.tables = Tables::Loaded {
                    binary,
                    used: Instant::now(),
                };
            }
            Err(error) => {
                let path = mapped.path.display();
                search
                    .notes
                    .push(format!("{path} has no names: {}", error::causes(&error)));
            }
        }
        for note in search.notes.drain(..) {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}

fn known<'a>(
    files: &'a mut FxHashMap<u64, KnownFile>,
    mapped: &Arc<MappedFile>,
) -> &'a mut KnownFile {
    files.entry(mapped.serial).or_insert_with(|| KnownFile {
        mapped: Arc::downgrade(mapped),
        build_id: String::new(),
        answers: FxHashMap::default(),
        tables: Tables::Unloaded,
        notes: Vec::new(),
    })
}

fn native(path: &Path, build_id: &str) -> Object {
    Object {
        path: path.to_string_lossy().into_owned(),
        build_id: build_id.to_owned(),
        kind: CodeKind::Native,
    }
}

fn unnamed_frames(profile: &mut Profile, object: Object, offsets: &[u64]) -> Vec<FrameId> {
    let object = profile.objects.intern(object);
    let frame = |&offset| Answer::Unnamed { start: offset }.frame(profile, object, offset);
    offsets.iter().map(frame).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use super::{Code, MappedFile, Namer, Profile, Sources};
    use crate::process::Root;

    fn mapped(file: &tempfile::NamedTempFile) -> Arc<Code> {
        let mapped = MappedFile::new(file.reopen().unwrap(), file.path().into(), Root::Ours);
        Arc::new(Code::File(Arc::new(mapped.unwrap())))
    }

    #[test]
    fn nothing_outlives_a_file_that_nobody_runs() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::copy("/bin/sh", &file).unwrap();
        let is_mapped = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .contains(file.path().to_str().unwrap())
        };
        let (mut namer, code) = (Namer::new(Sources::default()), mapped(&file));
        namer.user_frames(&mut Profile::default(), &code, &[0x1000]);
        namer.forget_unused();
        assert!(namer.files.len() == 1 && is_mapped());
        drop(code);
        namer.forget_unused();
        assert!(namer.files.is_empty() && !is_mapped());
    }

    #[test]
    fn a_problem_with_many_files_takes_few_notes() {
        let (mut namer, mut profile) = (Namer::new(Sources::default()), Profile::default());
        for _ in 0..100 {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, "not a program").unwrap();
            namer.user_frames(&mut profile, &mapped(&file), &[4]);
        }
        assert_eq!(profile.about.notes.len(), super::MOST_NOTES + 1);
        assert!(profile.about.notes[0].ends_with("has no names: not an ELF file"));
    }
}
