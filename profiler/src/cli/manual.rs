//! `profiler manual`: man pages and shell completions, for packagers.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The directory to fill, such as /usr/local/share
    share: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let failed = || format!("cannot write the manual into {}", args.share.display());
    let pages = args.share.join("man/man1");
    fs::create_dir_all(&pages).with_context(failed)?;
    clap_mangen::generate_to(super::Cli::command(), pages).with_context(failed)?;
    for (shell, dir, file) in [
        (Shell::Bash, "bash-completion/completions", "profiler"),
        (Shell::Fish, "fish/vendor_completions.d", "profiler.fish"),
        (Shell::Zsh, "zsh/site-functions", "_profiler"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut super::Cli::command(), "profiler", &mut script);
        let dir = args.share.join(dir);
        fs::create_dir_all(&dir).with_context(failed)?;
        fs::write(dir.join(file), script).with_context(failed)?;
    }
    Ok(ExitCode::SUCCESS)
}
