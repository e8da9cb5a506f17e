//! The arguments that say where debug information is.

use std::path::PathBuf;

use crate::symbols::Sources;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Also look for debug files and unstripped binaries here (repeatable)
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,

    /// The kernel's debug file, for its source lines and inlined frames
    #[arg(short = 'k', long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,
}

impl SymbolArgs {
    pub fn sources(&self) -> anyhow::Result<Sources> {
        let sources = Sources {
            debug_dirs: self.debug_dir.clone(),
            vmlinux: self.vmlinux.clone(),
        };
        sources.check()?;
        Ok(sources)
    }
}
