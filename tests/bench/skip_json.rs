//! The least that reading a JSON file can cost with `serde_json`: it checks the syntax and keeps nothing.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let bytes = std::fs::read(
        std::env::args_os()
            .nth(1)
            .context("usage: skip_json FILE")?,
    )?;
    serde_json::from_slice::<serde::de::IgnoredAny>(&bytes)?;
    Ok(())
}
