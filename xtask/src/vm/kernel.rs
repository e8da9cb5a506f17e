//! Debian's kernels, unpacked for the VM and never installed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    arch::Arch,
    shell::{Run, announce, command, root, tools_dir, words},
    tools::{self, debian::Suite},
};

/// Each series, its suite, and what its package's name ends in. Of the ordinary flavours: the
/// smaller cloud kernels cannot mount the host's files over 9p.
const SERIES: [[&str; 3]; 6] = [
    ["5.10", "bullseye", ""],
    ["6.1", "bookworm", ""],
    ["6.12", "trixie", ""],
    ["6.12-16k", "trixie", "-16k"],
    ["6.12-64k", "trixie", UNPACKAGED],
    ["newest", "trixie-backports", ""],
];

/// Debian has no kernel with such pages, so a small one is built from its source.
const UNPACKAGED: &str = "-64k";

pub struct Kernel {
    pub arch: Arch,
    pub series: &'static str,
    suite: Suite,
    dir: PathBuf,
    /// As `uname -r` gives it.
    pub release: String,
}

impl Kernel {
    /// The kernel of `series`, such as `6.1`: the one that we have, or else its suite's.
    pub fn fetch(series: &str, arch: Arch) -> Result<Self> {
        let known = SERIES
            .iter()
            .find(|it| it[0] == series && (it[2].is_empty() || arch == Arch::Arm64));
        let &[series, suite, ending] = known.context(
            "the kernels are 5.10, 6.1, 6.12, newest, and on arm64 6.12-16k and 6.12-64k",
        )?;
        let suite = Suite(suite, arch);
        let dir = tools_dir().join(format!("kernels/{series}-{}", arch.debian()));
        match ending {
            _ if dir.exists() => {}
            UNPACKAGED => build(suite, &dir)?,
            _ => unpack(suite, ending, &dir)?,
        }
        Ok(Self {
            arch,
            series,
            suite,
            release: release_in(&dir)?,
            dir,
        })
    }

    pub fn image(&self) -> PathBuf {
        let in_boot = self.dir.join(format!("boot/vmlinuz-{}", self.release));
        if in_boot.exists() {
            in_boot
        } else {
            self.modules_dir().join("vmlinuz")
        }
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
            fs::create_dir_all(&scratch)?;
            self.suite
                .apt("apt-get download -qq")?
                .arg(package)
                .current_dir(&scratch)
                .run()?;
            let member = format!("./usr/lib/debug/boot/vmlinux-{}", self.release);
            // tar stops there, sparing us the modules' debug files, and dpkg-deb complains of it.
            let extract =
                r#"dpkg-deb --fsys-tarfile ./*.deb 2>/dev/null | tar -x --occurrence "$0""#;
            command("sh")
                .args(["-c", extract])
                .arg(&member)
                .current_dir(&scratch)
                .run()?;
            fs::rename(scratch.join(member), &vmlinux)?;
            fs::remove_dir_all(scratch)?;
        }
        Ok(vmlinux)
    }
}

fn unpack(suite: Suite, ending: &str, dir: &Path) -> Result<()> {
    announce(&format!("Unpacking Linux into {}", dir.display()));
    let mut relations = suite.apt("apt-cache depends --recurse --important")?;
    let relations = relations
        .arg(format!("linux-image-{}{ending}", suite.1.debian()))
        .read()?;
    let has_files = |name: &&str| {
        let mut rests = [
            "linux-image-",
            "linux-base-",
            "linux-binary-",
            "linux-modules-",
        ]
        .iter()
        .filter_map(|it| name.strip_prefix(it));
        rests.any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let packages = Vec::from_iter(relations.lines().filter(has_files));
    suite.unpack(&packages, dir, |dir| {
        words("depmod -b")
            .arg(with_modules(dir))
            .arg(release_in(dir)?)
            .run()
    })
}

fn build(suite: Suite, dir: &Path) -> Result<()> {
    tools::foreign::require_compiler(suite.1)?;
    tools::require(&[tools::KERNEL])?;
    announce(&format!("Building Linux in {}", dir.display()));
    let files =
        ["build-kernel.sh", "large-pages.config"].map(|it| root().join("xtask/src/vm").join(it));
    suite.unpack(&["linux-source-6.12"], dir, |dir| {
        command("sh").args(files).current_dir(dir).run()
    })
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

fn release_in(dir: &Path) -> Result<String> {
    let modules = fs::read_dir(with_modules(dir).join("lib/modules"))?.next();
    let release = modules.context("the kernel has no modules")??.file_name();
    Ok(release.to_string_lossy().into_owned())
}
