//! What stable Rust lacks for the BPF target: the source of `core`, and a linker.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, tools_dir, which, words};

const LINKER_VERSION: &str = "0.13.0";
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Rustc {
    sysroot: PathBuf,
    host: String,
    release: String,
    llvm_major: String,
}

impl Rustc {
    pub fn find() -> Result<Self> {
        let about = words("rustc -vV").read()?;
        let field = |name: &str| {
            let value = about.lines().find_map(|line| line.strip_prefix(name));
            value.with_context(|| format!("`rustc -vV` gives no {name:?}"))
        };
        let llvm = field("LLVM version: ")?;
        Ok(Self {
            sysroot: words("rustc --print sysroot").read()?.into(),
            host: field("host: ")?.to_owned(),
            release: field("release: ")?.to_owned(),
            llvm_major: llvm.chars().take_while(char::is_ascii_digit).collect(),
        })
    }

    /// LLVM's objcopy, which ships with rustc. GNU's is seldom built to know the BPF machine.
    pub fn objcopy(&self) -> PathBuf {
        let tools = self.sysroot.join("lib/rustlib").join(&self.host);
        tools.join("bin/rust-objcopy")
    }

    /// The source of this release's standard library, if it is installed.
    pub fn library(&self) -> Option<PathBuf> {
        let prefix = tools_dir().join("rust-src");
        let package = format!("rust-src-{}-", self.release);
        let is_this_release = fs::read_dir(prefix.join("conda-meta"))
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| entry.file_name().to_string_lossy().starts_with(&package));
        let from_rustup = self.sysroot.join(LIBRARY);
        let from_conda = is_this_release.then(|| prefix.join(LIBRARY));
        from_rustup.is_dir().then_some(from_rustup).or(from_conda)
    }

    pub fn install_library(&self) -> Result<()> {
        if words("rustup component add rust-src").works() {
            return Ok(());
        }
        ensure!(
            which("micromamba").is_some(),
            "`rustup component add rust-src` failed, and there is no micromamba to fetch \
             conda-forge's rust-src instead"
        );
        words("micromamba create -y -q -c conda-forge --no-deps -p")
            .arg(tools_dir().join("rust-src"))
            .arg(format!("rust-src={}", self.release))
            .run()
    }

    fn llvm_library(&self) -> Result<String> {
        let lib = self.sysroot.join("lib");
        let names = fs::read_dir(&lib)?.flatten().map(|entry| entry.file_name());
        names
            .filter_map(|name| {
                let name = name.to_str()?.strip_prefix("lib")?.strip_suffix(".so")?;
                name.starts_with("LLVM-").then(|| name.to_owned())
            })
            .next()
            .with_context(|| format!("no LLVM in {}: use rustup's rustc", lib.display()))
    }

    /// Whether our bpf-linker is there, and uses this release's LLVM.
    pub fn has_linker(&self) -> bool {
        let linker = fs::read(tools_dir().join("bin/bpf-linker")).unwrap_or_default();
        let llvm = format!("-rust-{}", self.release);
        linker.windows(llvm.len()).any(|at| at == llvm.as_bytes())
            && words("bpf-linker --version").works()
    }

    /// Links against rustc's own LLVM, which is sure to read rustc's bitcode.
    pub fn install_linker(&self) -> Result<()> {
        let lib = self.sysroot.join("lib").display().to_string();
        let flags = [
            format!("-Lnative={lib}"),
            format!("-ldylib={}", self.llvm_library()?),
            format!("-Clink-arg=-Wl,-rpath,{lib}"),
        ];
        words("cargo install bpf-linker --locked --force --no-default-features")
            .args(["--version", LINKER_VERSION])
            .arg(format!(
                "--features=llvm-{},no-llvm-linking",
                self.llvm_major
            ))
            .arg("--root")
            .arg(tools_dir())
            // LLVM does its work, and that is already built.
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_RELEASE_DEBUG", "0")
            .env("CARGO_PROFILE_RELEASE_LTO", "off")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .run()
    }
}
