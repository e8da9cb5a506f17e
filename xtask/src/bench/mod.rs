//! `cargo xtask bench`: the profiler beside its peers.

pub fn run(_args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
