//! `cargo xtask stress` and `cargo xtask fuzz`.

pub fn run(_args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}

pub fn fuzz(_args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
