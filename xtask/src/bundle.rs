//! The committed copy of the viewer, which the agent embeds so that it builds with no wasm toolchain.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use walkdir::WalkDir;

const FOLDER: &str = "agent/viewer";
const STAMP: &str = "sources.txt";
const FILES: [&str; 6] = [
    "index.html",
    "viewer.js",
    "viewer.wasm",
    "sql.wasm",
    "viewer.css",
    "example.twl",
];
const SOURCES: [&str; 6] = [
    "Cargo.lock",
    "Cargo.toml",
    "index.html",
    "shared",
    "web",
    "xtask/src",
];

pub fn write(root: &Path, built: &Path, compiler: &str) -> Result<()> {
    let folder = root.join(FOLDER);
    fs::create_dir_all(&folder)?;
    for name in FILES {
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(
            &fs::read(built.join(name)).with_context(|| format!("{name} was not built"))?,
        )?;
        fs::write(folder.join(format!("{name}.gz")), packed.finish()?)?;
    }
    Ok(fs::write(
        folder.join(STAMP),
        format!("{}\n{compiler}\n", hash_of_sources(root)?),
    )?)
}

pub fn check(root: &Path) -> Result<()> {
    let stamp = fs::read_to_string(root.join(FOLDER).join(STAMP)).unwrap_or_default();
    let is_current = stamp.lines().next() == Some(&hash_of_sources(root)?);
    ensure!(
        is_current,
        "{FOLDER}/ was not built from these sources; run `cargo xtask bundle` and commit it"
    );
    Ok(())
}

fn hash_of_sources(root: &Path) -> Result<String> {
    let mut hash = crc32fast::Hasher::new();
    for entry in SOURCES
        .iter()
        .flat_map(|source| WalkDir::new(root.join(source)).sort_by_file_name())
    {
        let entry = entry?;
        if entry.file_type().is_file() {
            hash.update(
                entry
                    .path()
                    .strip_prefix(root)?
                    .to_string_lossy()
                    .as_bytes(),
            );
            hash.update(&fs::read(entry.path())?);
        }
    }
    Ok(format!("crc32 {:08x}", hash.finalize()))
}
