//! Finding and reading the source files that a profile names.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    rc::Rc,
    time::SystemTime,
};

use encoding_rs::UTF_8;
use rustc_hash::FxHashMap;

use crate::{process::spelling, terminal::printable};

/// The largest source file that is read, in bytes. SQLite's amalgamation has 9 MB.
const LARGEST: u64 = 256 << 20;
const TAB_STOP: usize = 4;

pub struct SourceFile {
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    lines: Vec<String>,
}

impl SourceFile {
    fn read(path: PathBuf) -> Option<Self> {
        // A profile can name anything, such as a FIFO, a device or a file of /proc, which has no size.
        let metadata = fs::metadata(&path).ok()?;
        if !metadata.is_file() || !(1..=LARGEST).contains(&metadata.len()) {
            return None;
        }
        let mut bytes = Vec::new();
        let mut file = File::open(&path).ok()?.take(metadata.len());
        file.read_to_end(&mut bytes).ok()?;
        Some(Self {
            path,
            modified: metadata.modified().ok(),
            lines: UTF_8.decode(&bytes).0.lines().map(String::from).collect(),
        })
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// Line `number`, counted from 1, safe to print.
    pub fn line(&self, number: u32) -> Option<String> {
        let line = self.lines.get((number as usize).checked_sub(1)?)?;
        let mut text = String::new();
        let mut column = 0;
        for c in line.trim_end().chars() {
            let (c, times) = match c {
                '\t' => (' ', TAB_STOP - column % TAB_STOP),
                c => (c, 1),
            };
            text.extend(std::iter::repeat_n(c, times));
            column += times;
        }
        Some(printable(&text).into_owned())
    }
}

/// Reads each file once.
pub struct SourceFiles {
    dirs: Vec<PathBuf>,
    read: FxHashMap<String, Option<Rc<SourceFile>>>,
}

impl SourceFiles {
    pub fn new(dirs: Vec<PathBuf>) -> Self {
        let read = FxHashMap::default();
        Self { dirs, read }
    }

    /// Looks for ever shorter ends of `name` in each directory given, then for `name` itself.
    pub fn file(&mut self, name: &str) -> Option<Rc<SourceFile>> {
        let find = || {
            let parts = Path::new(name).components();
            let parts: Vec<_> = parts.filter(|part| *part != Component::RootDir).collect();
            let ends = (0..parts.len()).map(|skip| PathBuf::from_iter(&parts[skip..]));
            let moved = ends.flat_map(|end| self.dirs.iter().map(move |dir| dir.join(&end)));
            moved
                .chain([spelling::on_disk(name)])
                .find_map(SourceFile::read)
                .map(Rc::new)
        };
        self.read
            .entry(name.to_owned())
            .or_insert_with(find)
            .clone()
    }

    pub fn line(&mut self, name: &str, number: u32) -> Option<String> {
        self.file(name)?.line(number)
    }
}
