//! Cgroups that last as long as a test.

use std::{fs, path::PathBuf};

use super::Skip;

/// A cgroup with one called `inner` below it.
pub struct Cgroups(pub PathBuf);

impl Cgroups {
    pub fn new(name: &str) -> Result<Self, Skip> {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mut mounts = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
        let mount = mounts.find(|fields| fields[2] == "cgroup2");
        let mount = mount.ok_or(Skip::Unobtainable("a cgroup v2 hierarchy".into()))?;
        let outer = PathBuf::from(format!("{}/{name}-{}", mount[1], std::process::id()));
        fs::create_dir_all(outer.join("inner")).unwrap();
        Ok(Self(outer))
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.0.join("inner")).and_then(|()| fs::remove_dir(&self.0));
    }
}
