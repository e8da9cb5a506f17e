//! Debian's kernels, unpacked for the VM and never installed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    shell::{Run, announce, command, tools_dir, words},
    tools::debian,
};

pub struct Kernel {
    dir: PathBuf,
    /// As `uname -r` gives it.
    pub release: String,
}

impl Kernel {
    /// The kernel of `series`, such as `6.1`: the one that we have, or else apt's newest.
    pub fn fetch(series: &str) -> Result<Self> {
        let dir = tools_dir().join("kernels").join(series);
        if !dir.exists() {
            let release = newest_release(series)?;
            announce(&format!("Unpacking Linux {release} into {}", dir.display()));
            debian::unpack(&format!("linux-image-{release}-unsigned"), &dir, |dir| {
                words("depmod -b")
                    .arg(with_modules(dir))
                    .arg(&release)
                    .run()
            })?;
        }
        let modules = fs::read_dir(with_modules(&dir).join("lib/modules"))?.next();
        let release = modules.context("the kernel has no modules")??.file_name();
        Ok(Self {
            dir,
            release: release.to_string_lossy().into_owned(),
        })
    }

    pub fn image(&self) -> PathBuf {
        self.dir.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn modules_dir(&self) -> PathBuf {
        with_modules(&self.dir)
            .join("lib/modules")
            .join(&self.release)
    }

    /// The files of the modules `names` and of those that they need, in the order of loading.
    pub fn module_files(&self, names: &[&str]) -> Result<Vec<PathBuf>> {
        let plan = words("modprobe --show-depends --all --config /dev/null --dirname")
            .arg(with_modules(&self.dir))
            .args(["--set-version", &self.release])
            .args(names)
            .read()?;
        let mut files = Vec::new();
        for file in plan.lines().filter_map(|line| line.strip_prefix("insmod ")) {
            let file = PathBuf::from(file.trim());
            if !files.contains(&file) {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// The image with its debug information, from a package of about a gigabyte.
    pub fn vmlinux(&self) -> Result<PathBuf> {
        let vmlinux = self.dir.join("vmlinux");
        if !vmlinux.exists() {
            let package = format!("linux-image-{}-dbg", self.release);
            announce(&format!("Taking vmlinux from {package}"));
            let scratch = self.dir.join("dbg.partial");
            let member = format!("./usr/lib/debug/boot/vmlinux-{}", self.release);
            // tar stops there, sparing us the modules' debug files, and dpkg-deb complains of it.
            let extract = r#"dpkg-deb --fsys-tarfile "$0" 2>/dev/null | tar -x --occurrence "$1""#;
            command("sh")
                .args(["-c", extract])
                .arg(debian::download(&package, &scratch)?)
                .arg(&member)
                .current_dir(&scratch)
                .run()?;
            fs::rename(scratch.join(member), &vmlinux)?;
            fs::remove_dir_all(scratch)?;
        }
        Ok(vmlinux)
    }
}

/// The directory that holds `lib/modules`. Since Debian 13 that is `usr`.
fn with_modules(dir: &Path) -> PathBuf {
    let merged = dir.join("usr");
    if merged.join("lib/modules").exists() {
        merged
    } else {
        dir.to_owned()
    }
}

/// Of the ordinary flavour: the smaller cloud kernels cannot mount the host's files over 9p.
fn newest_release(series: &str) -> Result<String> {
    debian::update()?;
    let packages = words("apt-cache pkgnames")
        .arg(format!("linux-image-{series}."))
        .read()?;
    let releases = packages
        .lines()
        .filter_map(|name| name.strip_prefix("linux-image-")?.strip_suffix("-unsigned"))
        .filter(|release| {
            let version = release.strip_suffix("-amd64");
            version.is_some_and(|version| version.ends_with(|c: char| c.is_ascii_digit()))
        });
    let numbers = |release: &&str| -> Vec<u32> {
        let parts = release.split(|c: char| !c.is_ascii_digit());
        parts.filter_map(|part| part.parse().ok()).collect()
    };
    let newest = releases.max_by_key(numbers).with_context(|| {
        format!(
            "apt has no Debian kernel of the series {series}; Debian 12 has 6.1, and 6.12 if apt's sources include bookworm-security"
        )
    })?;
    Ok(newest.to_owned())
}
