//! From a path as a profile spells it back to its bytes.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

/// A profile has U+FFFD for each byte of a path that is not UTF-8. This looks for the name that
/// reads so, and takes it if there is only one.
pub fn on_disk(spelled: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(spelled) {
        let is_lossy = part.to_string_lossy().contains(char::REPLACEMENT_CHARACTER);
        let entries = is_lossy.then(|| fs::read_dir(Path::new(".").join(&path)).ok());
        let names = entries.flatten().into_iter().flatten().flatten();
        let names = names.map(|entry| entry.file_name());
        let alike =
            Vec::from_iter(names.filter(|name| OsStr::new(&*name.to_string_lossy()) == part));
        match &alike[..] {
            [name] => path.push(name),
            _ => path.push(part),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_latin_1_name_is_found_unless_it_is_ambiguous() {
        let top = tempfile::tempdir().unwrap();
        let [first, second] =
            [b"caf\xe9", b"caf\xe8"].map(|it| top.path().join(OsStr::from_bytes(it)));
        let file = first.join("a.c");
        fs::create_dir(&first).unwrap();
        assert_eq!(on_disk(&file.to_string_lossy()), file);
        fs::create_dir(&second).unwrap();
        assert_eq!(
            on_disk(&file.to_string_lossy()),
            Path::new(&*file.to_string_lossy())
        );
    }
}
