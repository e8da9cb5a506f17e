//! A debuginfod client, which shares its variables and its cache with gdb's.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::Agent;

use super::{
    elf::Opened,
    search::{Wanted, is_build_id},
};
use crate::{error, process::Root, terminal::printable};

/// How long an empty file in the cache means that no server has it.
const MISS_LASTS: Duration = Duration::from_secs(600);
const DEFAULT_TIMEOUT_S: u64 = 10;
const DEFAULT_MAXTIME_S: u64 = 600;
const DEFAULT_MAXSIZE: u64 = 8 << 30;

#[derive(Clone, Copy)]
pub enum Artifact {
    DebugInfo,
    Executable,
}

pub struct Debuginfod {
    /// Those that have not failed yet.
    servers: Vec<String>,
    /// A note for each of the others.
    pub failures: Vec<String>,
    /// `None` if no server was named.
    cache: Option<PathBuf>,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // elfutils allows words such as `ima:enforcing` among the URLs.
        let urls = urls
            .split_whitespace()
            .filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> = urls
            .map(|url| url.trim_end_matches('/').to_owned())
            .collect();
        let cache = cache_directory().filter(|_| !servers.is_empty());
        Self {
            servers,
            failures: Vec::new(),
            cache,
        }
    }

    /// The file's path in the cache. A server that fails is not asked again.
    pub fn fetch(&mut self, wanted: Wanted, artifact: Artifact) -> Option<PathBuf> {
        let build_id = Some(wanted.build_id).filter(|id| is_build_id(id))?;
        let artifact = match artifact {
            Artifact::DebugInfo => "debuginfo",
            Artifact::Executable => "executable",
        };
        let path = self.cache.as_ref()?.join(build_id).join(artifact);
        if let Ok(cached) = fs::metadata(&path) {
            if cached.len() > 0 {
                return Some(path);
            }
            if cached
                .modified()
                .ok()?
                .elapsed()
                .is_ok_and(|age| age < MISS_LASTS)
            {
                return None;
            }
        }
        let asked = self.servers.clone();
        for server in &asked {
            match download(
                &format!("{server}/buildid/{build_id}/{artifact}"),
                &path,
                wanted,
            ) {
                Ok(true) => return Some(path),
                Ok(false) => {}
                Err(error) => {
                    // A URL can hold a password, and notes are saved with the profile.
                    let host = server.rsplit('@').next().unwrap_or_default();
                    let cause = error::causes(&error);
                    self.failures
                        .push(format!("gave up on the debuginfod server {host}: {cause}"));
                    self.servers.retain(|other| other != server);
                }
            }
        }
        if !asked.is_empty() && asked == self.servers {
            let _ = new_file_beside(&path).map(|miss| miss.persist(&path));
        }
        None
    }
}

fn cache_directory() -> Option<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    variable("DEBUGINFOD_CACHE_PATH").or_else(|| {
        let caches =
            variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(caches.join("debuginfod_client"))
    })
}

fn limit(variable: &str, default: u64) -> u64 {
    let value = env::var(variable).ok().and_then(|value| value.parse().ok());
    value.filter(|&value| value > 0).unwrap_or(default)
}

fn agent(url: &str) -> anyhow::Result<Agent> {
    let seconds =
        |variable, default| Some(Duration::from_secs(limit(variable, default).min(1 << 20)));
    let timeout = seconds("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_S);
    Ok(crate::http::config(&url.parse()?)?
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_recv_response(timeout)
        .timeout_global(seconds("DEBUGINFOD_MAXTIME", DEFAULT_MAXTIME_S))
        .build()
        .into())
}

/// False if the server does not have the file. Nothing but the whole, right file reaches `path`.
fn download(url: &str, path: &Path, wanted: Wanted) -> anyhow::Result<bool> {
    let mut response = match agent(url)?.get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response?,
    };
    let mut file =
        new_file_beside(path).with_context(|| format!("cannot write {}", path.display()))?;
    let style = ProgressStyle::with_template(
        "downloading symbols for {msg} {bar:20} {bytes}/{total_bytes}",
    )?;
    let name = wanted
        .path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let progress = match crate::terminal::can_wait() {
        true => ProgressBar::new(response.body().content_length().unwrap_or(0)),
        false => ProgressBar::hidden(),
    };
    let progress = progress
        .with_style(style)
        .with_message(printable(&name).into_owned());
    let body = response
        .body_mut()
        .with_config()
        .limit(limit("DEBUGINFOD_MAXSIZE", DEFAULT_MAXSIZE));
    let copied = io::copy(&mut progress.wrap_read(body.reader()), &mut file);
    progress.finish_and_clear();
    copied?;
    Opened::at(&Root::Ours, file.path())
        .and_then(|sent| wanted.check(&sent.elf))
        .with_context(|| format!("it sent the wrong file for {name}"))?;
    file.persist(path)?;
    Ok(true)
}

fn new_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    NamedTempFile::new_in(directory)
}
